//! Counts the turns that the host did not live through, so that one message cannot bring it down for ever.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Agent;
use crate::keys;
use crate::store::{MessageId, StoreError, Write};

const MOST_CRASHES: u8 = 2;

/// For each wake, how many turns on it began and never ended.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Begun(BTreeMap<MessageId, u8>);

impl Begun {
    /// The wakes that wait for an orderly restart or an unstick.
    pub fn fatal(&self) -> impl Iterator<Item = MessageId> {
        self.0.iter().filter(|(_, crashes)| **crashes >= MOST_CRASHES).map(|(id, _)| *id)
    }

    pub fn forget(&mut self, wakes: &[MessageId]) {
        self.0.retain(|id, _| !wakes.contains(id));
    }
}

impl Agent {
    /// Only a turn that the last run left behind waits for the disk here.
    pub(super) async fn note_begun(&mut self, wakes: &[MessageId]) -> Result<(), StoreError> {
        wakes.iter().for_each(|id| *self.begun.0.entry(*id).or_default() += 1);
        let stored = self.port.store.commit(vec![Write::set(&self.port.key, keys::BEGUN, Some(&self.begun))]);
        if wakes.iter().any(|id| *id <= self.left_over) {
            stored.await.inspect_err(|_| self.begun.forget(wakes))?;
        }
        Ok(())
    }

    pub(super) fn note_ended(&mut self, wakes: &[MessageId]) {
        self.begun.forget(wakes);
        self.journal.set(keys::BEGUN, &self.begun);
    }

    /// Gives the wakes that crashes parked another chance.
    pub(super) fn forgive_crashes(&mut self) {
        if !self.begun.0.is_empty() {
            self.begun = Begun::default();
            self.inbox.set_aside(std::iter::empty());
            self.journal.unset(keys::BEGUN);
        }
    }
}
