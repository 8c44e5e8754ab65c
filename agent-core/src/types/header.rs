//! The line with which the host introduces outside text, as in `[message from="ann" in="#general"]`.

use std::fmt;

use prose_routing::quote;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Header<'a> {
    pub tag: &'a str,
    pub fields: Vec<(&'a str, String)>,
}

impl<'a> Header<'a> {
    /// Leaves out absent and empty values.
    pub fn new<'b>(tag: &'a str, fields: impl IntoIterator<Item = (&'a str, Option<&'b str>)>) -> Self {
        let bounded = |value: &str| value[..value.floor_char_boundary(channel_registry::MAX_ID_BYTES)].to_owned();
        let field =
            |(key, value): (&'a str, Option<&str>)| Some((key, bounded(value.filter(|value| !value.is_empty())?)));
        Self { tag, fields: fields.into_iter().filter_map(field).collect() }
    }

    /// The header that `text` begins with, and what follows it.
    pub fn parse(text: &'a str) -> Option<(Self, &'a str)> {
        let (line, _) = text.split_once('\n')?;
        let inside = line.strip_prefix('[')?.strip_suffix(']')?;
        let (tag, mut rest) = inside.split_once(' ')?;
        let mut fields = Vec::new();
        while !rest.is_empty() {
            let (key, quoted) = rest.split_once('=')?;
            let mut values = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
            fields.push((key, values.next()?.ok()?));
            rest = quoted[values.byte_offset()..].trim_start();
        }
        Some((Self { tag, fields }, &text[line.len()..]))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.fields.iter().find(|(known, _)| *known == key).map(|(_, value)| value.as_str())
    }
}

impl fmt::Display for Header<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{}", self.tag)?;
        self.fields.iter().try_for_each(|(key, value)| write!(f, " {key}={}", quote(value)))?;
        f.write_str("]")
    }
}
