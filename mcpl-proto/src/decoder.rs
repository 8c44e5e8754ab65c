//! Turns a peer's bytes into frames, within the limits.

use std::borrow::Cow;
use std::collections::VecDeque;

use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::{Fault, Frame, MAX_DEPTH, MAX_ENTRIES, MAX_FRAME_BYTES, MAX_OBJECTS};

/// Takes bytes in any pieces and yields frames in order. It never holds more of a line than the frame limit.
#[derive(Default)]
pub struct Decoder {
    line: Vec<u8>,
    oversized: Option<Outline>,
    frames: VecDeque<Frame>,
}

impl Decoder {
    /// Takes the next piece of a stream of lines.
    pub fn push(&mut self, mut bytes: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', bytes) {
            self.extend_line(&bytes[..end]);
            self.end_line();
            bytes = &bytes[end + 1..];
        }
        self.extend_line(bytes);
    }

    /// Takes a whole WebSocket message: one JSON value, or several lines.
    pub fn push_message(&mut self, message: &[u8]) {
        if message.contains(&b'\n') && serde_json::from_slice::<IgnoredAny>(message).is_err() {
            self.push(message);
        } else {
            self.extend_line(message);
        }
        self.end_line();
    }

    /// Ends the current line, as the end of the stream does.
    pub fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let refusal = match self.oversized.take() {
            Some(outline) => Some((outline, Fault::TooLarge)),
            None => too_complex(&line),
        };
        match refusal {
            Some((outline, fault)) => {
                self.frames.extend(parse(&outline.text).into_iter().map(|frame| frame.refused(fault)))
            }
            None if line.trim_ascii().is_empty() => {}
            None => self.frames.extend(parse(&line)),
        }
    }

    /// The next complete frame.
    pub fn pop(&mut self) -> Option<Frame> {
        self.frames.pop_front()
    }

    fn extend_line(&mut self, bytes: &[u8]) {
        if self.oversized.is_none() && self.line.len() + bytes.len() > MAX_FRAME_BYTES {
            self.oversized = Some(Outline::of(&std::mem::take(&mut self.line)));
        }
        match &mut self.oversized {
            Some(outline) => outline.push(bytes),
            None => self.line.extend_from_slice(bytes),
        }
    }
}

/// The frames in one line: one, or the members of a batch.
fn parse(line: &[u8]) -> Vec<Frame> {
    let text = std::str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::Borrowed);
    let text = replace_lone_surrogates(text.trim_start_matches('\u{feff}').trim());
    let frames: Vec<Frame> = match text.starts_with('[').then(|| serde_json::from_str::<Vec<&RawValue>>(&text)) {
        Some(Ok(batch)) => batch.into_iter().filter_map(|member| Frame::parse(member.get())).collect(),
        _ => Frame::parse(&text).into_iter().collect(),
    };
    if frames.is_empty() { vec![Frame::Noise(format!("{text:.200}"))] } else { frames }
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

fn too_complex(line: &[u8]) -> Option<(Outline, Fault)> {
    // Most lines have too few brackets and commas to need a closer look.
    let commas = || memchr::memchr_iter(b',', line).nth(MAX_ENTRIES - MAX_DEPTH);
    memchr::memchr2_iter(b'[', b'{', line).nth(MAX_DEPTH).or_else(commas)?;
    let outline = Outline::of(line);
    if outline.deepest > MAX_DEPTH {
        return Some((outline, Fault::TooDeep));
    }
    (outline.entries > MAX_ENTRIES || outline.objects > MAX_OBJECTS).then_some((outline, Fault::TooManyEntries))
}

/// A line with nested values emptied and long strings blanked: enough to find the ids of a frame that is refused.
#[derive(Default)]
struct Outline {
    text: Vec<u8>,
    depth: usize,
    deepest: usize,
    /// An empty list or object counts as having one entry.
    entries: usize,
    objects: usize,
    is_batch: bool,
    /// Where in `text` the string being read starts, and its length so far.
    string: Option<(usize, usize)>,
    escaped: bool,
}

impl Outline {
    const MAX_BYTES: usize = 1 << 20;
    const MAX_STRING_BYTES: usize = 1024;

    fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.push(bytes);
        outline
    }

    fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            match (self.string, byte) {
                (Some((start, length)), b'"') if !self.escaped => {
                    if length > Self::MAX_STRING_BYTES {
                        self.text.truncate(start);
                    }
                    self.string = None;
                    self.keep(byte);
                }
                (Some((start, length)), _) => {
                    self.escaped = !self.escaped && byte == b'\\';
                    self.string = Some((start, length.saturating_add(1)));
                    if length < Self::MAX_STRING_BYTES {
                        self.keep(byte);
                    }
                }
                (None, b'"') => {
                    self.keep(byte);
                    self.string = Some((self.text.len(), 0));
                }
                (None, b'[' | b'{') => {
                    self.is_batch |= self.text.is_empty() && byte == b'[';
                    self.keep(byte);
                    self.depth = self.depth.saturating_add(1);
                    self.deepest = self.deepest.max(self.depth);
                    self.entries = self.entries.saturating_add(1);
                    self.objects = self.objects.saturating_add(usize::from(byte == b'{'));
                }
                (None, b',') => {
                    self.entries = self.entries.saturating_add(1);
                    self.keep(byte);
                }
                (None, b']' | b'}') => {
                    self.depth = self.depth.saturating_sub(1);
                    self.keep(byte);
                }
                (None, _) if byte.is_ascii_whitespace() => {}
                (None, _) => self.keep(byte),
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth <= 1 + usize::from(self.is_batch) && self.text.len() < Self::MAX_BYTES {
            self.text.push(byte);
        }
    }
}
