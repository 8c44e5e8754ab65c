//! Words that were not posted, kept until the agent sends or dismisses them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::Delivery;

const ALWAYS_KEPT: usize = 100;
const IDLE_SECONDS: u64 = 7 * 24 * 60 * 60;

/// One agent's drafts. The host stores each on its own, from [`take_changes`](Self::take_changes).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drafts<D> {
    /// Ids count up at a fixed width, so this is oldest first.
    by_id: BTreeMap<String, Draft<D>>,
    changed: BTreeSet<String>,
    /// What each new id begins with.
    letter: char,
}

/// Words that were not posted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draft<D> {
    /// The exact words.
    pub text: String,
    /// Why they were kept.
    pub reason: Reason,
    /// What has become of them.
    pub state: DraftState,
    /// Where they were aimed, or last sent.
    pub destination: Option<D>,
    /// Whether an attempt to send them has no outcome yet.
    pub is_in_flight: bool,
    /// Whether a notice or a receipt has given the agent the id.
    pub is_named: bool,
    /// When they were kept, or last sent or dismissed, in Unix seconds.
    pub touched_at: u64,
}

/// Why words became a draft.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// A send tool may already have said them.
    ExplicitSend,
    /// They had nowhere to go.
    NoDestination,
    /// Their target was no good, or the post failed.
    Bounced,
}

/// What has become of a draft.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DraftState {
    /// The host has not posted it.
    Held,
    /// An attempt may have posted it.
    Unconfirmed,
    /// It was sent.
    Delivered,
    /// The agent gave it up.
    Dismissed,
}

impl<D> Default for Drafts<D> {
    fn default() -> Self {
        Self::lettered('d')
    }
}

impl<D> Drafts<D> {
    /// No drafts yet. Their ids will begin with this ASCII letter, which tells them from those of another set.
    pub fn lettered(letter: char) -> Self {
        Self { by_id: BTreeMap::new(), changed: BTreeSet::new(), letter }
    }
}

impl<D: Clone> Drafts<D> {
    /// Loads a stored draft, in any order. An attempt with no outcome makes it unconfirmed.
    pub fn restore(&mut self, id: String, mut draft: Draft<D>) {
        if std::mem::take(&mut draft.is_in_flight) {
            draft.state = DraftState::Unconfirmed;
            self.changed.insert(id.clone());
        }
        self.by_id.insert(id, draft);
    }

    /// What to store, or with `None` to delete, in the same commit as the router and the turn.
    pub fn take_changes(&mut self) -> Vec<(String, Option<Draft<D>>)> {
        let changed = std::mem::take(&mut self.changed);
        changed.into_iter().map(|id| (id.clone(), self.by_id.get(&id).cloned())).collect()
    }

    /// The draft with this id.
    pub fn get(&self, id: &str) -> Option<&Draft<D>> {
        self.by_id.get(id)
    }

    /// The drafts that are held or unconfirmed, newest first.
    pub fn open(&self) -> impl Iterator<Item = (&String, &Draft<D>)> {
        self.by_id.iter().rev().filter(|(_, draft)| draft.is_open())
    }

    pub(crate) fn keep(&mut self, text: String, reason: Reason, destination: Option<D>, now: u64) -> String {
        // The newest draft is never pruned, so it can serve as the counter.
        let newest = self.by_id.keys().next_back().and_then(|id| u64::from_str_radix(id.get(2..)?, 16).ok());
        let id = format!("{}-{:07x}", self.letter, newest.unwrap_or(0).saturating_add(1));
        let state = DraftState::Held;
        let draft = Draft { text, reason, state, destination, is_in_flight: false, is_named: false, touched_at: now };
        self.restore(id.clone(), draft);
        self.changed.insert(id.clone());
        id
    }

    pub(crate) fn mark_named(&mut self, id: &str) {
        if self.get(id).is_some_and(|draft| !draft.is_named) {
            self.edit(id, |draft| draft.is_named = true);
        }
    }

    pub(crate) fn dismiss(&mut self, id: &str, now: u64) {
        self.edit(id, |draft| (draft.state, draft.touched_at) = (DraftState::Dismissed, now));
    }

    pub(crate) fn begin_attempt(&mut self, id: &str, to: D, now: u64) {
        self.edit(id, |draft| (draft.is_in_flight, draft.destination, draft.touched_at) = (true, Some(to), now));
    }

    pub(crate) fn end_attempt(&mut self, id: &str, delivery: &Delivery) {
        self.edit(id, |draft| {
            draft.is_in_flight = false;
            draft.state = match delivery {
                Delivery::Delivered | Delivery::SentUnconfirmed => DraftState::Delivered,
                Delivery::Unknown(_) => DraftState::Unconfirmed,
                Delivery::Failed(_) | Delivery::AwaitsConsent => draft.state,
            };
        });
    }

    pub(crate) fn prune(&mut self, now: u64) {
        let older = self.by_id.iter().rev().skip(ALWAYS_KEPT);
        let idle = older.filter(|(_, draft)| now.saturating_sub(draft.touched_at) >= IDLE_SECONDS);
        for id in idle.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            self.by_id.remove(&id);
            self.changed.insert(id);
        }
    }

    fn edit(&mut self, id: &str, edit: impl FnOnce(&mut Draft<D>)) {
        if let Some(draft) = self.by_id.get_mut(id) {
            edit(draft);
            self.changed.insert(id.to_owned());
        }
    }
}

impl<D> Draft<D> {
    /// Whether it is held or unconfirmed.
    pub fn is_open(&self) -> bool {
        matches!(self.state, DraftState::Held | DraftState::Unconfirmed)
    }

    pub(crate) fn status(&self) -> &'static str {
        match (self.state, self.reason) {
            _ if self.is_in_flight => "being sent",
            (DraftState::Held, Reason::ExplicitSend) => "held because you used a send tool",
            (DraftState::Held, Reason::NoDestination) => "held with no destination",
            (DraftState::Held, Reason::Bounced) => "held after a bounce",
            (DraftState::Unconfirmed, _) => "unconfirmed, so a resend could duplicate it",
            (DraftState::Delivered, _) => "delivered",
            (DraftState::Dismissed, _) => "dismissed",
        }
    }
}
