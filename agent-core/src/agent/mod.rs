//! An agent: one task that owns its history and runs one turn at a time.

mod crashes;
mod gate;
mod history;
mod inbox;
mod names;
mod recovery;
mod rewind;
mod schedule;
mod tools;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use prose_routing::Router;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use self::crashes::Begun;
use self::gate::Gate;
pub(crate) use self::gate::{Streams, barge_in};
#[cfg(feature = "sqlite")]
pub(crate) use self::history::Row;
use self::history::journal::Journal;
use self::inbox::Inbox;
use self::schedule::Next;
use self::tools::Toolset;
use self::turn::compaction::Compactor;
pub(crate) use self::turn::ending::Ended;
use self::turn::{Turn, TurnState};
use crate::cause::OpenedBy;
use crate::hub::{Hub, RunState};
use crate::message::Destination;
use crate::port::{Activity, Port, Role};
use crate::store::{MessageId, StoreError};

pub(crate) const STORE_RETRY: Duration = Duration::from_secs(1);

pub(crate) struct Agent {
    port: Arc<Port>,
    hub: Arc<Hub>,
    gate: Gate,
    journal: Journal,
    compactor: Compactor,
    inbox: Inbox,
    toolset: Option<Arc<Toolset>>,
    memory: Memory,
    /// The turn that the last run left unfinished.
    cut_turn: Option<Box<TurnState>>,
    /// What an unstick retries.
    last_turn: Option<LastTurn>,
    /// The newest message that the last run left in the inbox.
    left_over: MessageId,
    begun: Begun,
}

/// What an agent carries from turn to turn beside its history.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memory {
    turns: u64,
    last_turn_at: Option<Timestamp>,
    /// Turns in a row that only the agent brought about.
    unprompted_turns: u32,
    router: Router<Destination>,
    /// For each server, digests of the injections that its hook last gave.
    injected: BTreeMap<String, Vec<String>>,
    /// The modules that the agent knows to show its words as it writes them.
    told_live: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct LastTurn {
    opened_by: OpenedBy,
    wakes: Vec<MessageId>,
}

impl Agent {
    /// Runs turns until the host stops, or the agent is retired or expires.
    pub async fn run(mut self) {
        let (hub, port) = (self.hub.clone(), self.port.clone());
        let (mut signals, mut run_state) = (port.signals.subscribe(), hub.run_state.subscribe());
        let loaded_at = hub.clock.now();
        while *run_state.borrow_and_update() != RunState::Stopping {
            let seen = *signals.borrow_and_update();
            if seen.retire && self.cut_turn.is_none() {
                return self.store_last_writes().await;
            }
            let retry = match self.step().await {
                Ok(true) => continue,
                Ok(false) => None,
                Err(error) => {
                    tracing::error!(agent = %port.name(), "the store failed, so the agent waits: {error}");
                    Some(Instant::now() + STORE_RETRY)
                }
            };
            // First, so that a timer that falls due between these two lines is seen by one of them.
            let next_due = self.inbox.next_due();
            let is_held = retry.is_none() && self.next(|_| true).is_some();
            let expiry = self.expiry(loaded_at).filter(|_| retry.is_none());
            if expiry.is_some_and(|expiry| expiry <= Instant::now()) && hub.end_fork(&port, seen.rings) {
                return;
            }
            self.report(None, (!is_held).then_some(seen.rings));
            let alarm = [retry, expiry, next_due, self.alarm(is_held)].into_iter().flatten().min();
            tokio::select! {
                _ = signals.changed() => {}
                _ = run_state.changed() => {}
                () = async { sleep_until(alarm.unwrap_or_else(Instant::now)).await }, if alarm.is_some() => {}
                _ = hub.until(|state| self.next_in(state)), if is_held => {}
            }
        }
        self.forgive_crashes();
        self.store_last_writes().await;
    }

    /// Runs the turn that the oldest wake opens, as an ephemeral run does.
    pub async fn run_once(&mut self) -> Option<Ended> {
        let first = self.inbox.all().find(|waiting| waiting.wakes())?.id;
        Some(Turn::open(self, first, vec![first])?.run().await)
    }

    /// Does the next thing that is due, and says whether there was one.
    async fn step(&mut self) -> Result<bool, StoreError> {
        // What the last turn could not store may hold the next wake.
        self.journal.commit().await?;
        self.inbox.refresh(&self.port, &self.hub.clock, &mut self.journal).await?;
        let next = self.next_in(&mut self.hub.lock());
        // Boxed, so that an idle agent does not hold the memory of a turn.
        match next {
            None => return Ok(false),
            Some(Next::Unstick(id)) => self.unstick(id).await?,
            Some(Next::Open(id)) => {
                let wakes = self.wakes_sharing(id);
                self.note_begun(&wakes).await?;
                if let Some(turn) = Turn::open(self, id, wakes) {
                    Box::pin(turn.run()).await;
                }
            }
            Some(next @ (Next::Resume | Next::Postpone)) => {
                if let Some(state) = self.cut_turn.take() {
                    Box::pin(Turn::new(self, *state).resume(matches!(next, Next::Postpone))).await;
                }
            }
        }
        Ok(true)
    }

    /// When a conversation fork with nothing left to do ends.
    fn expiry(&self, loaded_at: Timestamp) -> Option<Instant> {
        let idle_time = self.port.config.conversations.filter(|_| matches!(self.port.role, Role::Fork(_)))?;
        let has_work =
            self.cut_turn.is_some() || self.inbox.all().any(|waiting| waiting.wakes() && !waiting.is_parked());
        let end = self.memory.last_turn_at.unwrap_or(loaded_at).checked_add(idle_time).ok()?;
        (!has_work).then(|| self.hub.clock.instant(end))
    }

    async fn store_last_writes(&mut self) {
        if let Err(error) = self.journal.commit().await {
            tracing::error!(agent = %self.port.name(), "cannot store an agent's state: {error}");
        }
    }

    fn report(&self, turn: Option<String>, idle_at: Option<u64>) {
        let wakes = self.inbox.all().filter(|waiting| waiting.wakes());
        let parked = wakes.clone().filter(|waiting| waiting.is_parked()).count();
        let (waiting, asleep_until) = (wakes.count() - parked, self.inbox.asleep_until());
        let open_drafts = self.memory.router.drafts.open().count();
        self.port.activity.send_replace(Activity {
            turn,
            waiting,
            parked: parked + self.inbox.aside(),
            asleep_until,
            open_drafts,
            idle_at,
            has_ended: false,
        });
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        self.port.mark_ended();
    }
}
