//! Each line that names a target opens one envelope, and no word is lost, repeated or put in another envelope.
#![no_main]

use prose_routing::Mode;

#[path = "../../../prose-routing/src/grammar.rs"]
mod grammar;

const WORDS: &[&str] = &["\n>>", "\n>>>", "\n  >>> ", "#hall", " ! ", "skip_reply", "\r\n", "\u{a0}", "\u{2028}", "é"];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = fuzz::spell_text(bytes, WORDS);
    for (mode, prefix) in [(Mode::Explicit, ">>"), (Mode::Hybrid, ">>>"), (Mode::Locus, "")] {
        let opens = |line: &str| match mode {
            Mode::Explicit => line.starts_with(">>") && line.chars().nth(2).is_some_and(|c| !c.is_whitespace()),
            Mode::Hybrid => line.trim_start().starts_with(">>>"),
            _ => false,
        };
        let mut expected = vec![String::new()];
        for line in text.split('\n') {
            expected.extend(opens(line).then(String::new));
            expected.last_mut().unwrap().extend(line.split_whitespace());
        }
        let parts = grammar::parts(mode, &text);
        let written = parts.iter().map(|part| {
            assert!(!part.target.is_some_and(|target| target.contains(char::is_whitespace)));
            let head = part.target.map(|target| format!("{prefix}{target}")).unwrap_or_default();
            let mark = if part.asks_to_continue { "!" } else { "" };
            head + mark + &part.body.split_whitespace().collect::<String>()
        });
        expected.retain(|part| !part.is_empty());
        assert_eq!(written.filter(|part| !part.is_empty()).collect::<Vec<_>>(), expected, "{mode:?}");
    }
});
