//! Turns the receiver's cues into sentences, and a listener's place in them back into a place in a stream.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use speculative_publish::Cue;

use super::sentences::Splitter;

const MAX_UTTERANCES: usize = 256;

/// The agent's latest utterances. One is a stream, or a publish that had none.
#[derive(Default)]
pub struct Voice {
    /// Oldest first.
    utterances: VecDeque<Utterance>,
    count: u64,
    speech: Vec<Speech>,
}

/// An order for whatever makes the sound.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename_all = "camelCase")]
pub enum Speech {
    Sentence(Sentence),
    /// It has no more sentences.
    Finished {
        utterance: u64,
    },
    /// Stop at once, and drop its sentences that are waiting.
    Silence {
        utterance: u64,
    },
}

/// Something to say after the sentences before it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Sentence {
    /// Counts up from 1 and is never reused, as a stream's id may be by the next host.
    pub utterance: u64,
    /// How many Unicode scalar values of the utterance come before it.
    pub start: usize,
    pub text: String,
}

/// How many Unicode scalar values of an utterance a person heard.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub struct Heard {
    pub utterance: u64,
    pub chars: usize,
}

/// A message's `metadata.interrupts`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Interrupts {
    stream_id: String,
    heard_chars: usize,
}

impl Voice {
    pub fn take_speech(&mut self) -> impl Iterator<Item = Speech> {
        self.speech.drain(..)
    }

    pub fn obey(&mut self, stream: Option<&str>, cue: Cue<'_>) {
        let mut known = self.position(stream);
        if let (Cue::Silence | Cue::Replace(_), Some(at)) = (cue, known) {
            self.utterances[at].silence(&mut self.speech);
        }
        let (Cue::Speak(words) | Cue::Replace(words)) = cue else { return };
        // A replacement is counted from its own start, and one without a stream continues nothing.
        known.take_if(|_| stream.is_none() || matches!(cue, Cue::Replace(_)));
        let at = known.unwrap_or_else(|| self.add(stream));
        self.utterances[at].extend(words, &mut self.speech);
    }

    /// Lets out the stream's last sentence.
    pub fn finish(&mut self, stream: Option<&str>) {
        if let Some(at) = self.position(stream) {
            self.utterances[at].finish(&mut self.speech);
        }
    }

    /// The person spoke: silences for good the utterance that they cut short, and says what to tell the host.
    ///
    /// With no word of what they `heard`, that is an utterance still being written, as far as its sentences went.
    pub fn interrupt(&mut self, heard: Option<Heard>) -> Option<Interrupts> {
        let utterance = self.utterances.iter_mut().rfind(|utterance| match heard {
            Some(heard) => utterance.number == heard.utterance && utterance.state != State::Interrupted,
            None => utterance.state == State::Open,
        })?;
        let heard_chars = heard.map_or(utterance.chars, |heard| heard.chars.min(utterance.chars));
        utterance.silence(&mut self.speech);
        utterance.state = State::Interrupted;
        Some(Interrupts { stream_id: utterance.stream.clone()?, heard_chars })
    }

    /// Silences what is unfinished, and forgets every stream.
    pub fn forget(&mut self) {
        for mut utterance in self.utterances.drain(..).filter(|utterance| utterance.state == State::Open) {
            utterance.silence(&mut self.speech);
        }
    }

    fn position(&self, stream: Option<&str>) -> Option<usize> {
        self.utterances.iter().rposition(|utterance| utterance.stream.as_deref() == stream)
    }

    fn add(&mut self, stream: Option<&str>) -> usize {
        // One response's streams are published only when it ends, and an earlier one's last sentence goes first.
        if let Some(earlier) = self.utterances.back_mut().filter(|last| stream.is_some() && last.state == State::Open) {
            self.speech.extend(earlier.rest());
            earlier.state = State::Open;
        }
        // The receiver bounds the open ones.
        if self.utterances.len() >= MAX_UTTERANCES
            && let Some(at) = self.utterances.iter().position(|utterance| utterance.state != State::Open)
        {
            self.utterances.remove(at);
        }
        self.count += 1;
        self.utterances.push_back(Utterance {
            number: self.count,
            stream: stream.map(str::to_owned),
            state: State::Open,
            splitter: Splitter::default(),
            chars: 0,
        });
        self.utterances.len() - 1
    }
}

struct Utterance {
    number: u64,
    stream: Option<String>,
    state: State,
    splitter: Splitter,
    /// How much has left the splitter.
    chars: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    /// Finished or silenced. A late publish may still add to one that had stalled.
    Resting,
    Interrupted,
}

impl Utterance {
    fn extend(&mut self, words: &str, speech: &mut Vec<Speech>) {
        if self.state == State::Interrupted {
            return;
        }
        self.state = State::Open;
        for next in words.chars() {
            speech.extend(self.splitter.push(next).and_then(|piece| self.sentence(piece)));
        }
    }

    fn finish(&mut self, speech: &mut Vec<Speech>) {
        if self.state == State::Open {
            speech.extend(self.rest());
            speech.push(Speech::Finished { utterance: self.number });
        }
    }

    fn silence(&mut self, speech: &mut Vec<Speech>) {
        if self.state != State::Interrupted {
            self.rest();
            speech.push(Speech::Silence { utterance: self.number });
        }
    }

    /// Ends the writing, and gives the sentence that was under way.
    fn rest(&mut self) -> Option<Speech> {
        self.state = State::Resting;
        let piece = self.splitter.finish();
        self.sentence(piece)
    }

    fn sentence(&mut self, text: String) -> Option<Speech> {
        let start = self.chars;
        self.chars += text.chars().count();
        (!text.trim().is_empty()).then_some(Speech::Sentence(Sentence { utterance: self.number, start, text }))
    }
}
