//! The argument reader's throughput, beside serde_json parsing the same call once it is finished.
//!
//! Both sides produce owned strings. Figures are MB of JSON a second, the best of several runs.

use std::hint::black_box;
use std::time::Instant;

use speculative_publish::{ArgsReader, PublishArgs};

const KINDS: [(&str, &str); 5] = [
    ("prose", r"The quick brown fox jumps over the lazy dog, and then it says a few more words about that.\n"),
    ("non-ASCII", "Привет, мир! こんにちは世界。Καλημέρα 😀 "),
    ("code", r#"if (a) {\n\tprint(\"C:\\dir\\file\");\n}\n"#),
    ("short escapes", r#"\n\"\\\t"#),
    ("\\u escapes", r"\u3053\u3093\u00e9 \ud83d\ude00"),
];
const SIZES: [(&str, usize); 4] = [("1 KB", 1 << 10), ("64 KB", 64 << 10), ("1 MB", 1 << 20), ("16 MB", 16 << 20)];

#[derive(serde::Deserialize)]
#[serde(rename_all = "camelCase")]
struct Finished {
    channel_id: Option<String>,
    server_id: Option<String>,
    content: Option<String>,
}

fn main() {
    println!("| Text | Size | 16 B fragments | 4 KB fragments | serde_json | Allocations | Per 16 B fragment |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for (kind, unit) in KINDS {
        for (size, bytes) in SIZES {
            let json =
                format!(r#"{{"channelId":"room","serverId":"voice","content":"{}"}}"#, unit.repeat(bytes / unit.len()));
            let (small, large) = (split(&json, 16), split(&json, 4096));
            assert!(read(&small) == parse(&json) && read(&large) == parse(&json));
            let allocations = allocation_counter::measure(|| drop(black_box(read(&small)))).count_total;
            println!(
                "| {kind} | {size} | {:.0} | {:.0} | {:.0} | {allocations} | {:.5} |",
                throughput(json.len(), || read(black_box(&small))),
                throughput(json.len(), || read(black_box(&large))),
                throughput(json.len(), || parse(black_box(&json))),
                allocations as f64 / small.len() as f64,
            );
        }
    }
}

fn read(fragments: &[&str]) -> PublishArgs {
    let mut reader = ArgsReader::new();
    for fragment in fragments {
        black_box(reader.push(fragment));
    }
    reader.finish().expect("the input is valid")
}

fn parse(json: &str) -> PublishArgs {
    let Finished { channel_id, server_id, content } = serde_json::from_str(json).expect("the input is valid");
    PublishArgs { channel_id, server_id, text: content }
}

fn split(mut json: &str, size: usize) -> Vec<&str> {
    let mut fragments = Vec::new();
    while !json.is_empty() {
        let (fragment, rest) = json.split_at(json.floor_char_boundary(size));
        fragments.push(fragment);
        json = rest;
    }
    fragments
}

fn throughput(bytes: usize, run: impl Fn() -> PublishArgs) -> f64 {
    let runs = ((16 << 20) / bytes).clamp(5, 2_000);
    let times = (0..runs).map(|_| {
        let start = Instant::now();
        black_box(run());
        start.elapsed().as_secs_f64()
    });
    bytes as f64 / 1e6 / times.fold(f64::INFINITY, f64::min)
}
