//! Every text in a run begins with a word that no other begins with. This knows who may hear each word.
//!
//! A private message's word is a secret, and so is each word that a model writes while it is shown one.

use std::fmt;
use std::ops::{Index, IndexMut};

use crate::places::{Hearers, Place};

/// Written `w0012`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word(usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// A message that only a shared conversation can have as its own.
    SharedMessage,
    OtherMessage,
    /// A turn of the agent at this position.
    Turn(usize),
    /// A subagent or a reader of that agent.
    Run(usize),
    Summary,
}

pub struct Facts {
    pub source: Source,
    pub hearers: Hearers,
    /// Whether a model has been shown it under a message's header.
    pub was_shown: bool,
    /// Whether it may be posted after the agent was told that it had not been: as a draft, or after a yes.
    pub may_go_later: bool,
}

pub struct Words {
    facts: Vec<Facts>,
    /// The places that the host certainly knows to be private.
    pub private: Hearers,
}

pub fn words_in(text: &str) -> impl Iterator<Item = Word> {
    text.match_indices('w').filter_map(|(at, _)| text.get(at + 1..at + 5)?.parse().ok().map(Word))
}

/// The word of the message whose header this line is.
pub fn headed_by(line: &str) -> Option<Word> {
    words_in(line).next().filter(|_| line.starts_with("[message ") || line.starts_with("[event "))
}

impl Words {
    pub fn new(isolates_channels: bool) -> Self {
        let private = Hearers::of(Place::all().filter(|place| isolates_channels || place.is_direct()));
        Self { facts: Vec::new(), private }
    }

    pub fn coin(&mut self, source: Source, hearers: Hearers) -> Word {
        self.facts.push(Facts { source, hearers, was_shown: false, may_go_later: false });
        Word(self.facts.len() - 1)
    }

    /// The word that will be coined next, which tells what came before now from what came after.
    pub fn next(&self) -> Word {
        Word(self.facts.len())
    }

    pub fn is_private(&self, place: Place) -> bool {
        self.private.overlaps(place.hearers())
    }

    pub fn is_secret_message(&self, word: Word) -> bool {
        self[word].source == Source::OtherMessage && !self[word].hearers.overlaps(Hearers::SHARED)
    }

    /// An agent has asked to resend a draft, which may be any of its earlier words.
    pub fn note_resend(&mut self, agent: usize) {
        let own = self.facts.iter_mut().filter(|facts| facts.source == Source::Turn(agent));
        own.for_each(|facts| facts.may_go_later = true);
    }

    /// Checks all that a model is shown at once, and gives those who may hear all of it.
    pub fn judge_request(&mut self, text: &str) -> Hearers {
        let mut hearers = Hearers::EVERYONE;
        for line in text.lines() {
            if let Some(word) = headed_by(line) {
                self[word].was_shown = true;
                // A private request has all that is shared ahead of its own rows.
                let is_shared_turn = self[word].source == Source::SharedMessage;
                assert!(!is_shared_turn || hearers.overlaps(Hearers::SHARED), "{word} follows a secret in:\n{text}");
            }
            for word in words_in(line) {
                hearers = hearers & self[word].hearers;
                assert!(hearers != Hearers::NOBODY, "{word} meets another audience's secret in:\n{text}");
            }
        }
        hearers
    }
}

impl Index<Word> for Words {
    type Output = Facts;

    fn index(&self, word: Word) -> &Facts {
        &self.facts[word.0]
    }
}

impl IndexMut<Word> for Words {
    fn index_mut(&mut self, word: Word) -> &mut Facts {
        &mut self.facts[word.0]
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "w{:04}", self.0)
    }
}
