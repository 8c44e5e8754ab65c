//! What holds for any turn and any text.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;
use prose_routing::{Delivery, Ending, Fate, Locus, Mode, defang, excerpt, one_line};

use crate::host::{Event, play};

const FRAGMENTS: &[&str] = &["[", "[", "routing", "]", "\\", "\n", "\u{85}", " ", "\u{200d}", "é", "\u{301}", "\""];

fn event() -> impl Strategy<Value = Event> {
    let text = || any::<u32>().prop_map(|n| format!("piece {n}"));
    let answers =
        [Delivery::Delivered, Delivery::SentUnconfirmed, Delivery::Failed("no".into()), Delivery::Unknown("eh".into())];
    prop_oneof![
        4 => vec(text(), 0..3).prop_map(|texts| Event::Say(texts, vec![])),
        1 => (vec(text(), 0..3), select(&['a', 'b', '?'])).prop_map(|(texts, to)| Event::Say(texts, vec![to])),
        1 => text().prop_map(Event::Defer),
        1 => select(&['a', 'b']).prop_map(Event::Open),
        2 => select(answers.to_vec()).prop_map(Event::ServerAnswers),
        1 => subsequence(vec!["the terminal", "a log"], 0..=2).prop_map(Event::ModulesShow),
        2 => select(vec![Event::NewMessage, Event::CrashInNextPost, Event::Restart]),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn each_piece_ends_with_one_fate_and_the_agent_is_told_it(
        mode in select(&[Mode::Locus, Mode::Locus, Mode::Locus, Mode::Disabled]),
        locus in select(vec![Locus::Channel('a'), Locus::None]),
        events in vec(event(), 0..16),
        ending in select(vec![Ending::Completed, Ending::Failed("down".into()), Ending::Interrupted]),
    ) {
        let written: Vec<String> = events.iter().flat_map(|event| match event {
            Event::Say(texts, _) => texts.clone(),
            Event::Defer(text) => vec![text.clone()],
            _ => vec![],
        }).collect();
        let record = play(mode, locus, events, ending.clone());
        prop_assert!(record.ledger.iter().map(|piece| &piece.text).eq(&written));
        prop_assert!(record.posts.is_sorted_by(|a, b| a.0.id < b.0.id), "posts repeat or are out of order");
        prop_assert!(mode != Mode::Disabled || record.offers.len() + record.posts.len() == 0);

        let tags = ["[delivered]", "[inference-failed]", "[turn-interrupted]"];
        let closing = record.transcript.last().filter(|line| tags.iter().any(|tag| line.starts_with(tag)));
        let receipt = closing.map_or("", String::as_str);
        prop_assert!(ending == Ending::Completed || !receipt.starts_with("[delivered]"));
        let sentence = |start| receipt.split_once(start).and_then(|(_, rest)| rest.split('.').next()).unwrap_or("");

        for piece in &record.ledger {
            let post = record.posts.iter().find(|post| post.0.id == piece.id);
            match (post, &piece.fate) {
                (Some((_, _, Some(answer))), fate) => prop_assert_eq!(fate, &Fate::Attempted(answer.clone())),
                (Some(_), fate) => prop_assert!(matches!(fate, Fate::Attempted(Delivery::Unknown(_)))),
                (None, fate) => prop_assert!(fate.is_settled() && !matches!(fate, Fate::Attempted(_))),
            }
            let offers = record.offers.iter().filter(|offer| offer.id == piece.id).count();
            prop_assert_eq!(offers, usize::from(!matches!(piece.fate, Fate::Suppressed | Fate::Abandoned)));

            let tag = match &piece.fate {
                Fate::Attempted(Delivery::Failed(_) | Delivery::Unknown(_)) => Some("[send-failed]"),
                Fate::NoChannel if piece.places.is_empty() => Some("[send-undeliverable]"),
                Fate::Abandoned => Some("[speech-not-posted]"),
                Fate::Held => Some(receipt),
                _ => None,
            };
            let quoting: Vec<_> = record.notices.iter().filter(|notice| notice.quotes().contains(&piece.id)).collect();
            prop_assert_eq!(quoting.len(), usize::from(tag.is_some()));
            for (notice, tag) in quoting.iter().zip(tag) {
                prop_assert!(notice.as_str().starts_with(tag) && notice.as_str().contains(&excerpt(&piece.text)));
            }
        }
        for (start, answer) in [("Posted to", Delivery::Delivered), ("confirmation to", Delivery::SentUnconfirmed)] {
            for channel in ['a', 'b'] {
                let reached = record.posts.iter().any(|post| post.1 == channel && post.2.as_ref() == Some(&answer));
                prop_assert_eq!(sentence(start).matches(channel).count(), usize::from(reached));
            }
        }
        for place in ["the terminal", "a log"] {
            let shown = record.ledger.iter().flat_map(|piece| &piece.places).any(|named| named == place);
            prop_assert_eq!(sentence("Shown in").matches(place).count(), usize::from(shown));
        }
    }

    #[test]
    fn escaping_loses_no_words_and_leaves_no_tag(
        parts in vec(select(FRAGMENTS), 0..30),
    ) {
        let text = parts.concat();
        prop_assert_eq!(defang(&text).replace('\\', ""), text.replace('\\', ""));
        for line in [one_line(&text).into_owned(), excerpt(&text)] {
            prop_assert!(!line.contains(['\n', '\u{85}']) && defang(&line) == line, "{:?}", line);
        }
        let quoted: String = serde_json::from_str(&excerpt(&text)).unwrap();
        prop_assert!(text.starts_with(quoted.trim_end_matches('…')) && quoted.chars().count() <= 41);
    }
}
