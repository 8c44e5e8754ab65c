//! The messages that an agent has yet to read or answer, and which of them make its next turn.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::history::journal::Journal;
use crate::cause::{OpenedBy, Reason};
use crate::clock::Clock;
use crate::json::decode;
use crate::keys;
use crate::message::Message;
use crate::port::Port;
use crate::store::{InboxRow, Lane, MessageId, PAGE_BYTES, Page, Pages, StoreError, Write};
use crate::wake::{Decision, Effect, Ground, LONGEST_DEBOUNCE};

/// The most rows of one lane that are in memory, and so in one turn.
const WINDOW: usize = 256;

/// How long the causes of a failed turn wait before each further try.
const REARM_AFTER: [Duration; 3] = [Duration::from_secs(60), Duration::from_secs(5 * 60), Duration::from_secs(30 * 60)];

/// A bounded view of the store's inbox. Servers write to the store and never wait for the agent.
#[derive(Default)]
pub(super) struct Inbox {
    waiting: BTreeMap<MessageId, Waiting>,
    /// The newest row of each lane that has been loaded.
    cursors: BTreeMap<Lane, MessageId>,
    /// Messages that wake nothing, and that newer ones pushed out before a turn read them.
    missed: usize,
    /// Wakes that no turn may take, because turns on them ended in crashes.
    aside: BTreeSet<MessageId>,
}

pub(super) struct Waiting {
    pub id: MessageId,
    pub lane: Lane,
    bytes: usize,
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
    pub fn new(missed: usize) -> Self {
        Self { missed, ..Self::default() }
    }

    /// Loads the oldest wakes that there is room for, and the newest of the messages that wake nothing.
    pub async fn refresh(&mut self, port: &Port, clock: &Clock, journal: &mut Journal) -> Result<(), StoreError> {
        self.unload_parked();
        while self.load(port, clock, journal).await? {}
        self.time_batches(clock);
        Ok(())
    }

    /// Says whether it passed over any rows, which leaves room for more.
    async fn load(&mut self, port: &Port, clock: &Clock, journal: &mut Journal) -> Result<bool, StoreError> {
        let page = |lane| Page {
            lane,
            after: self.cursors.get(&lane).copied().unwrap_or_default(),
            most: if lane == Lane::Quiet { WINDOW } else { self.room_in(lane) },
        };
        let Pages { rows, skipped } = port.store.inbox(&port.inbox, Lane::ALL.map(page).into()).await?;
        let loaded = rows.into_iter().map(|row| Waiting::new(row, clock)).collect::<Result<Vec<_>, _>>()?;
        let after_gap = loaded.iter().find(|waiting| skipped > 0 && waiting.lane == Lane::Quiet).map(|first| first.id);
        let mut passed_over = false;
        for waiting in loaded {
            self.cursors.insert(waiting.lane, waiting.id);
            if self.aside.contains(&waiting.id) || self.waiting.contains_key(&waiting.id) {
                passed_over = true;
            } else {
                self.waiting.insert(waiting.id, waiting);
            }
        }
        self.skip_oldest(skipped, after_gap.unwrap_or_default(), port, journal);
        Ok(passed_over)
    }

    pub fn newest(&self) -> MessageId {
        self.cursors.values().copied().max().unwrap_or_default()
    }

    /// Whether more wakes may be waiting than are loaded.
    pub fn is_flooded(&self) -> bool {
        self.room_in(Lane::Addressed) == 0 || self.room_in(Lane::Unaddressed) == 0
    }

    /// How many messages the agent will never be shown, since it was last told.
    pub fn take_missed(&mut self, journal: &mut Journal) -> Option<usize> {
        (self.missed > 0).then(|| {
            journal.unset(keys::MISSED);
            std::mem::take(&mut self.missed)
        })
    }

    /// Keeps these wakes unloaded, and no others.
    pub fn set_aside(&mut self, ids: impl Iterator<Item = MessageId>) {
        self.aside = ids.collect();
        self.cursors.retain(|lane, _| *lane >= Lane::Notices);
    }

