//! Which events their servers may still replace or withdraw: those that no turn has read.
//!
//! This is kept only in memory. Of a subject that it has lost, the agent is taken to have read something.

use std::collections::{HashMap, HashSet, VecDeque};

use parking_lot::Mutex;

use crate::types::{Audience, Message, MessageId};

/// Of subjects, and of withdrawn events. A queue drops a withdrawn event long before this many more have come.
const MOST_REMEMBERED: usize = 16_384;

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
#[derive(Default)]
pub(crate) struct Earlier {
    pub unread: Option<Box<Unread>>,
    pub may_have_been_read: bool,
    /// That of its latest event.
    pub audience: Audience,
}

pub(crate) struct Unread {
    pub event_id: String,
    /// As it arrived, less its content.
    pub message: Message,
    /// `None` until it is stored.
    pub id: Option<MessageId>,
}

impl Subjects {
    /// Withdraws the subject's unread event, so that no turn will read it. `is_initial` says that the subject is new.
    pub fn withdraw(&self, subject: Subject, is_initial: bool) -> Earlier {
        let mut state = self.0.lock();
        let earlier = state.track(subject, is_initial);
        let unread = earlier.unread.take();
        let earlier =
            Earlier { unread, may_have_been_read: earlier.may_have_been_read, audience: earlier.audience.clone() };
        if let Some(occurrence) = earlier.unread.as_ref().and_then(|unread| unread.message.occurrence) {
            state.note_withdrawn(occurrence);
        }
        earlier
    }

    /// Makes a message the subject's unread event. Call it before any turn can find the message.
    pub fn add(&self, subject: Subject, event_id: String, message: &mut Message) {
        // Random, so that none is taken for one that an earlier run stored.
        let occurrence = fastrand::u64(..);
        message.occurrence = Some(occurrence);
        let content = std::mem::take(&mut message.content);
        let unread = Unread { event_id, message: Message { metadata: None, ..message.clone() }, id: None };
        message.content = content;
        let mut state = self.0.lock();
        let earlier = state.track(subject, false);
        earlier.audience = message.cause.audience.clone();
        earlier.unread = Some(unread.into());
        state.unread.insert(occurrence, subject);
    }

    /// Undoes [`withdraw`](Self::withdraw) and [`add`](Self::add), for an event that could not be stored.
    pub fn restore(&self, subject: Subject, earlier: Earlier) {
        let occurrence = |earlier: &Earlier| earlier.unread.as_ref()?.message.occurrence;
        let restored = occurrence(&earlier);
        let mut state = self.0.lock();
        if let Some(unstored) = occurrence(&std::mem::replace(state.track(subject, false), earlier)) {
            state.unread.remove(&unstored);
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
        if let Some(occurrence) = oldest.and_then(|earlier| earlier.unread?.message.occurrence) {
            self.unread.remove(&occurrence);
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
