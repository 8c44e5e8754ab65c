use std::time::{Duration, Instant};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::Value;
use speculative_publish::{Cue, Delivery, End, PublishArgs, Receiver, Sent};

use crate::host::{Frame, Host};
use crate::reader::read;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_reader_agrees_with_serde_json_at_any_splits(json in damaged(object(value())), cuts in any::<[Index; 8]>()) {
        let (early, result) = read(split(&json, &cuts));
        prop_assert_eq!((early, result.clone()), read([json.as_str()]));
        let expected = match serde_json::from_str(&json) {
            Ok(Value::Object(object)) => expected_args(&object).ok_or(false),
            // serde_json refuses lone surrogates and huge numbers, which the grammar allows.
            Err(error) if ["surrogate", "hex escape", "out of range"].iter().any(|m| error.to_string().contains(m)) => {
                let valid = serde_json::from_str::<serde::de::IgnoredAny>(&json).is_ok();
                prop_assert_eq!(!result.is_err_and(|error| error.is_invalid_json()), valid);
                return Ok(());
            }
            _ => Err(true),
        };
        prop_assert_eq!(result.map_err(|error| error.is_invalid_json()), expected);
    }

    #[test]
    fn any_call_under_any_gate_keeps_the_wire_legal_and_is_spoken_once(
        json in call(),
        cuts in any::<[Index; 8]>(),
        moods in prop::array::uniform10(0..24u8),
        delivery in select(&[Delivery::Delivered, Delivery::NotDelivered, Delivery::Unknown][..]),
    ) {
        let mut host = Host::new();
        let mut call = host.write(&[]);
        for (fragment, mood) in split(&json, &cuts).into_iter().chain([""]).zip(moods) {
            host.answer = match mood { 0 => Sent::Refused, 1..8 => Sent::Full, _ => Sent::Yes };
            host.generation = if mood == 8 { "'" } else { host.generation };
            call.push(fragment, &mut host);
        }
        let outcome = host.dispatch(call, delivery);

        let (mut receiver, now) = (Receiver::new(Duration::MAX), Instant::now());
        let (mut pinned, mut stream_id, mut chunks, mut order, mut spoken) = (None, None, vec![], vec![], String::new());
        for frame in &host.wire {
            let (kind, to, id, cue) = match frame {
                Frame::Chunk { to, id, seq, text } => {
                    prop_assert_eq!(*seq, chunks.len() as u64);
                    chunks.push(text.as_str());
                    ("chunk", to, Some(id), receiver.chunk(now, id, *seq, text))
                }
                Frame::Publish { to, id: None, text } => ("plain", to, None, receiver.publish(None, text)),
                Frame::Publish { to, id: Some(id), text } => {
                    prop_assert_eq!(&chunks.concat(), text);
                    ("publish", to, Some(id), receiver.publish(Some(id), text))
                }
                Frame::Complete { to, id, text } => ("complete", to, Some(id), receiver.end(id, End::Complete(text))),
                Frame::Cancel { to, id } => ("cancel", to, Some(id), receiver.end(id, End::Cancelled)),
            };
            prop_assert_eq!(*pinned.get_or_insert(to), to);
            prop_assert!(id.is_none_or(|id| *stream_id.get_or_insert(id) == id));
            order.push(kind);
            match cue {
                Some(Cue::Speak(text)) => spoken.push_str(text),
                Some(Cue::Silence | Cue::Replace(_)) => spoken.clear(),
                None => {}
            }
            if let Frame::Publish { text, .. } | Frame::Complete { text, .. } = frame {
                prop_assert_eq!(&spoken, text);
            }
        }
        let after_chunks = order[chunks.len()..].join(" ");
        let legal: &[&str] = match chunks.len() {
            0 => &["", "plain"],
            _ => &["publish", "publish complete", "publish cancel", "cancel", "cancel plain"],
        };
        prop_assert!(legal.contains(&after_chunks.as_str()), "{:?}", order);
        let heard = order.contains(&"cancel").then(|| format!("{} {}", pinned.unwrap(), chunks.concat()));
        prop_assert_eq!(outcome.heard, heard);
    }
}

fn expected_args(object: &serde_json::Map<String, Value>) -> Option<PublishArgs> {
    let field = |name| match object.get(name) {
        None | Some(Value::Null) => Some(None),
        Some(value) => value.as_str().map(|text| Some(text.to_owned())),
    };
    let text = field("content")?.or(field("text")?);
    Some(PublishArgs { channel_id: field("channelId")?, server_id: field("serverId")?, text })
}

fn split<'a>(json: &'a str, cuts: &[Index]) -> Vec<&'a str> {
    let mut at: Vec<_> = cuts.iter().map(|cut| json.floor_char_boundary(cut.index(json.len()))).collect();
    at.extend([0, json.len()]);
    at.sort_unstable();
    at.windows(2).map(|pair| &json[pair[0]..pair[1]]).collect()
}

fn string() -> impl Strategy<Value = String> {
    let parts =
        &["a", "some words ", "!#[]", "é", "世界", "😀", r"\n", r#"\""#, r"\\", r"\/", r"\u00E9", r"\ud83d\ude00"];
    prop::collection::vec(select(&parts[..]), 0..8).prop_map(|parts| format!("\"{}\"", parts.concat()))
}

fn value() -> BoxedStrategy<String> {
    let scalar = select(&["null", "null", "true", "false", "0", "-12", "3.50", "1e5", "-0.1E-2"][..]);
    let leaf = prop_oneof![3 => string(), 1 => scalar.prop_map(String::from)].boxed();
    let nested = leaf.clone().prop_recursive(3, 12, 3, |inner| {
        let array = prop::collection::vec(inner.clone(), 0..3).prop_map(|items| format!("[{}]", items.join(" ,")));
        prop_oneof![array, object(inner)]
    });
    prop_oneof![3 => leaf, 1 => nested].boxed()
}

fn object(value: BoxedStrategy<String>) -> impl Strategy<Value = String> {
    let key = select(&["channelId", "serverId", "content", "text", r"t\u0065xt", "other", ""][..]);
    let member = (key, value).prop_map(|(key, value)| format!("\"{key}\": {value}"));
    prop::collection::vec(member, 0..5).prop_map(|members| format!("{{{}}}", members.join(",\n")))
}

/// Half of the time, inserts, replaces or removes one character.
fn damaged(json: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
    let noise = prop::option::weighted(0.8, select("{}[]\",:\\u0-.e \n\0é".chars().collect::<Vec<_>>()));
    (json, prop::option::of((any::<Index>(), 0..2usize, noise))).prop_map(|(json, damage)| {
        let mut characters: Vec<_> = json.chars().collect();
        if let Some((at, removed, inserted)) = damage {
            let at = at.index(characters.len());
            characters.splice(at..at + removed, inserted);
        }
        characters.into_iter().collect()
    })
}

/// The three usual members and a few troublesome ones, in any order.
fn call() -> impl Strategy<Value = String> {
    let trouble = &[r#""serverId":"b""#, r#""channelId":"text""#, r#""serverId":null"#, r#""text":"other""#, "oops"];
    prop::collection::vec(select(&trouble[..]), 0..3)
        .prop_map(|extra| {
            [&[r#""channelId":"room""#, r#""serverId":"a""#, r#""content":"one two é""#], &extra[..]].concat()
        })
        .prop_shuffle()
        .prop_map(|members| format!("{{{}}}", members.join(",")))
}
