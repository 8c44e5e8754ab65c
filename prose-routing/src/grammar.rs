//! The `>>` and `>>>` prefixes. One pass over the lines, and nothing is copied.

use crate::Mode;

/// The target that keeps an envelope private.
pub(crate) const SKIP: &str = "skip_reply";
/// Stands for the latest bounce.
pub(crate) const UNSENT: &str = "{{unsent}}";

/// An envelope, or the text before the first.
pub(crate) struct Part<'a> {
    /// Empty for a `>>>` that names nothing.
    pub target: Option<&'a str>,
    pub asks_to_continue: bool,
    pub body: &'a str,
}

pub(crate) fn parts(mode: Mode, piece: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    let mut open = Part { target: None, asks_to_continue: false, body: piece };
    let mut rest = piece;
    // The open body and `rest` both run to the piece's end, so their lengths tell where the body stops.
    while !rest.is_empty() {
        if let Some(next) = envelope(mode, rest) {
            let body = &open.body[..open.body.len().saturating_sub(rest.len())];
            parts.push(Part { body: body.trim_end(), ..open });
            open = next;
        }
        rest = rest.split_once('\n').map_or("", |(_, rest)| rest);
    }
    parts.push(open);
    parts.retain(|part| part.target.is_some() || !part.body.is_empty());
    parts
}

/// The envelope that opens on the first line of `text`, with all the rest for its body.
fn envelope(mode: Mode, text: &str) -> Option<Part<'_>> {
    let named = match mode {
        Mode::Explicit => text.strip_prefix(">>").filter(|rest| rest.starts_with(|c: char| !c.is_whitespace()))?,
        Mode::Hybrid => {
            let line = text.trim_start_matches(|c: char| c != '\n' && c.is_whitespace());
            line.strip_prefix(">>>")?.trim_start_matches(BLANKS)
        }
        Mode::Locus | Mode::Locked | Mode::Disabled => return None,
    };
    let (target, rest) = named.split_at(named.find(char::is_whitespace).unwrap_or(named.len()));
    let rest = rest.trim_start_matches(BLANKS);
    let after_mark = rest.strip_prefix('!').filter(|rest| rest.chars().next().is_none_or(char::is_whitespace));
    let rest = after_mark.unwrap_or(rest).trim_start_matches(BLANKS);
    let body = rest.strip_prefix("\r\n").or(rest.strip_prefix('\n')).unwrap_or(rest);
    Some(Part { target: Some(target), asks_to_continue: after_mark.is_some(), body })
}

const BLANKS: [char; 2] = [' ', '\t'];
