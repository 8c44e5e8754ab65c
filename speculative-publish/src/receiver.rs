//! The server's half: what to say, and when to stop.

use std::time::{Duration, Instant};

use crate::End;

const MAX_STREAMS: usize = 256;
const MAX_ID_BYTES: usize = 256;

/// Turns one connection's chunks, publishes and ends into speech, so that no text is spoken twice or left out.
///
/// The publish is the authority and chunks are only a head start. So a chunk that is repeated, out of order, late or
/// one stream too many is ignored, and the publish supplies what is missing. No text is stored, and at most 256
/// streams are remembered.
///
/// ```
/// use speculative_publish::{Cue, End, Receiver};
/// use std::time::{Duration, Instant};
///
/// let (mut receiver, now) = (Receiver::new(Duration::from_secs(30)), Instant::now());
/// assert_eq!(receiver.chunk(now, "spec_1", 0, "Hello, "), Some(Cue::Speak("Hello, ")));
/// assert_eq!(receiver.publish(Some("spec_1"), "Hello, world"), Some(Cue::Speak("world")));
/// assert_eq!(receiver.end("spec_1", End::Complete("Hello, world")), None);
/// ```
#[derive(Debug)]
pub struct Receiver {
    patience: Duration,
    /// Oldest first.
    streams: Vec<Record>,
}

/// What a voice should do about one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cue<'a> {
    /// Say this next. It is never empty, and may stop in the middle of a word.
    Speak(&'a str),
    /// Stop, and drop whatever of this stream has not been said yet.
    Silence,
    /// The published text does not continue the chunks: stop as for `Silence`, then say this.
    Replace(&'a str),
}

impl Receiver {
    /// A receiver that gives up on a stream when `patience` passes after its latest chunk with no publish or end.
    pub fn new(patience: Duration) -> Self {
        Self { patience, streams: Vec::new() }
    }

    /// Takes a `channels/outgoing/chunk` that is marked speculative.
    pub fn chunk<'a>(&mut self, now: Instant, stream_id: &str, seq: u64, content: &'a str) -> Option<Cue<'a>> {
        let record = if seq == 0 { self.find_or_add(stream_id) } else { self.find(stream_id) }?;
        if seq != record.next_seq || !matches!(record.state, State::New | State::Open { .. }) {
            return None;
        }
        record.state = State::Open { latest: now };
        record.next_seq += 1;
        record.spoken = record.spoken.followed_by(content);
        speak(content)
    }

    /// Takes a `channels/publish` that the server accepts, with its `streamId` if it has one.
    pub fn publish<'a>(&mut self, stream_id: Option<&str>, text: &'a str) -> Option<Cue<'a>> {
        match stream_id.and_then(|id| self.find_or_add(id)) {
            Some(record) => record.settle(text, State::Published),
            None => speak(text),
        }
    }

    /// Takes a `channels/outgoing/complete` that is marked speculative.
    pub fn end<'a>(&mut self, stream_id: &str, end: End<'a>) -> Option<Cue<'a>> {
        if let End::Complete(text) = end {
            return self.find(stream_id)?.settle(text, State::Closed);
        }
        let record = self.find_or_add(stream_id)?;
        let (state, cue) = match record.state {
            State::New | State::Silenced => (State::Silenced, None),
            State::Open { .. } => (State::Silenced, Some(Cue::Silence)),
            State::Published => (State::Closed, Some(Cue::Silence)),
            State::Closed => (State::Closed, None),
        };
        record.state = state;
        cue
    }

    /// When to call [`expire`](Self::expire) next.
    pub fn deadline(&self) -> Option<Instant> {
        self.streams.iter().filter_map(|record| record.deadline(self.patience)).min()
    }

    /// Gives up on the streams whose deadline has come, and returns their ids. Treat each as [`Cue::Silence`].
    ///
    /// If a publish still comes for one, only the text after its chunks is spoken.
    pub fn expire(&mut self, now: Instant) -> Vec<String> {
        let mut expired = Vec::new();
        for record in &mut self.streams {
            if record.deadline(self.patience).is_some_and(|deadline| deadline <= now) {
                record.state = State::Silenced;
                expired.push(record.id.clone());
            }
        }
        expired
    }

    fn find(&mut self, id: &str) -> Option<&mut Record> {
        self.streams.iter_mut().rfind(|record| record.id == id)
    }

    fn find_or_add(&mut self, id: &str) -> Option<&mut Record> {
        if self.find(id).is_none() && id.len() <= MAX_ID_BYTES {
            if self.streams.len() == MAX_STREAMS {
                // An open stream is never forgotten: its publish would be spoken again from the start.
                let settled = self.streams.iter().position(|record| !matches!(record.state, State::Open { .. }))?;
                self.streams.remove(settled);
            }
            self.streams.push(Record { id: id.to_owned(), state: State::New, next_seq: 0, spoken: Digest::EMPTY });
        }
        self.find(id)
    }
}

#[derive(Debug)]
struct Record {
    id: String,
    state: State,
    next_seq: u64,
    spoken: Digest,
}

impl Record {
    /// Yields what the full text adds to the chunks, the first time that the full text is seen.
    fn settle<'a>(&mut self, text: &'a str, next: State) -> Option<Cue<'a>> {
        match (self.state, next) {
            (State::Closed, _) | (State::Silenced, State::Closed) => return None,
            _ => {}
        }
        if let State::Published = std::mem::replace(&mut self.state, next) {
            return None;
        }
        match text.split_at_checked(self.spoken.len) {
            Some((head, rest)) if Digest::EMPTY.followed_by(head) == self.spoken => speak(rest),
            _ if text.is_empty() => Some(Cue::Silence),
            _ => Some(Cue::Replace(text)),
        }
    }

    fn deadline(&self, patience: Duration) -> Option<Instant> {
        match self.state {
            State::Open { latest } => latest.checked_add(patience),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum State {
    New,
    Open {
        latest: Instant,
    },
    /// Cancelled or expired before any publish.
    Silenced,
    /// Published; the end may never come.
    Published,
    /// Nothing more can be said.
    Closed,
}

/// A text's length and FNV-1a hash, which do not depend on how the text was split.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Digest {
    len: usize,
    hash: u64,
}

impl Digest {
    const EMPTY: Self = Self { len: 0, hash: 0xcbf2_9ce4_8422_2325 };

    fn followed_by(self, text: &str) -> Self {
        let hash = text.bytes().fold(self.hash, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        Self { len: self.len.saturating_add(text.len()), hash }
    }
}

fn speak(text: &str) -> Option<Cue<'_>> {
    (!text.is_empty()).then_some(Cue::Speak(text))
}
