//! An agent: one task that owns its history and runs one turn at a time.

mod compaction;
mod cut;
mod ending;
mod gate;
mod history;
mod hooks;
mod inbox;
mod journal;
mod live;
mod opening;
mod presence;
mod recording;
mod recovery;
mod response;
mod size;
mod speech;
mod summary;
mod tools;
mod transcript;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use channel_registry::{Refusal, Use};
use jiff::Timestamp;
use prose_routing::Router;
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};

use self::compaction::Compactor;
pub(crate) use self::ending::Ended;
use self::gate::Gate;
pub(crate) use self::gate::{Streams, barge_in};
pub(crate) use self::history::Row;
use self::inbox::{Inbox, Waiting};
use self::journal::Journal;
#[cfg(feature = "sqlite")]
pub(crate) use self::recovery::{ASLEEP_KEY, DRAFT_KEY, TURN_KEY};
use self::tools::Toolset;
use self::turn::{Turn, TurnState};
use crate::cause::{OpenedBy, Reason, Source};
use crate::hub::{Hub, RunState, State};
use crate::message::Destination;
use crate::port::{Activity, Port, Role};
use crate::store::{MessageId, StoreError};

/// How long after the start a reply that the last run owed waits for its channel to be registered again.
const CHANNEL_PATIENCE: Duration = Duration::from_secs(30);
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

enum Next {
    Resume,
    Open(MessageId),
    Unstick(MessageId),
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
                return self.retire().await;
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
            let alarms = [retry, expiry, next_due, is_held.then(|| hub.started + CHANNEL_PATIENCE)];
            let alarm = alarms.into_iter().flatten().min();
            tokio::select! {
                _ = signals.changed() => {}
                _ = run_state.changed() => {}
                () = async { sleep_until(alarm.unwrap_or_else(Instant::now)).await }, if alarm.is_some() => {}
                _ = hub.until(|state| self.next(|to| self.is_back(state, to))), if is_held => {}
            }
        }
    }

    /// Runs the turn that the oldest wake opens, as an ephemeral run does.
    pub async fn run_once(&mut self) -> Option<Ended> {
        let first = self.inbox.all().find(|waiting| waiting.wakes())?.id;
        Some(Turn::open(self, first)?.run().await)
    }

    /// Does the next thing that is due, and says whether there was one.
    async fn step(&mut self) -> Result<bool, StoreError> {
        // What the last turn could not store may hold the next wake.
        self.journal.commit().await?;
        self.inbox.refresh(&self.port, &self.hub.clock).await?;
        let next = {
            let state = self.hub.lock();
            self.next(|to| self.is_back(&state, to))
        };
        // Boxed, so that an idle agent does not hold the memory of a turn.
        match next {
            None => return Ok(false),
            Some(Next::Unstick(id)) => self.unstick(id).await?,
            Some(Next::Open(id)) => {
                if let Some(turn) = Turn::open(self, id) {
                    Box::pin(turn.run()).await;
                }
            }
            Some(Next::Resume) => {
                if let Some(state) = self.cut_turn.take() {
                    Box::pin(Turn::new(self, *state).resume()).await;
                }
            }
        }
        Ok(true)
    }

    /// What to do next. A reply that the last run owed goes ahead only once its channel `is_back`.
    fn next(&self, is_back: impl Fn(Option<&Destination>) -> bool) -> Option<Next> {
        if *self.hub.run_state.borrow() != RunState::Running {
            return None;
        }
        // The cut turn's history may end in a call, so nothing can go before it.
        if let Some(turn) = &self.cut_turn {
            return is_back(turn.routing.default_destination()).then_some(Next::Resume);
        }
        let due = || self.inbox.all().filter(|waiting| waiting.is_due());
        if let Some(unstick) = due().find(|waiting| waiting.is_unstick_order()) {
            return Some(Next::Unstick(unstick.id));
        }
        if let Some(barge_in) = due().find(|waiting| waiting.message.barges_in && waiting.id > self.left_over) {
            return Some(Next::Open(barge_in.id));
        }
        let is_asleep = self.inbox.asleep_until().is_some();
        let is_ready = |waiting: &&Waiting| {
            let origin = waiting.opened_by.origin();
            let is_operators = matches!(waiting.message.cause.source, Source::Module { .. });
            (!is_asleep || is_operators) && (waiting.id > self.left_over || is_back(origin.reply_to.as_ref()))
        };
        due().find(is_ready).map(|waiting| Next::Open(waiting.id))
    }

    fn is_back(&self, state: &State, to: Option<&Destination>) -> bool {
        let refusal = to.and_then(|to| state.registry.permit(&to.channel, Use::Publish).err());
        !matches!(refusal, Some(Refusal::Offline(_) | Refusal::Removed(_)))
            || self.hub.started.elapsed() >= CHANNEL_PATIENCE
    }

    /// When a conversation fork with nothing left to do ends.
    fn expiry(&self, loaded_at: Timestamp) -> Option<Instant> {
        let idle_time = self.port.config.conversations.filter(|_| matches!(self.port.role, Role::Fork(_)))?;
        let has_work =
            self.cut_turn.is_some() || self.inbox.all().any(|waiting| waiting.wakes() && !waiting.is_parked());
        let end = self.memory.last_turn_at.unwrap_or(loaded_at).checked_add(idle_time).ok()?;
        (!has_work).then(|| self.hub.clock.instant(end))
    }

    async fn retire(&mut self) {
        if let Err(error) = self.journal.commit().await {
            tracing::error!(agent = %self.port.name(), "cannot store the end of an agent: {error}");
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
            parked,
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

impl Waiting {
    /// The operator's order, as against the retry that it becomes.
    fn is_unstick_order(&self) -> bool {
        self.message.cause.reason == Reason::Unstick && self.message.follows.is_none()
    }
}
