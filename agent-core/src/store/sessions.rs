//! Tells a repeated batch from a new one, for a backend whose writers never outlive it.

use std::collections::HashMap;

use super::{BatchNumber, MessageId};

/// A writer repeats a batch within seconds, so a session is forgotten once this many others have written since.
const SESSIONS_KEPT: usize = 16_384;

type Answer = Vec<Option<MessageId>>;

/// The latest batch of each recent session, with the answer that it was given.
#[derive(Clone, Default)]
pub(super) struct Sessions {
    recent: HashMap<u64, (u64, Answer)>,
    older: HashMap<u64, (u64, Answer)>,
}

impl Sessions {
    /// `None` for a batch that is new.
    pub fn answer_to(&self, number: BatchNumber) -> Option<Answer> {
        let (sequence, answer) = self.recent.get(&number.session).or_else(|| self.older.get(&number.session))?;
        (*sequence == number.sequence).then(|| answer.clone())
    }

    pub fn remember(&mut self, number: BatchNumber, answer: Answer) {
        if self.recent.len() >= SESSIONS_KEPT {
            self.older = std::mem::take(&mut self.recent);
        }
        self.recent.insert(number.session, (number.sequence, answer));
    }
}
