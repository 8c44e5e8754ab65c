//! The messages that an agent has yet to read or answer, and which of them make its next turn.

use std::time::Duration;

use tokio::time::Instant;

use super::journal::Journal;
use crate::message::{Message, Topic};
use crate::store::{MessageId, Store, StoreError, Write, decode};

/// How long the causes of a failed turn wait before each further try.
const REARM_AFTER: [Duration; 3] = [Duration::from_secs(60), Duration::from_secs(5 * 60), Duration::from_secs(30 * 60)];

/// A view of the store's inbox. Servers write to the store and never wait for the agent.
#[derive(Default)]
pub(super) struct Inbox {
    waiting: Vec<Waiting>,
    newest: MessageId,
}

pub(super) struct Waiting {
    pub id: MessageId,
    pub message: Message,
    pub topic: Topic,
    pub progress: Progress,
    failures: usize,
    /// When it may open a turn. `None` if it does not wake the agent, or is parked.
    due: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Unread,
    /// In history, and owed a turn that ends well.
    Read,
}

impl Inbox {
    pub async fn refresh(&mut self, store: &dyn Store, agent: &str) -> Result<(), StoreError> {
        let now = Instant::now();
        for row in store.inbox(agent, self.newest).await? {
            self.newest = row.id;
            let message: Message = decode("message", &row.body)?;
            let progress = if row.read { Progress::Read } else { Progress::Unread };
            let (topic, due) = (message.topic(), message.wakes.then_some(now));
            self.waiting.push(Waiting { id: row.id, message, topic, progress, failures: 0, due });
        }
        Ok(())
    }

    pub fn newest(&self) -> MessageId {
        self.newest
    }

    /// The messages that are due a turn, oldest first.
    pub fn due(&self) -> impl Iterator<Item = &Waiting> {
        let now = Instant::now();
        self.waiting.iter().filter(move |waiting| waiting.due.is_some_and(|due| due <= now))
    }

    /// When a message that was put off next becomes due.
    pub fn next_due(&self) -> Option<Instant> {
        let now = Instant::now();
        self.waiting.iter().filter_map(|waiting| waiting.due).filter(|&due| due > now).min()
    }

    /// The messages that a turn on this topic answers.
    pub fn causes<'a>(&'a self, topic: &'a Topic) -> impl Iterator<Item = &'a Waiting> {
        self.waiting.iter().filter(|waiting| waiting.is_cause_of(topic))
    }

    /// Hands over the unread messages that do not wake the agent, and the causes on `topic`. One that wakes it from
    /// elsewhere waits for a turn of its own, so that the answer to it cannot land here.
    pub fn read(&mut self, topic: Option<&Topic>, journal: &mut Journal, mut show: impl FnMut(&Waiting, &mut Journal)) {
        self.waiting.retain_mut(|waiting| {
            let wakes = waiting.message.wakes;
            if waiting.progress != Progress::Unread || wakes && topic != Some(&waiting.topic) {
                return true;
            }
            show(waiting, journal);
            waiting.progress = Progress::Read;
            journal.stage(if wakes { Write::Read(waiting.id) } else { Write::Done(waiting.id) });
            wakes
        });
    }

    /// Consumes the causes of a turn that has ended well. No sooner, since any of its rounds may yet fail.
    pub fn close(&mut self, topic: &Topic, journal: &mut Journal) {
        let answered = |waiting: &mut Waiting| waiting.progress == Progress::Read && waiting.topic == *topic;
        self.waiting.extract_if(.., answered).for_each(|waiting| journal.stage(Write::Done(waiting.id)));
    }

    /// Puts off the causes of a failed turn, and says for how long. Parked ones wait for the topic's next message or a
    /// restart.
    pub fn put_off(&mut self, causes: &[MessageId], may_pass: bool) -> Option<Duration> {
        let failed: Vec<_> =
            self.waiting.iter_mut().filter(|waiting| causes.binary_search(&waiting.id).is_ok()).collect();
        let failures = failed.iter().map(|waiting| waiting.failures).min()?;
        let wait = REARM_AFTER.get(failures).copied().filter(|_| may_pass);
        let due = wait.map(|wait| Instant::now() + wait);
        for waiting in failed {
            (waiting.failures, waiting.due) = (failures + 1, due);
        }
        wait
    }
}

impl Waiting {
    fn is_cause_of(&self, topic: &Topic) -> bool {
        self.message.wakes && self.topic == *topic
    }
}
