//! What the response decoders share.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, Visitor};
use serde_json::value::RawValue;

use super::failure::Failure;
use super::ids::CallIds;
use crate::model::{Event, Opaque};

/// Reads the server-sent events of one response. It knows nothing of HTTP.
pub(super) trait Decoder: Send {
    fn event(&mut self, name: &str, data: &str, out: &mut Output) -> Result<(), Failure>;

    /// The stream has ended. Unless this finishes the response, the attempt has failed.
    fn end(&mut self, _out: &mut Output) {}

    /// Whether the model is thinking, which it may do for long with nothing to show.
    fn is_thinking(&self) -> bool {
        false
    }
}

/// The name of an event. Some gateways give it only in the event's data.
pub(super) fn event_type<'a>(name: &'a str, data: &'a str) -> Cow<'a, str> {
    if name == "message" { serde_json::from_str::<Tag>(data).unwrap_or_default().r#type } else { name.into() }
}

/// The type of an event or a block.
#[derive(Default, Deserialize)]
pub(super) struct Tag<'a> {
    #[serde(borrow)]
    pub r#type: Cow<'a, str>,
}

/// Events that are decoded and not yet handed on.
#[derive(Default)]
pub(super) struct Output {
    pub events: VecDeque<Event>,
    /// Set when the model has written something that is no event yet, such as a part of its reasoning.
    pub has_progressed: bool,
    blocks: usize,
    ids: CallIds,
    /// For each block, the first half of a surrogate pair whose second half has yet to come.
    halves: HashMap<usize, u16>,
}

impl Output {
    pub fn new_block(&mut self) -> usize {
        self.has_progressed = true;
        self.blocks += 1;
        self.blocks - 1
    }

    /// Returns the call's block.
    pub fn start_call(&mut self, id: &str, name: String) -> usize {
        let (block, id) = (self.new_block(), self.ids.claim(id));
        self.events.push_back(Event::CallStarted { block, id, name });
        block
    }

    pub fn text(&mut self, block: usize, fragment: Fragment) {
        let text = self.join(block, fragment);
        self.events.extend((!text.is_empty()).then_some(Event::Text { block, text }));
    }

    pub fn arguments(&mut self, block: usize, fragment: Fragment) {
        let fragment = self.join(block, fragment);
        self.events.extend((!fragment.is_empty()).then_some(Event::Arguments { block, fragment }));
    }

    /// Hands on a whole block of reasoning.
    pub fn reasoning(&mut self, format: &str, data: Box<RawValue>) {
        let block = self.new_block();
        self.events.push_back(Event::Opaque { block, opaque: Opaque { format: format.into(), data } });
    }

    /// Adds to reasoning that is handed on once it is whole.
    pub fn reason(&mut self, reasoning: &mut String, more: Option<String>) {
        self.has_progressed |= more.as_ref().is_some_and(|more| !more.is_empty());
        reasoning.extend(more);
    }

    fn join(&mut self, block: usize, Fragment(bytes): Fragment) -> String {
        let bytes = match String::from_utf8(bytes) {
            Ok(text) if text.is_empty() || !self.halves.contains_key(&block) => return text,
            Ok(text) => text.into_bytes(),
            Err(error) => error.into_bytes(),
        };
        let unit = |b: u8, c: u8| 0xD000 | u16::from(b & 0x3F) << 6 | u16::from(c & 0x3F);
        let mut units = Vec::from_iter(self.halves.remove(&block));
        let mut rest = bytes.as_slice();
        if let [0xED, b @ 0xB0..=0xBF, c, tail @ ..] = rest {
            units.push(unit(*b, *c));
            rest = tail;
        }
        if let [head @ .., 0xED, b @ 0xA0..=0xAF, c] = rest {
            self.halves.insert(block, unit(*b, *c));
            rest = head;
        }
        String::from_utf16_lossy(&units) + &String::from_utf8_lossy(rest)
    }
}

/// A JSON string that may begin or end with half of a surrogate pair, which a `String` would reject. A server that
/// cuts its text by UTF-16 units sends such strings.
#[derive(Default)]
pub(super) struct Fragment(pub Vec<u8>);

impl<'de> Deserialize<'de> for Fragment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AsBytes;

        impl Visitor<'_> for AsBytes {
            type Value = Fragment;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Fragment, E> {
                Ok(Fragment(bytes.to_vec()))
            }
        }

        deserializer.deserialize_bytes(AsBytes)
    }
}
