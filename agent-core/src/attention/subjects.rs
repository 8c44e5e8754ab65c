//! Which events their servers may still replace or withdraw: those that no turn has read.
//!
//! This is kept only in memory. Of a subject that it has lost, the agent is taken to have read something.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::types::{Message, MessageId, encode};

/// Of subjects, and of withdrawn events. A queue drops a withdrawn event long before this many more have come.
const MOST_REMEMBERED: usize = 16_384;
/// Of an event's id, and of its metadata.
const MOST_KEPT_BYTES: usize = 1024;

/// A digest of a server, a scope and a key.
pub(crate) type Subject = [u8; 16];

#[derive(Default)]
pub(crate) struct Subjects(Mutex<State>);

#[derive(Default)]
struct State {
    tracked: HashMap<Subject, Earlier>,
    tracked_in_order: VecDeque<Subject>,
    /// The subject of each unread event, by its [`Message::occurrence`].
    unread: HashMap<u64, Subject>,
    withdrawn: HashSet<u64>,
    withdrawn_in_order: VecDeque<u64>,
}

/// What has come of a subject so far.
#[derive(Clone, Default)]
pub(crate) struct Earlier {
    /// Its latest event as that arrived, less its content.
    pub latest: Option<Arc<Message>>,
    /// That event, if no turn has read it.
    pub unread: Option<Unread>,
    pub may_have_been_read: bool,
}

#[derive(Clone)]
pub(crate) struct Unread {
    pub event_id: Option<String>,
    /// `None` until it is stored.
    pub id: Option<MessageId>,
    occurrence: u64,
}

impl Subjects {
    /// Withdraws the subject's unread event, so that no turn will read it. `is_initial` says that the subject is new.
    pub fn withdraw(&self, subject: Subject, is_initial: bool) -> Earlier {
        let mut state = self.0.lock();
        let tracked = state.track(subject, is_initial);
        let earlier = tracked.clone();
        if let Some(unread) = tracked.unread.take() {
            state.note_withdrawn(unread.occurrence);
        }
        earlier
    }

    /// Makes a message the subject's unread event. Call it before any turn can find the message.
    pub fn add(&self, subject: Subject, event_id: String, message: &mut Message) {
        // Random, so that none is taken for one that an earlier run stored.
        let occurrence = fastrand::u64(..);
        message.occurrence = Some(occurrence);
        let mut latest = Message { content: Vec::new(), ..message.clone() };
        latest.metadata.take_if(|metadata| encode(metadata).len() > MOST_KEPT_BYTES);
        let event_id = Some(event_id).filter(|id| id.len() <= MOST_KEPT_BYTES);
        let mut state = self.0.lock();
        let tracked = state.track(subject, false);
        tracked.latest = Some(latest.into());
        tracked.unread = Some(Unread { event_id, id: None, occurrence });
        state.unread.insert(occurrence, subject);
    }

    /// Undoes [`withdraw`](Self::withdraw) and [`add`](Self::add), for an event that could not be stored.
    pub fn restore(&self, subject: Subject, earlier: Earlier) {
        let restored = earlier.unread.as_ref().map(|unread| unread.occurrence);
        let mut state = self.0.lock();
        if let Some(unstored) = std::mem::replace(state.track(subject, false), earlier).unread {
            state.unread.remove(&unstored.occurrence);
        }
        if let Some(restored) = restored {
            state.withdrawn.remove(&restored);
            state.unread.insert(restored, subject);
        }
    }

    pub fn note_stored(&self, subject: Subject, id: MessageId) {
        let mut state = self.0.lock();
        state
            .tracked
            .get_mut(&subject)
            .and_then(|earlier| earlier.unread.as_mut())
            .into_iter()
            .for_each(|unread| unread.id = Some(id));
    }

    /// Says whether a model may be shown a message. If so, its server can no longer take it back.
    pub fn claim(&self, message: &Message) -> bool {
        let Some(occurrence) = message.occurrence else { return true };
        let mut state = self.0.lock();
        if let Some(subject) = state.unread.remove(&occurrence)
            && let Some(earlier) = state.tracked.get_mut(&subject)
        {
            earlier.unread = None;
            earlier.may_have_been_read = true;
        }
        !state.withdrawn.contains(&occurrence)
    }

    pub fn is_withdrawn(&self, message: &Message) -> bool {
        message.occurrence.is_some_and(|occurrence| self.0.lock().withdrawn.contains(&occurrence))
    }
}

impl State {
    fn track(&mut self, subject: Subject, is_initial: bool) -> &mut Earlier {
        if !self.tracked.contains_key(&subject) {
            self.tracked_in_order.push_back(subject);
            if self.tracked_in_order.len() > MOST_REMEMBERED {
                self.forget_oldest();
            }
        }
        self.tracked.entry(subject).or_insert_with(|| Earlier { may_have_been_read: !is_initial, ..Earlier::default() })
    }

    fn forget_oldest(&mut self) {
        let oldest = self.tracked_in_order.pop_front().and_then(|subject| self.tracked.remove(&subject));
        if let Some(unread) = oldest.and_then(|earlier| earlier.unread) {
            self.unread.remove(&unread.occurrence);
        }
    }

    fn note_withdrawn(&mut self, occurrence: u64) {
        self.unread.remove(&occurrence);
        self.withdrawn.insert(occurrence);
        self.withdrawn_in_order.push_back(occurrence);
        if self.withdrawn_in_order.len() > MOST_REMEMBERED
            && let Some(oldest) = self.withdrawn_in_order.pop_front()
        {
            self.withdrawn.remove(&oldest);
        }
    }
}
