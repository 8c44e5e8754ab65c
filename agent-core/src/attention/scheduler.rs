//! Decides when one conversation has its next turn, and on which messages. It has no clock, lock or store.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use channel_registry::ChannelRef;
use jiff::Timestamp;
use tokio::time::Instant;

use super::waiting::Failed;
use super::{Allowance, Waiting};
use crate::types::{MessageId, Wait, WakeReason};

/// How long a wake waits for its channel to be back, before its turn goes ahead regardless.
const CHANNEL_PATIENCE: Duration = Duration::from_secs(600);
/// How long the wakes of a failed turn wait before each further try. After the last they are parked.
const RETRY_AFTER: [Duration; 3] = [Duration::from_secs(5), Duration::from_secs(30), Duration::from_secs(60)];

#[derive(Default)]
pub(crate) struct Scheduler {
    waiting: BTreeMap<MessageId, Waiting>,
    /// When the debounced messages of each rule fall due together.
    batches: BTreeMap<String, Instant>,
    /// Wakes that no turn may take, because the host died in turns on them.
    crashed: BTreeSet<MessageId>,
    is_flooded: bool,
}

pub(crate) enum Event {
    /// `is_flooded` says that more wakes may be stored than are loaded.
    Loaded { messages: Vec<Waiting>, is_flooded: bool },
    /// These are in history now, and are still owed a turn.
    Read(Vec<MessageId>),
    /// These need no further turn.
    Closed(Vec<MessageId>),
    /// A turn on these failed. With no time they are parked.
    Failed { wakes: Vec<MessageId>, retry_at: Option<(Instant, Timestamp)> },
    /// Exactly these are the wakes that the host has died on.
    Crashed(BTreeSet<MessageId>),
    /// The operator asks for every failed wake to be tried again now.
    Unstuck,
}

/// All that bears on a decision, beside the queue.
pub(crate) struct Circumstances<'a> {
    pub now: Instant,
    pub paused_since: Option<Timestamp>,
    pub asleep_until: Option<Timestamp>,
    pub allowance: Allowance,
    pub budget_renews_at: Timestamp,
    /// The latest error, while no model may be asked.
    pub outage: Option<&'a str>,
    pub is_away: &'a dyn Fn(&ChannelRef) -> bool,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Next {
    /// A turn on these wakes, of which `first` fell due.
    Open { first: MessageId, wakes: Vec<MessageId> },
    /// The operator's order to rewind and retry.
    Unstick(MessageId),
}

