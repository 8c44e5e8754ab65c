//! One turn: rounds of a response and its tool calls.

pub mod compaction;
pub mod ending;
mod hooks;
mod live;
mod opening;
mod presence;
pub mod recording;
pub mod response;
pub mod speech;

use std::collections::VecDeque;
use std::time::Duration;

use mcpl_proto::Phase;
use prose_routing::{LocusRule, Notice};
use serde::{Deserialize, Serialize};
use tokio::time::timeout_at;

use self::ending::Ended;
use self::presence::{Lifecycle, Typing};
use self::recording::Notes;
use self::response::Finished;
use crate::agent::Agent;
use crate::agent::gate::{EarlySpeech, Outgoing};
use crate::agent::tools::Toolset;
use crate::keys;
use crate::message::Destination;
use crate::model::{Entry, ModelError, Stop, Usage};
use crate::module::{TurnContext, Writing};
use crate::store::{MessageId, StoreError};
use crate::trace::Trace;

/// How long after the start a turn waits for servers to list their tools.
pub const SERVER_PATIENCE: Duration = Duration::from_secs(2);

pub struct Turn<'a> {
    pub agent: &'a mut Agent,
    pub state: TurnState,
    pub outgoing: Outgoing,
    /// The streams of the round's pieces that have yet to be posted, in order.
    pub live: VecDeque<EarlySpeech>,
    pub typing: Typing,
    /// Notices about speech that no request has carried yet.
    pub unread: Vec<Notice>,
}

/// All that a restart needs in order to finish a turn. It is stored with every commit that the turn makes.
#[derive(Serialize, Deserialize)]
pub struct TurnState {
    pub context: TurnContext,
    /// The rows of the inbox that the turn has taken, in order.
    pub wakes: Vec<MessageId>,
    pub routing: prose_routing::Turn<Destination>,
    /// The places that have been the turn's trigger or locus.
    pub own: Vec<Destination>,
    /// The stored calls that have no result yet, in order.
    pub open_calls: VecDeque<OpenCall>,
    /// Notices that wait for the round's results, which must follow their calls directly.
    pub notices: Vec<String>,
    /// Whether the round's pieces have been streamed, so that posting them after a restart would say them twice.
    pub has_live_speech: bool,
    /// Set once no further request is to be made.
    pub end: Option<End>,
    pub rounds: usize,
    pub rewinds: u32,
    /// How often the host has restarted since the last response.
    pub restarts: u32,
    pub usage: Usage,
    pub notes: Notes,
}

#[derive(Serialize, Deserialize)]
pub struct OpenCall {
    pub id: String,
    pub is_send: bool,
}

/// What ended a turn that ran its course.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum End {
    Reply,
    Tool,
    /// A refusal, or a limit on tokens or rounds.
    CutOff,
}

/// Why a turn ended before it had run its course.
#[derive(Debug, thiserror::Error)]
pub enum Cut {
    #[error("the turn was stopped")]
    Halted,
    #[error("its channel was not back after a restart")]
    Postponed,
    #[error("the host restarted too often during it")]
    Restarts,
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}

impl<'a> Turn<'a> {
    pub fn new(agent: &'a mut Agent, state: TurnState) -> Self {
        if !agent.port.is_ephemeral() {
            agent.port.signals.send_if_modified(|signals| std::mem::take(&mut signals.interrupt));
        }
        agent.port.signals.send_modify(|signals| (signals.turns, signals.barged_in) = (signals.turns + 1, false));
        agent.report(Some(state.context.turn_id.clone()), None);
        agent.gate.begin_turn(state.notes.timings);
        let outgoing = Outgoing::new(agent.gate.clone(), state.context.turn_id.clone());
        Self { agent, state, outgoing, live: VecDeque::new(), typing: Typing::default(), unread: Vec::new() }
    }

    pub async fn run(mut self) -> Ended {
        if let Some(end) = self.state.end {
            return self.finish(Ok(end)).await;
        }
        let (conversation_id, turn_id) = self.ids();
        self.agent.hub.trace(Trace::InferenceStarted { conversation_id, turn_id });
        self.follow_locus();
        let result = match self.prepare().await {
            Ok(()) => {
                let mut lifecycle = Lifecycle::start(&self);
                let result = self.rounds().await;
                let phase = match &result {
                    Ok(_) => Phase::Completed,
                    Err(Cut::Halted) => Phase::Aborted,
                    Err(_) => Phase::Failed,
                };
                lifecycle.ends_as(phase, self.state.usage);
                result
            }
            Err(error) => Err(error.into()),
        };
        self.finish(result).await
    }

    /// Stages the turn's state, so that the next commit records whatever is about to be done.
    pub fn stage(&mut self) {
        self.state.notes.timings = self.agent.gate.stopwatch.read();
        self.agent.journal.set(keys::TURN, &self.state);
        self.agent.stage_memory();
    }

    /// Stages the attempt at a post, unless the gate will refuse it as one too many.
    pub fn stage_post(&mut self) {
        if self.agent.gate.has_posts_left() {
            self.stage();
        }
    }

