//! The argument reader beside other JSON parsers. Each ends with the call's text as a string of its own.

use std::hint::black_box;
use std::time::Duration;

use actson::feeder::PushJsonFeeder;
use actson::{JsonEvent, JsonParser};
use jiter::{JsonValue, PartialMode};
use speculative_publish::ArgsReader;

use crate::table::{median, rate_row, timed};

/// Words as they stand in JSON. They are shuffled, so that no branch predictor learns the text.
const KINDS: [(&str, &[&str]); 4] = [
    ("prose", &["The quick brown fox ", "jumps over the lazy dog, ", "and says ", "a few words. ", r"That is all.\n"]),
    ("other scripts", &["Привет, мир! ", "こんにちは世界。", "Καλημέρα ", "😀 "]),
    ("code", &[r"if (a) {\n", r"\t", r#"print(\"done\");\n"#, r"C:\\dir\\file", r"}\n", "return total + 1;"]),
    (r"`\u` escapes", &[r"\u3053\u3093", r"caf\u00e9 ", r"\ud83d\ude00", r"\u4e16\u754c\u3002"]),
];
const BYTES: usize = 64 << 10;

pub fn compare() {
    for (fragment, size, target) in [("16 B", 16, 2.0), ("4 KB", 4096, 0.7)] {
        for (kind, words) in KINDS {
            let json = call(words);
            let fragments = split(&json, size);
            let (name, peer): (_, &dyn Fn() -> String) = match size {
                16 => ("actson", &|| actson(black_box(&fragments))),
                _ => ("serde_json, whole,", &|| whole(black_box(&json))),
            };
            assert!(ours(&fragments) == whole(&json) && peer() == whole(&json));
            // In turns, since a virtual machine's speed drifts.
            let passes: Vec<_> = (0..1001).map(|_| [timed(|| ours(black_box(&fragments))), timed(peer)]).collect();
            let rate = |time: Duration| json.len() as f64 / 1e6 / time.as_secs_f64();
            let [our_rate, peer_rate] = [0, 1].map(|at| rate(median(passes.iter().map(|pass| pass[at]))));
            let mut peers = vec![(name, peer_rate)];
            let mut ceilings = Vec::new();
            if size == 16 {
                peers.push(("jiter", rate(timed(|| jiter(&fragments)))));
                let times = (0..201).map(|_| timed(|| whole(&black_box(&fragments).concat())));
                ceilings.push(("(joined, then serde_json)", rate(median(times))));
            }
            rate_row(
                &format!("Argument reader, {fragment} fragments, {kind}"),
                " MB/s",
                our_rate,
                &peers,
                &ceilings,
                Some(target),
            );
        }
    }
}

fn call(words: &[&str]) -> String {
    let (mut json, mut random) =
        (r#"{"channelId":"room","serverId":"voice","content":""#.to_owned(), fastrand::Rng::with_seed(1));
    while json.len() < BYTES {
        json += words[random.usize(..words.len())];
    }
    json + "\"}"
}

fn split(mut json: &str, size: usize) -> Vec<&str> {
    std::iter::from_fn(|| {
        let (fragment, rest) = json.split_at(json.floor_char_boundary(size));
        json = rest;
        Some(fragment).filter(|fragment| !fragment.is_empty())
    })
    .collect()
}

fn ours(fragments: &[&str]) -> String {
    let mut reader = ArgsReader::new();
    for fragment in fragments {
        black_box(reader.push(fragment));
    }
    reader.finish().unwrap().text.unwrap()
}

/// It gives a string only once that has ended.
fn actson(fragments: &[&str]) -> String {
    let (mut parser, mut last) = (JsonParser::new(PushJsonFeeder::new()), String::new());
    for fragment in fragments {
        assert_eq!(parser.feeder.push_bytes(fragment.as_bytes()), fragment.len());
        while let Some(event) = parser.next_event().unwrap().filter(|event| *event != JsonEvent::NeedMoreInput) {
            if event == JsonEvent::ValueString {
                last = parser.current_str().unwrap().to_owned();
            }
        }
    }
    last
}

/// It keeps no state, so it reads all that has come after each fragment.
fn jiter(fragments: &[&str]) -> String {
    let mut so_far = String::new();
    for fragment in fragments {
        so_far += fragment;
        drop(black_box(JsonValue::parse_with_config(so_far.as_bytes(), false, PartialMode::TrailingStrings)));
    }
    whole(&so_far)
}

fn whole(json: &str) -> String {
    #[derive(serde::Deserialize)]
    struct Call {
        content: String,
    }
    serde_json::from_str::<Call>(json).unwrap().content
}