impl Scheduler {
    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Loaded { messages, is_flooded } => {
                self.is_flooded = is_flooded;
                for waiting in messages {
                    self.waiting.entry(waiting.id).or_insert(waiting);
                }
            }
            Event::Read(ids) => self.each(&ids, |waiting| waiting.is_read = true),
            Event::Closed(ids) => ids.iter().for_each(|id| drop(self.waiting.remove(id))),
            Event::Failed { wakes, retry_at } => {
                let times = self.failures(&wakes) + 1;
                self.each(&wakes, |waiting| waiting.failed = Some(Failed { times, retry_at }));
            }
            Event::Crashed(ids) => self.crashed = ids,
            Event::Unstuck => {
                self.crashed.clear();
                self.waiting.values_mut().for_each(|waiting| waiting.failed = None);
            }
        }
        self.time_batches();
    }

    pub fn poll(&self, circumstances: &Circumstances<'_>) -> Option<Next> {
        let due = || self.all().filter(|waiting| self.is_due(waiting, circumstances.now));
        if let Some(order) = due().find(|waiting| waiting.is_unstick_order()) {
            return circumstances.paused_since.is_none().then_some(Next::Unstick(order.id));
        }
        let ready = due().filter(|waiting| self.obstacle(waiting, circumstances).is_none());
        // Oldest first, unless that would put somebody who interrupts, or who addresses the agent, behind a flood.
        let first =
            ready.min_by_key(|waiting| (!barges_in(waiting), self.is_flooded.then_some(waiting.lane), waiting.id))?;
        let shares_turn = |other: &&Waiting| {
            let is_running_timer = other.failed.is_none() && !self.is_due(other, circumstances.now);
            let is_same_batch = other.batch().is_some() && other.message.cause.reply_to == first.message.cause.reply_to;
            other.id == first.id
                || other.wakes()
                    && (!is_running_timer || is_same_batch)
                    && !self.crashed.contains(&other.id)
                    && !waits_for_channel(other, circumstances)
        };
        Some(Next::Open { first: first.id, wakes: self.all().filter(shares_turn).map(|waiting| waiting.id).collect() })
    }

    /// When a timer, a batch or a retry next falls due, or a wait for a channel ends.
    pub fn deadline(&self, circumstances: &Circumstances<'_>) -> Option<Instant> {
        let times = self.all().flat_map(|waiting| {
            let gives_up_at = patience_ends(waiting).filter(|_| waits_for_channel(waiting, circumstances));
            [self.due_at(waiting), gives_up_at]
        });
        times.flatten().filter(|&at| at > circumstances.now).min()
    }

    /// Why a message is not having its turn. `None` if nothing holds it back but its own time.
    pub fn explain(&self, id: MessageId, circumstances: &Circumstances<'_>) -> Option<Wait> {
        let waiting = self.get(id).filter(|waiting| waiting.wakes())?;
        let is_due = self.is_due(waiting, circumstances.now);
        match waiting.failed {
            Some(Failed { retry_at: None, .. }) => Some(Wait::Parked),
            Some(Failed { retry_at: Some((_, at)), .. }) if !is_due => Some(Wait::Retrying { at }),
            _ if is_due => self.obstacle(waiting, circumstances),
            _ => None,
        }
    }

    /// How long these wakes are to wait if a turn on them fails now. `None` if they have been tried often enough.
    pub fn retry_after(&self, wakes: &[MessageId]) -> Option<Duration> {
        RETRY_AFTER.get(self.failures(wakes)).copied()
    }

    pub fn get(&self, id: MessageId) -> Option<&Waiting> {
        self.waiting.get(&id)
    }

    /// Oldest first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Waiting> + Clone {
        self.waiting.values()
    }

    pub fn is_due(&self, waiting: &Waiting, now: Instant) -> bool {
        self.due_at(waiting).is_some_and(|at| at <= now)
    }

    /// Whether it waits for the operator, or for a new message.
    pub fn is_stuck(&self, waiting: &Waiting) -> bool {
        waiting.is_parked() || self.crashed.contains(&waiting.id)
    }

    /// Whether a wake that has come during a turn may be read in it.
    pub fn may_join(&self, waiting: &Waiting, now: Instant) -> bool {
        self.is_due(waiting, now) && !self.crashed.contains(&waiting.id)
    }

    fn due_at(&self, waiting: &Waiting) -> Option<Instant> {
        match (waiting.failed, waiting.batch()) {
            (Some(failed), _) => failed.retry_at.map(|(at, _)| at),
            // A batch that is in the way of other wakes goes at once.
            (None, Some(_)) if self.is_flooded => Some(waiting.loaded_at),
            (None, Some(rule)) => self.batches.get(rule).copied(),
            (None, None) => waiting.wakes_at,
        }
    }

    /// What keeps a wake that is due from opening a turn.
    fn obstacle(&self, waiting: &Waiting, circumstances: &Circumstances<'_>) -> Option<Wait> {
        let is_consent = waiting.message.wake.as_ref().is_some_and(|decision| decision.by == WakeReason::Consent);
        let always_wakes = waiting.message.cause.is_operators() || barges_in(waiting) || is_consent;
        if self.crashed.contains(&waiting.id) {
            Some(Wait::Crashes)
        } else if let Some(since) = circumstances.paused_since {
            Some(Wait::Paused { since })
        } else if let Some(until) = circumstances.asleep_until.filter(|_| !always_wakes) {
            Some(Wait::Asleep { until })
        } else if !always_wakes && !circumstances.allowance.admits(waiting.opened_by.origin()) {
            Some(Wait::OverBudget { until: circumstances.budget_renews_at })
        } else if waits_for_channel(waiting, circumstances) {
            Some(Wait::ChannelAway)
        } else {
            circumstances.outage.map(|cause| Wait::Outage { cause: cause.to_owned() })
        }
    }

    /// The newest message counts, so that it gets all of its tries.
    fn failures(&self, wakes: &[MessageId]) -> usize {
        let times =
            wakes.iter().filter_map(|&id| self.get(id)).map(|waiting| waiting.failed.map_or(0, |failed| failed.times));
        times.min().unwrap_or(0)
    }

    fn each(&mut self, ids: &[MessageId], mut change: impl FnMut(&mut Waiting)) {
        for id in ids {
            self.waiting.get_mut(id).into_iter().for_each(&mut change);
        }
    }

    /// A batch is due when its newest message is, or when its oldest has waited the longest time.
    fn time_batches(&mut self) {
        let mut batches = BTreeMap::<&str, (Instant, Instant)>::new();
        for (rule, waiting) in self.waiting.values().filter_map(|waiting| Some((waiting.batch()?, waiting))) {
            let wakes_at = waiting.wakes_at.unwrap_or(waiting.overdue_at);
            let (_, newest) = batches.entry(rule).or_insert((waiting.overdue_at, wakes_at));
            *newest = wakes_at.max(*newest);
        }
        self.batches =
            batches.into_iter().map(|(rule, (oldest, newest))| (rule.to_owned(), oldest.min(newest))).collect();
    }
}

/// Whoever interrupted an earlier run of the host is no longer waiting on the line.
fn barges_in(waiting: &Waiting) -> bool {
    waiting.message.barges_in && !waiting.is_left_over
}

fn patience_ends(waiting: &Waiting) -> Option<Instant> {
    Some(waiting.wakes_at?.max(waiting.loaded_at) + CHANNEL_PATIENCE)
}

/// A reply to it could not be posted now, so a request would be paid for in vain.
fn waits_for_channel(waiting: &Waiting, circumstances: &Circumstances<'_>) -> bool {
    let reply_to = waiting.opened_by.origin().reply_to.as_ref();
    patience_ends(waiting).is_some_and(|end| circumstances.now < end)
        && reply_to.is_some_and(|to| (circumstances.is_away)(&to.channel))
}

#[cfg(test)]
mod tests;
