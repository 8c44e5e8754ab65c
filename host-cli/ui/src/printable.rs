//! Keeps text from a model or a server from acting on the terminal.

use std::borrow::Cow;

/// Replaces each character that a terminal would obey with U+FFFD. Line feeds and tabs stay; carriage returns go.
///
/// Each character is judged alone, so a sequence that is split between two fragments is as harmless as a whole one.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_command) {
        return Cow::Borrowed(text);
    }
    text.chars().filter(|&c| c != '\r').map(|c| if is_command(c) { char::REPLACEMENT_CHARACTER } else { c }).collect()
}

/// The same JSON, with no character that a terminal would obey. JSON itself escapes only some of them.
pub fn printable_json(json: String) -> String {
    if !json.contains(is_command) {
        return json;
    }
    json.chars().fold(String::with_capacity(json.len()), |mut escaped, c| {
        if is_command(c) {
            escaped += &format!("\\u{:04x}", u32::from(c))
        } else {
            escaped.push(c)
        }
        escaped
    })
}

fn is_command(c: char) -> bool {
    let reorders_text = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders_text || (c.is_control() && c != '\n' && c != '\t')
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn commands_are_disarmed_and_text_is_kept() {
        for (text, expected) in [
            ("héllo\n\t世界 👩‍🚀", "héllo\n\t世界 👩‍🚀"),
            ("a\r\nb\rc", "a\nbc"),
            ("\x1b[2J", "\u{fffd}[2J"),
            ("\u{9b}2J", "\u{fffd}2J"),
            ("\x07\x08\x7f\0", "\u{fffd}\u{fffd}\u{fffd}\u{fffd}"),
            ("a\u{202e}b", "a\u{fffd}b"),
        ] {
            assert_eq!(printable(text), expected);
        }
    }
}