    pub fn aside(&self) -> usize {
        self.aside.len()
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

    fn in_lane(&self, lane: Lane) -> impl DoubleEndedIterator<Item = &Waiting> {
        self.waiting.values().filter(move |waiting| waiting.lane == lane)
    }

    fn room_in(&self, lane: Lane) -> usize {
        let (rows, bytes) = self.in_lane(lane).fold((0, 0), |(rows, bytes), row| (rows + 1, bytes + row.bytes));
        if bytes < PAGE_BYTES { WINDOW.saturating_sub(rows) } else { 0 }
    }

    /// Parked wakes must not keep newer ones out. They stay in the store for the next run.
    fn unload_parked(&mut self) {
        let full: Vec<_> = Lane::ALL.into_iter().filter(|lane| self.room_in(*lane) == 0).collect();
        self.waiting.retain(|_, waiting| !(waiting.is_parked() && full.contains(&waiting.lane)));
    }

    /// Drops the messages that wake nothing, but for an unbroken run of the newest.
    fn skip_oldest(&mut self, skipped: usize, after_gap: MessageId, port: &Port, journal: &mut Journal) {
        let mut bytes = 0;
        let fits = |row: &&Waiting| {
            row.id >= after_gap && {
                let before = bytes;
                bytes += row.bytes;
                before < PAGE_BYTES
            }
        };
        let Some(before) = self.in_lane(Lane::Quiet).rev().take(WINDOW).take_while(fits).last().map(|row| row.id)
        else {
            return;
        };
        let loaded = self.waiting.len();
        self.waiting.retain(|id, waiting| waiting.lane != Lane::Quiet || *id >= before);
        let dropped = skipped + loaded - self.waiting.len();
        if dropped > 0 {
            self.missed += dropped;
            journal.stage(Write::Skip { agent: port.inbox.clone(), before, searchable_by: Some(port.key.clone()) });
            journal.set(keys::MISSED, &self.missed);
        }
    }

    /// A rule's debounced messages fall due together: when the newest does, or the oldest has waited the longest
    /// time, or they are in the way of others.
    fn time_batches(&mut self, clock: &Clock) {
        let mut batches = BTreeMap::<String, (Timestamp, Timestamp)>::new();
        for (rule, Waiting { message, .. }) in self.all().filter_map(|waiting| Some((waiting.batch()?, waiting))) {
            let latest = message.cause.timestamp.checked_add(LONGEST_DEBOUNCE).unwrap_or(Timestamp::MAX);
            batches.entry(rule.to_owned()).or_insert((latest, latest)).1 = message.wakes_at.unwrap_or(latest);
        }
        let is_flooded = self.is_flooded();
        for waiting in self.waiting.values_mut() {
            if let Some(&(latest, quiet)) = waiting.batch().and_then(|rule| batches.get(rule)) {
                waiting.due = Some(clock.instant(if is_flooded { Timestamp::MIN } else { quiet.min(latest) }));
            }
        }
    }
}

impl Waiting {
    fn new(InboxRow { id, lane, read, body }: InboxRow, clock: &Clock) -> Result<Self, StoreError> {
        let message: Message = decode("message", &body)?;
        let mut cause = message.cause.clone();
        cause.message = (cause.reason == Reason::Message).then_some(id);
        let opened_by = match &message.follows {
            Some(earlier) => earlier.opened_by.followed_by(cause),
            None => OpenedBy::new(cause),
        };
        // The system's clock may have been set back since, which must delay only what was a timer anyway.
        let due =
            message.wakes_at.map(|at| if at > message.cause.timestamp { clock.instant(at) } else { Instant::now() });
        Ok(Self { id, lane, bytes: body.len(), message, opened_by, is_read: read, failures: 0, due })
    }

    /// The rule that debounced it, until a turn has taken it.
    pub fn batch(&self) -> Option<&str> {
        match &self.message.wake {
            Some(Decision { effect: Effect::Debounced, by: Ground::Rule(rule) })
                if self.wakes() && !self.is_read && self.failures == 0 =>
            {
                Some(rule)
            }
            _ => None,
        }
    }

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