    pub async fn commit(&mut self) -> Result<(), StoreError> {
        self.stage();
        self.agent.journal.commit().await
    }

    pub fn flush_notices(&mut self) {
        let about_speech = self.route(|routing| routing.take_notices());
        let told: Vec<_> = self.state.notices.drain(..).chain(about_speech.iter().map(Notice::to_string)).collect();
        self.agent.journal.tell(&told);
        self.state.notes.notices.extend(told);
        self.unread.extend(about_speech);
    }

    pub fn ids(&self) -> (String, String) {
        (self.agent.port.name().to_owned(), self.state.context.turn_id.clone())
    }

    /// Fixes the turn's tools, and puts its messages in history between what the hooks give.
    async fn prepare(&mut self) -> Result<(), StoreError> {
        let (hub, port) = (self.agent.hub.clone(), self.agent.port.clone());
        let started = hub.until(|state| {
            state.servers.iter().all(|(id, server)| server.has_started || !port.may_use(id)).then_some(())
        });
        let _ = timeout_at(hub.started + SERVER_PATIENCE, started).await;
        self.await_live_channel().await;
        self.agent.refresh_toolset().await?;

        let (before, after) = self.run_hooks().await;
        before.into_iter().for_each(|entry| self.agent.journal.append(entry));
        self.read_opening();
        after.into_iter().for_each(|entry| self.agent.journal.append(entry));
        Ok(())
    }

    async fn rounds(&mut self) -> Result<End, Cut> {
        loop {
            let toolset = self.agent.toolset().await?;
            self.announce();
            self.follow_locus();
            let response = self.respond_within_budget().await?;
            self.unread.clear();
            if response.stop == Stop::Refused && self.state.rewinds < self.agent.port.config.max_rewinds {
                self.rewind_refusal().await?;
                continue;
            }
            self.round(response, &toolset).await?;
            self.summarise_ahead().await;
            if let Some(end) = self.state.end {
                return Ok(end);
            }
            self.commit().await?;
            self.agent.inbox.refresh(&self.agent.port, &self.agent.hub.clock, &mut self.agent.journal).await?;
            // What has come belongs to the next turn, and would be closed unanswered with this one.
            if self.agent.gate.is_interrupted() {
                return Err(Cut::Halted);
            }
            self.read_news();
        }
    }

    async fn round(&mut self, response: Finished, toolset: &Toolset) -> Result<(), StoreError> {
        let Finished { blocks, pieces, live, calls, stop } = response;
        self.state.has_live_speech = live.iter().any(EarlySpeech::has_streamed);
        self.live = live;
        if !blocks.is_empty() {
            self.agent.journal.append(Entry::Assistant(blocks));
        }
        let open = |call: &self::response::Call| OpenCall { id: call.id.clone(), is_send: toolset.is_send(&call.name) };
        self.state.open_calls = calls.iter().map(open).collect();
        self.state.notes.tools.extend(calls.iter().map(|call| call.name.clone()));
        (self.state.rounds, self.state.restarts) = (self.state.rounds + 1, 0);
        let (is_final, most) = (calls.is_empty() && stop != Stop::Paused, self.agent.port.config.limits.tool_rounds);
        if is_final {
            self.end(if stop == Stop::Complete { End::Reply } else { End::CutOff });
            self.state.notices.extend((stop == Stop::Refused).then(|| Notice::response_refused().into()));
        } else if self.state.rounds >= most {
            self.end(End::CutOff);
            self.state.notices.push(Notice::tool_round_limit(most).into());
        }

        let named =
            calls.iter().map(|call| prose_routing::Call { name: &call.name, is_send: toolset.is_send(&call.name) });
        let is_private = self.route(|routing| routing.begin_round(pieces, named, is_final));
        if is_private {
            self.withdraw_live();
        }
        if stop != Stop::Refused {
            self.show_writing(if is_private { Writing::Discarded } else { Writing::Finished });
        }
        self.speak().await;
        let stored = self.run_calls(calls, toolset).await;
        self.route(|routing| routing.end_round());
        self.speak().await;
        self.withdraw_live();
        self.flush_notices();
        stored
    }

    /// Makes this round the last.
    pub fn end(&mut self, end: End) {
        if self.state.end.replace(end).is_none() {
            let ((conversation_id, turn_id), usage) = (self.ids(), self.state.usage);
            self.agent.hub.trace(Trace::InferenceCompleted { conversation_id, turn_id, usage });
        }
    }

    /// Sets aside what the provider may have objected to, before the same turn asks again.
    async fn rewind_refusal(&mut self) -> Result<(), StoreError> {
        self.state.rewinds += 1;
        let is_timers = self.state.context.opened_by.origin().reason.is_timer() && self.state.own.len() <= 1;
        if is_timers && self.agent.port.config.locus_rule == LocusRule::Delivery {
            // What the timer was set for may be in the exchange that goes. A channel that the agent opened stays.
            self.route(|routing| routing.clear_locus());
        }
        self.stage();
        let posted = self.route(|routing| routing.if_rewound());
        self.agent.rewind(Some(posted)).await?;
        self.flush_notices();
        self.stage();
        Ok(())
    }
}
