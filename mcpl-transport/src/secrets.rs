//! Removes known credentials from text that came from outside.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use serde_json::Value;
use serde_json::value::RawValue;

/// A shorter line of a multi-line secret, such as a lone brace, also turns up in ordinary text.
const SHORTEST_LINE: usize = 4;

/// Values that must not be shown. Whoever refuses a credential often repeats it, in an error or in a log.
///
/// A value is also recognised when it is escaped for JSON, Rust's `Debug` or a URL's query, and so is each line of a
/// value that has several.
///
/// ```
/// let secrets = mcpl_transport::Secrets::from_iter(["hunter 2"]);
/// assert_eq!(secrets.scrub("bad hunter 2 in /?key=hunter+2"), "bad [secret] in /?key=[secret]");
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secrets {
    /// Each spelling of each value, with what is shown in its place.
    stand_ins: BTreeMap<String, String>,
}

impl Secrets {
    /// What is shown in place of a value that has no stand-in of its own.
    pub const HIDDEN: &str = "[secret]";

    /// No secrets.
    pub const fn new() -> Self {
        Self { stand_ins: BTreeMap::new() }
    }

    /// Hides `value`, however short it is, unless it is empty.
    pub fn add(&mut self, value: &str) {
        self.add_as(value, Self::HIDDEN);
    }

    /// Shows `stand_in` in place of `value`. The first stand-in other than [`Self::HIDDEN`] is kept.
    pub fn add_as(&mut self, value: &str, stand_in: &str) {
        for spelling in spellings(value) {
            let shown = self.stand_ins.entry(spelling).or_insert_with(|| Self::HIDDEN.to_owned());
            if shown == Self::HIDDEN {
                stand_in.clone_into(shown);
            }
        }
    }

    /// The text without the secrets. Do this before shortening a text, since part of a secret is not recognised.
    pub fn scrub(&self, text: &str) -> String {
        let mut scrubbed = String::with_capacity(text.len());
        let mut done = 0;
        for (found, stand_in) in self.find(text) {
            // Secrets that overlap are hidden together, behind the first one's stand-in.
            if found.start >= done {
                scrubbed.push_str(&text[done..found.start]);
                scrubbed.push_str(stand_in);
            }
            done = done.max(found.end);
        }
        scrubbed + &text[done..]
    }

    /// The JSON without the secrets in its strings and keys, however they are escaped. A number that holds a secret
    /// becomes a string. Everything else stays as it was written.
    pub fn scrub_json(&self, json: &RawValue) -> Box<RawValue> {
        if self.stand_ins.is_empty() {
            return json.to_owned();
        }
        let mut scrubbed = String::with_capacity(json.get().len());
        let mut rest = json.get();
        while let Some(start) = rest.find(|c: char| c == '"' || c == '-' || c.is_ascii_digit()) {
            let (before, from_literal) = rest.split_at(start);
            let (literal, after) = from_literal.split_at(literal_length(from_literal));
            scrubbed.push_str(before);
            scrubbed.push_str(self.scrub_literal(literal).as_deref().unwrap_or(literal));
            rest = after;
        }
        // Only whole literals were replaced, and by strings, so this is still JSON.
        mcpl_proto::read_json(&(scrubbed + rest)).unwrap_or_default()
    }

    /// As [`Self::scrub_json`], for JSON that is already parsed.
    pub fn scrub_value(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.scrub(&text).into(),
            Value::Number(number) if !self.find(&number.to_string()).is_empty() => {
                self.scrub(&number.to_string()).into()
            }
            Value::Array(items) => items.into_iter().map(|item| self.scrub_value(item)).collect(),
            Value::Object(members) => {
                members.into_iter().map(|(key, member)| (self.scrub(&key), self.scrub_value(member))).collect()
            }
            other => other,
        }
    }

    /// A replacement for a JSON string or number, if it holds a secret.
    fn scrub_literal(&self, literal: &str) -> Option<String> {
        let text = serde_json::from_str::<String>(literal).unwrap_or_else(|_| literal.to_owned());
        let scrubbed = self.scrub(&text);
        (scrubbed != text).then(|| Value::from(scrubbed).to_string())
    }

    /// Where the secrets are, from left to right, and the longest first where several start together.
    fn find(&self, text: &str) -> Vec<(Range<usize>, &str)> {
        let mut found = Vec::new();
        for (spelling, stand_in) in &self.stand_ins {
            let ranges = text.match_indices(spelling).map(|(start, _)| start..start + spelling.len());
            found.extend(ranges.map(|range| (range, stand_in.as_str())));
        }
        found.sort_by_key(|(range, _)| (range.start, std::cmp::Reverse(range.end)));
        found
    }
}

impl<S: AsRef<str>> Extend<S> for Secrets {
    fn extend<I: IntoIterator<Item = S>>(&mut self, values: I) {
        for value in values {
            self.add(value.as_ref());
        }
    }
}

impl<S: AsRef<str>> FromIterator<S> for Secrets {
    fn from_iter<I: IntoIterator<Item = S>>(values: I) -> Self {
        let mut secrets = Self::new();
        secrets.extend(values);
        secrets
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secrets(..)")
    }
}

fn spellings(value: &str) -> Vec<String> {
    if value.is_empty() {
        return Vec::new();
    }
    let mut spellings = vec![
        value.to_owned(),
        json_escaped(value),
        unquoted(&format!("{value:?}")),
        form_urlencoded::byte_serialize(value.as_bytes()).collect(),
    ];
    // A child's output is logged one line at a time.
    spellings.extend(value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE).map(str::to_owned));
    // A log that is written as JSON escapes each of those once more.
    spellings.into_iter().flat_map(|spelling| [json_escaped(&spelling), spelling]).collect()
}

fn json_escaped(text: &str) -> String {
    unquoted(&Value::from(text).to_string())
}

fn unquoted(quoted: &str) -> String {
    quoted[1..quoted.len() - 1].to_owned()
}

/// The length of the string or number with which valid JSON starts.
fn literal_length(json: &str) -> usize {
    let mut values = serde_json::Deserializer::from_str(json).into_iter::<&RawValue>();
    values.next().and_then(Result::ok).map_or(json.len(), |literal| literal.get().len())
}
