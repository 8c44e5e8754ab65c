//! The incremental reader of `channel_publish`'s arguments: which values matter, and what they mean.

mod string;
mod syntax;

use syntax::{Event, Parser};

/// Reads the argument JSON of a `channel_publish` call in one pass, however it is split.
///
/// The input must be an RFC 8259 object nested at most 127 deep, or empty. The last of a repeated key wins, nested
/// keys mean nothing, and a lone surrogate reads as U+FFFD.
///
/// ```
/// let mut reader = speculative_publish::ArgsReader::new();
/// assert_eq!(reader.push(r#"{"content":"Hi \ud83d"#), "Hi ");
/// assert_eq!(reader.push(r#"\ude00"}"#), "😀");
/// assert_eq!(reader.finish().unwrap().text.as_deref(), Some("Hi 😀"));
/// ```
#[derive(Debug, Default)]
pub struct ArgsReader {
    parser: Parser,
    error: Option<ArgsError>,
    /// The field that the coming value belongs to.
    field: Option<Field>,
    values: [Value; 4],
    /// The first string given for `content` or `text`, as far as it has been read.
    early: String,
    early_progress: Progress,
    /// Any other string, while it is read.
    scratch: String,
    selectors_seen: usize,
    mistyped: bool,
}

/// The finished arguments of a `channel_publish` call. A `null` reads as absent.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PublishArgs {
    /// `channelId`.
    pub channel_id: Option<String>,
    /// `serverId`, which may be empty.
    pub server_id: Option<String>,
    /// `content`, else `text`.
    pub text: Option<String>,
}

/// Why a call's arguments cannot be used. The messages are worded for a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ArgsError {
    /// The input breaks JSON's grammar, or is not an object.
    #[error("The arguments are not a valid JSON object: {problem} at byte {offset}. Write the call again.")]
    Syntax {
        /// What is wrong.
        problem: &'static str,
        /// Where, in bytes from the start of the input.
        offset: usize,
    },
    /// The input stops before the object closes.
    #[error("The arguments are not a valid JSON object: they end before the closing brace. Write the call again.")]
    Unfinished,
    /// A known field is neither a string nor `null`.
    #[error("`{field}` must be a string, not {found}.")]
    WrongType {
        /// The field's name.
        field: &'static str,
        /// What it holds, such as "a number".
        found: &'static str,
    },
}

impl ArgsError {
    /// True if the input is not a JSON object at all, false if it is one with a field of the wrong type.
    pub fn is_invalid_json(&self) -> bool {
        !matches!(self, Self::WrongType { .. })
    }
}

impl ArgsReader {
    /// A reader that has read nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads a fragment, and returns what it adds to the first string given for `content` or `text`.
    ///
    /// Input after a syntax error is ignored; [`finish`](Self::finish) reports the error.
    #[inline]
    pub fn push(&mut self, fragment: &str) -> &str {
        let known = self.early.len();
        if self.early_progress == Progress::Reading && self.error.is_none() && self.parser.passes(fragment) {
            self.early.push_str(fragment);
        } else {
            self.parse(fragment);
        }
        self.early.get(known..).unwrap_or_default()
    }

    #[inline(never)]
    fn parse(&mut self, mut fragment: &str) {
        while !fragment.is_empty() && self.error.is_none() {
            let out = if self.early_progress == Progress::Reading { &mut self.early } else { &mut self.scratch };
            match self.parser.next(&mut fragment, out) {
                Ok(Some(event)) => self.apply(event),
                Ok(None) => {}
                Err(error) => self.error = Some(error),
            }
        }
    }

    /// The arguments, if the input ends here.
    pub fn finish(&self) -> Result<PublishArgs, ArgsError> {
        if let Some(error) = self.error {
            return Err(error);
        }
        if !self.parser.may_end() {
            return Err(ArgsError::Unfinished);
        }
        Ok(PublishArgs {
            channel_id: self.string(Field::ChannelId)?.map(str::to_owned),
            server_id: self.string(Field::ServerId)?.map(str::to_owned),
            text: self.string(Field::Content)?.or(self.string(Field::Text)?).map(str::to_owned),
        })
    }

    pub(crate) fn early_text(&self) -> &str {
        &self.early
    }

    /// The server and channel, once both have been read in full.
    pub(crate) fn address(&self) -> Option<(&str, &str)> {
        let server_id = self.string(Field::ServerId).ok()?.filter(|id| !id.is_empty())?;
        Some((server_id, self.string(Field::ChannelId).ok()??))
    }

    /// Grows whenever [`address`](Self::address) may have changed.
    pub(crate) fn selectors_seen(&self) -> usize {
        self.selectors_seen
    }

    /// Whether something has been read that rules out streaming.
    pub(crate) fn is_spoiled(&self) -> bool {
        self.mistyped || self.error.is_some()
    }

    fn apply(&mut self, event: Event) {
        match (event, self.field) {
            (Event::Key { top_level }, _) => {
                self.field = Field::ALL.into_iter().find(|field| top_level && field.name() == self.scratch);
                if let Some(field) = self.field {
                    self.set(field, Value::Absent);
                }
            }
            (_, None) => {}
            (Event::StringStart, Some(field)) => {
                if !field.is_selector() && self.early_progress == Progress::Awaited {
                    self.early_progress = Progress::Reading;
                }
            }
            (Event::StringEnd, Some(field)) if self.early_progress == Progress::Reading => {
                self.early_progress = Progress::Read;
                self.set(field, Value::Early);
            }
            (Event::StringEnd, Some(field)) => self.set(field, Value::String(self.scratch.clone())),
            (Event::Null, Some(field)) => self.mistyped |= field.is_selector(),
            (Event::Other(kind), Some(field)) => {
                self.mistyped = true;
                self.set(field, Value::Other(kind));
                // The items of an array are not the field's value.
                self.field = None;
            }
        }
        self.scratch.clear();
    }

    fn set(&mut self, field: Field, value: Value) {
        self.selectors_seen += usize::from(field.is_selector());
        self.values[field as usize] = value;
    }

    fn string(&self, field: Field) -> Result<Option<&str>, ArgsError> {
        match &self.values[field as usize] {
            Value::Absent => Ok(None),
            Value::Early => Ok(Some(&self.early)),
            Value::String(string) => Ok(Some(string)),
            Value::Other(found) => Err(ArgsError::WrongType { field: field.name(), found }),
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Field {
    ChannelId,
    ServerId,
    Content,
    Text,
}

impl Field {
    const ALL: [Self; 4] = [Self::ChannelId, Self::ServerId, Self::Content, Self::Text];

    fn name(self) -> &'static str {
        match self {
            Self::ChannelId => "channelId",
            Self::ServerId => "serverId",
            Self::Content => "content",
            Self::Text => "text",
        }
    }

    fn is_selector(self) -> bool {
        matches!(self, Self::ChannelId | Self::ServerId)
    }
}

#[derive(Debug, Default)]
enum Value {
    #[default]
    Absent,
    /// The string in [`ArgsReader::early`].
    Early,
    String(String),
    Other(&'static str),
}

#[derive(Debug, Default, PartialEq)]
enum Progress {
    #[default]
    Awaited,
    Reading,
    Read,
}
