//! Reads JSON from outside, including the valid JSON that serde_json alone refuses.

use std::borrow::Cow;

use serde::de::DeserializeOwned;

/// serde_json takes an object whose first key starts like this for one of its own internal types.
const RESERVED_PREFIX: &str = "$serde_json::private::";

/// Reads JSON that a server, a model or a file wrote, as a `Value`, a `Box<RawValue>` or any other type. Use it in place
/// of `serde_json::from_str`. What it returns is safe to write, and to read again by any means.
///
/// It changes only two things, as the [`Decoder`](crate::Decoder) does in every frame:
///
/// - A key that starts with `$serde_json::private::` gets a second `$` in front. serde_json fails on an object that has
///   such a key first, and writing a `Value` sorts it to the front.
/// - Half of a surrogate pair becomes U+FFFD.
///
/// ```
/// let value: serde_json::Value = mcpl_proto::read_json(r#"{"$serde_json::private::RawValue": "x"}"#).unwrap();
/// assert_eq!(value["$$serde_json::private::RawValue"], "x");
/// ```
pub fn read_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(&repair(text))
}

pub(crate) fn repair(text: &str) -> Cow<'_, str> {
    let text = replace_lone_surrogates(text);
    rename_reserved_keys(&text).map_or(text, Cow::Owned)
}

/// JavaScript writes half of a surrogate pair when it cuts a string, and serde refuses that.
fn replace_lone_surrogates(text: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut repaired = Cow::Borrowed(text);
    let mut next = 0;
    for at in memchr::memchr_iter(b'\\', text.as_bytes()) {
        if at < next {
            continue;
        }
        next = at + 2;
        match unit(at) {
            Some(0xD800..=0xDBFF) if matches!(unit(at + 6), Some(0xDC00..=0xDFFF)) => next = at + 12,
            Some(0xD800..=0xDFFF) => repaired.to_mut().replace_range(at..at + 6, "\\ufffd"),
            _ => {}
        }
    }
    repaired
}

/// `None` if there are none.
fn rename_reserved_keys(text: &str) -> Option<String> {
    let mut renamed = String::new();
    let mut copied = 0;
    // The key's `$` may be written as an escape.
    for at in memchr::memchr2_iter(b'$', b'\\', text.as_bytes()) {
        let before = &text[..at];
        let starts_a_string = before.ends_with('"') && !before.ends_with("\\\"");
        if starts_a_string && starts_with_reserved_key(&text[at - 1..]) {
            renamed.push_str(&text[copied..at]);
            renamed.push('$');
            copied = at;
        }
    }
    (copied > 0).then(|| renamed + &text[copied..])
}

fn starts_with_reserved_key(text: &str) -> bool {
    if !text.starts_with("\"$") && !text.starts_with("\"\\u0024") {
        return false;
    }
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let is_reserved = matches!(strings.next(), Some(Ok(string)) if string.starts_with(RESERVED_PREFIX));
    is_reserved && text[strings.byte_offset()..].trim_start().starts_with(':')
}
