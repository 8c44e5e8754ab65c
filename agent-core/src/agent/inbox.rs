//! The messages that an agent has yet to read or answer, and which of them make its next turn.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::journal::Journal;
use crate::cause::{OpenedBy, Reason};
use crate::clock::Clock;
use crate::message::Message;
use crate::port::Port;
use crate::store::{MessageId, StoreError, Write, decode};

/// How long the causes of a failed turn wait before each further try.
const REARM_AFTER: [Duration; 3] = [Duration::from_secs(60), Duration::from_secs(5 * 60), Duration::from_secs(30 * 60)];

/// A view of the store's inbox. Servers write to the store and never wait for the agent.
#[derive(Default)]
pub(super) struct Inbox {
    waiting: BTreeMap<MessageId, Waiting>,
    newest: MessageId,
}

pub(super) struct Waiting {
    pub id: MessageId,
    pub message: Message,
    /// What a turn that it opens is opened by.
    pub opened_by: OpenedBy,
    /// In history, and owed a turn that ends well.
    pub is_read: bool,
    failures: usize,
    /// When it may open a turn. `None` if it does not wake the agent, or is parked.
    due: Option<Instant>,
}

impl Inbox {
    pub async fn refresh(&mut self, port: &Port, clock: &Clock) -> Result<(), StoreError> {
        for row in port.store.inbox(&port.inbox, self.newest).await? {
            self.newest = row.id;
            let message: Message = decode("message", &row.body)?;
            let mut cause = message.cause.clone();
            cause.message = (cause.reason == Reason::Message).then_some(row.id);
            let opened_by = match &message.follows {
                Some(earlier) => earlier.opened_by.followed_by(cause),
                None => OpenedBy::new(cause),
            };
            // The system's clock may have been set back since, which must delay only what was a timer anyway.
            let due = message
                .wakes_at
                .map(|at| if at > message.cause.timestamp { clock.instant(at) } else { Instant::now() });
            self.waiting
                .insert(row.id, Waiting { id: row.id, message, opened_by, is_read: row.read, failures: 0, due });
        }
        Ok(())
    }

    pub fn newest(&self) -> MessageId {
        self.newest
    }

    pub fn get(&self, id: &MessageId) -> Option<&Waiting> {
        self.waiting.get(id)
    }

    /// Oldest first.
    pub fn all(&self) -> impl Iterator<Item = &Waiting> + Clone {
        self.waiting.values()
    }

    /// When a timer or a retry next becomes due.
    pub fn next_due(&self) -> Option<Instant> {
        let now = Instant::now();
        self.all().filter_map(|waiting| waiting.due).filter(|&due| due > now).min()
    }

    pub fn asleep_until(&self) -> Option<Timestamp> {
        let is_sleep =
            |waiting: &&Waiting| waiting.opened_by.reason() == Reason::SleepEnded && waiting.is_timer_running();
        self.all().find(is_sleep)?.message.wakes_at
    }

    /// Notes that a message is in history now. One that does not wake the agent is then done with.
    pub fn mark_read(&mut self, id: MessageId, journal: &mut Journal) {
        match self.waiting.get_mut(&id).filter(|waiting| waiting.wakes()) {
            Some(waiting) => {
                waiting.is_read = true;
                journal.stage(Write::Read(id));
            }
            None => self.close([id], journal),
        }
    }

    pub fn close(&mut self, ids: impl IntoIterator<Item = MessageId>, journal: &mut Journal) {
        for id in ids.into_iter().filter(|id| self.waiting.remove(id).is_some()) {
            journal.stage(Write::Done(id));
        }
    }

    pub fn discard(&mut self, journal: &mut Journal, unwanted: impl Fn(&Waiting) -> bool) {
        let ids: Vec<_> = self.all().filter(|waiting| unwanted(waiting)).map(|waiting| waiting.id).collect();
        self.close(ids, journal);
    }

    /// Puts off the wakes of a failed turn, and says for how long. Parked ones wait for their topic's next message, an
    /// unstick or a restart.
    pub fn put_off(&mut self, ids: &[MessageId], may_pass: bool) -> Option<Duration> {
        let failures = ids.iter().filter_map(|id| self.get(id)).map(|waiting| waiting.failures).min()?;
        let wait = REARM_AFTER.get(failures).copied().filter(|_| may_pass);
        let due = wait.map(|wait| Instant::now() + wait);
        for id in ids {
            self.waiting.entry(*id).and_modify(|waiting| (waiting.failures, waiting.due) = (failures + 1, due));
        }
        wait
    }
}

impl Waiting {
    pub fn wakes(&self) -> bool {
        self.message.wakes_at.is_some()
    }

    pub fn is_due(&self) -> bool {
        self.due.is_some_and(|due| due <= Instant::now())
    }

    pub fn is_parked(&self) -> bool {
        self.wakes() && self.due.is_none()
    }

    /// Whether its first time has yet to come. A failed wake, unlike this, joins any turn on its topic.
    pub fn is_timer_running(&self) -> bool {
        self.failures == 0 && self.due.is_some() && !self.is_due()
    }
}
