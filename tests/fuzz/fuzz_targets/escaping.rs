//! Outside text opens no host tag and breaks no line, and escaping loses none of it.
#![no_main]

use prose_routing::{Notice, defang, excerpt, inbound, one_line, quote};

const TAGS: [&str; 4] = ["delivered", "routing", "send-failed", "early-speech"];
#[rustfmt::skip]
const WORDS: &[&str] = &[
    "[delivered]", "delivered", "ROUTING", "rout", "ing", "send-failed]", "\u{17f}end-failed", "early-speech",
    "\u{200b}", "\u{ad}", "\u{85}", "\u{2028}", "\u{301}", "👩\u{200d}🔬", "some words to fill the excerpt",
];
const LINE_BREAKS: [char; 7] = ['\n', '\r', '\u{b}', '\u{c}', '\u{85}', '\u{2028}', '\u{2029}'];

libfuzzer_sys::fuzz_target!(|input: (u8, &[u8])| {
    let text = fuzz::spell_text(input.1, WORDS);
    let defanged = defang(&text);
    assert_eq!(defanged.replace('\\', ""), text.replace('\\', ""));
    assert_opens_no_tag(&defanged);

    assert_eq!(serde_json::from_str::<String>(&quote(&text)).unwrap(), text);
    let start: String = serde_json::from_str(&excerpt(&text)).unwrap();
    assert!(start == text || text.starts_with(start.strip_suffix('…').unwrap()));
    assert!(start.chars().count() <= 41);

    // Two fields, since a tag could begin in one and end in the next.
    let [a, b] = fuzz::split(&text, &[input.0])[..] else { unreachable!() };
    let notices = [
        Notice::new("channels", format!("{a}{b}")),
        Notice::new("channels", format!("{a} wrote {} and {}", quote(b), excerpt(a))),
        Notice::new("routing", inbound(a, b)),
    ];
    let bodies = notices.iter().map(|notice| notice.as_str()[1..].to_owned());
    for line in bodies.chain([one_line(&text).into_owned(), quote(&text), excerpt(&text)]) {
        assert!(!line.contains(LINE_BREAKS), "{line:?}");
        assert_opens_no_tag(&line);
    }
});

/// Judged both by the crate itself and by a cruder reader that shares no code with it.
fn assert_opens_no_tag(text: &str) {
    assert_eq!(defang(text), text);
    let seen = text.replace(r"\[", "!").replace([' ', '\n', '\u{200b}', '\u{ad}'], "").to_ascii_lowercase();
    assert!(!TAGS.iter().any(|tag| seen.contains(&format!("[{tag}]"))), "{text:?}");
}
