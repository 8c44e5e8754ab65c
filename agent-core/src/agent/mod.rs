//! An agent: one task that owns its history and runs one turn at a time.

mod gate;
mod hooks;
mod inbox;
mod journal;
mod presence;
mod recovery;
mod response;
mod speech;
mod tools;
mod turn;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use channel_registry::{Refusal, Use};
use prose_routing::Told;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

use self::gate::Gate;
use self::inbox::{Inbox, Waiting};
use self::journal::Journal;
use self::tools::Toolset;
use self::turn::{Turn, TurnState};
use crate::config::AgentConfig;
use crate::hub::{Hub, State};
use crate::message::Destination;
use crate::store::MessageId;

/// How long after the start a reply that the last run owed waits for its channel to be registered again.
const CHANNEL_PATIENCE: Duration = Duration::from_secs(30);
const STORE_RETRY: Duration = Duration::from_secs(1);

/// How the rest of the host reaches an agent.
pub(crate) struct Port {
    pub name: Arc<str>,
    pub config: Arc<AgentConfig>,
    /// Rung once a message that wakes the agent is in the store.
    pub bell: Notify,
    /// Each sender is answered once the agent has no turn left to run.
    pub idle_waiters: mpsc::Sender<oneshot::Sender<()>>,
}

pub(crate) struct Agent {
    port: Arc<Port>,
    config: Arc<AgentConfig>,
    hub: Arc<Hub>,
    gate: Gate,
    journal: Journal,
    inbox: Inbox,
    toolset: Option<Arc<Toolset>>,
    memory: Memory,
    /// The turn that the last run left unfinished.
    cut_turn: Option<TurnState>,
    /// The newest message that the last run left in the inbox.
    left_over: MessageId,
}

/// What an agent carries from turn to turn beside its history.
#[derive(Default, Serialize, Deserialize)]
struct Memory {
    turns: u64,
    told: Told<Destination>,
    /// For each server, digests of the injections that its hook last gave.
    injected: BTreeMap<String, Vec<String>>,
}

impl Agent {
    /// Runs turns until the host stops.
    pub async fn run(mut self, mut idle_waiters: mpsc::Receiver<oneshot::Sender<()>>) {
        let (hub, port) = (self.hub.clone(), self.port.clone());
        let mut waiters = Vec::new();
        while !hub.is_stopping() {
            let refreshed = self.inbox.refresh(&*hub.store, &port.name).await;
            let mut alarm = self.inbox.next_due();
            if let Err(error) = refreshed {
                tracing::error!(agent = %port.name, "cannot read the inbox: {error}");
                alarm = Some(Instant::now() + STORE_RETRY);
            }
            let next = self.next_turn(&hub.lock());
            if let Some(next) = next {
                // Boxed, so that an idle agent does not hold the memory of a turn.
                Box::pin(self.take_turn(next)).await;
                continue;
            }
            let is_held = self.cut_turn.is_some() || self.inbox.due().next().is_some();
            if is_held {
                alarm = Some(hub.started + CHANNEL_PATIENCE);
            } else {
                waiters.drain(..).for_each(|waiter: oneshot::Sender<()>| _ = waiter.send(()));
            }
            tokio::select! {
                () = port.bell.notified() => {}
                () = hub.stopping() => {}
                Some(waiter) = idle_waiters.recv() => waiters.push(waiter),
                () = async { sleep_until(alarm.unwrap_or_else(Instant::now)).await }, if alarm.is_some() => {}
                _ = hub.until(|state| self.next_turn(state)), if is_held => {}
            }
        }
    }

    fn next_turn(&self, state: &State) -> Option<Next> {
        // The cut turn's history may end in a call, so nothing can go before it.
        if let Some(turn) = &self.cut_turn {
            return self.is_back(state, turn.routing.locus().channel()).then_some(Next::Resume);
        }
        let ready =
            |cause: &&Waiting| cause.id > self.left_over || self.is_back(state, cause.message.reply_to.as_ref());
        self.inbox.due().find(ready).map(|cause| Next::Open(Box::new(TurnState::opened_by(cause, self))))
    }

    /// Whether a reply that the last run owed need wait no longer for its channel.
    fn is_back(&self, state: &State, to: Option<&Destination>) -> bool {
        let refusal = to.and_then(|to| state.registry.permit(&to.channel, Use::Publish).err());
        !matches!(refusal, Some(Refusal::Offline(_) | Refusal::Removed(_)))
            || self.hub.started.elapsed() >= CHANNEL_PATIENCE
    }

    async fn take_turn(&mut self, next: Next) {
        match next {
            Next::Open(state) => Turn::new(self, *state).run().await,
            Next::Resume => {
                if let Some(state) = self.cut_turn.take() {
                    Turn::new(self, state).resume().await;
                }
            }
        }
    }
}

enum Next {
    Open(Box<TurnState>),
    Resume,
}
