//! One turn: rounds of a response and its tool calls, from a wake to the receipt.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use mcpl_proto::Phase;
use prose_routing::{Ending, Locus, Notice, Piece, Round, Sent};
use serde::{Deserialize, Serialize};
use tokio::time::timeout_at;

use super::Agent;
use super::gate::Outgoing;
use super::inbox::{Progress, Waiting};
use super::presence::{Lifecycle, Typing};
use super::recovery::{MEMORY_KEY, TURN_KEY};
use super::response::Finished;
use super::tools::Toolset;
use crate::content::text_of;
use crate::message::{Destination, Topic};
use crate::model::{Entry, ErrorKind, ModelError, Stop, Usage};
use crate::module::{OpenedBy, TurnContext};
use crate::store::StoreError;
use crate::trace::Trace;

const MAX_ROUNDS: usize = 100;
/// How long after the start a turn waits for servers to list their tools.
const SERVER_PATIENCE: Duration = Duration::from_secs(2);

pub(super) struct Turn<'a> {
    pub agent: &'a mut Agent,
    pub state: TurnState,
    pub outgoing: Outgoing,
    pub typing: Typing,
}

/// All that a restart needs in order to finish a turn. It is stored with every commit that the turn makes.
#[derive(Serialize, Deserialize)]
pub(super) struct TurnState {
    pub context: TurnContext,
    pub topic: Topic,
    pub routing: prose_routing::Turn<Destination>,
    /// The places that have been the turn's trigger or locus.
    pub own: Vec<Destination>,
    /// The stored calls that have no result yet, in order.
    pub open_calls: VecDeque<OpenCall>,
    /// Where this round's calls may have posted.
    pub sends: Vec<Sent<Destination>>,
    /// Notices that wait for the round's results, which must follow their calls directly.
    pub notices: Vec<String>,
    /// Whether the last response is stored.
    pub is_over: bool,
    pub rounds: usize,
    pub usage: Usage,
}

#[derive(Serialize, Deserialize)]
pub(super) struct OpenCall {
    pub id: String,
    pub name: String,
}

/// Why a turn ended before its last response.
#[derive(Debug, thiserror::Error)]
pub(super) enum Cut {
    #[error("the host is stopping")]
    Stopping,
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}

/// What the ledger keeps of a turn.
#[derive(Serialize)]
struct Record<'a> {
    context: &'a TurnContext,
    ended_at: jiff::Timestamp,
    failure: Option<String>,
    usage: Usage,
    pieces: &'a [Piece<Destination>],
}

impl TurnState {
    pub fn opened_by(cause: &Waiting, agent: &Agent) -> Self {
        let (message, number) = (&cause.message, agent.memory.turns + 1);
        let messages = agent.inbox.causes(&cause.topic).map(|cause| cause.id).collect();
        let opened_by = OpenedBy { source: message.source.clone(), timestamp: message.received_at, messages };
        let locus = message.reply_to.clone().map_or(Locus::None, Locus::Channel);
        Self {
            // Random as well as counted, since a crash can undo the count after a server has seen the id.
            context: TurnContext { turn_id: format!("turn-{number}-{:08x}", fastrand::u32(..)), opened_by },
            topic: cause.topic.clone(),
            routing: prose_routing::Turn::new(number, agent.config.routing, locus),
            own: message.reply_to.iter().cloned().collect(),
            open_calls: VecDeque::new(),
            sends: Vec::new(),
            notices: Vec::new(),
            is_over: false,
            rounds: 0,
            usage: Usage::default(),
        }
    }
}

impl<'a> Turn<'a> {
    pub fn new(agent: &'a mut Agent, state: TurnState) -> Self {
        agent.memory.turns = state.routing.id();
        let outgoing = Outgoing::new(agent.gate.clone(), state.context.turn_id.clone());
        Self { agent, state, outgoing, typing: Typing::default() }
    }

    pub async fn run(mut self) {
        if self.state.is_over {
            return self.finish(Ok(())).await;
        }
        let (conversation_id, turn_id) = self.ids();
        self.agent.hub.trace(Trace::InferenceStarted { conversation_id, turn_id });
        self.show_typing();
        let result = match self.prepare().await {
            Ok(toolset) => {
                let mut lifecycle = Lifecycle::start(&self);
                let result = self.rounds(&toolset).await;
                let phase = match &result {
                    Ok(()) => Phase::Completed,
                    Err(Cut::Stopping) => Phase::Aborted,
                    Err(_) => Phase::Failed,
                };
                lifecycle.ends_as(phase, self.state.usage);
                result
            }
            Err(error) => Err(error.into()),
        };
        self.finish(result).await;
    }

    /// Stages the turn's state, so that the next commit records whatever is about to be done.
    pub fn stage(&mut self) {
        self.agent.journal.set(TURN_KEY, &self.state);
        self.agent.journal.set(MEMORY_KEY, &self.agent.memory);
    }

    pub async fn commit(&mut self) -> Result<(), StoreError> {
        self.stage();
        self.agent.journal.commit().await
    }

    pub fn flush_notices(&mut self) {
        self.agent.journal.tell(self.state.notices.drain(..));
        self.agent.journal.tell(self.state.routing.take_notices(&*self.agent.hub.lock()));
    }

    /// Fixes the turn's tools, and puts its messages in history between what the hooks give.
    async fn prepare(&mut self) -> Result<Arc<Toolset>, StoreError> {
        let (hub, config) = (self.agent.hub.clone(), self.agent.config.clone());
        let started = hub.until(|state| {
            state.servers.iter().all(|(id, server)| server.has_started || !config.may_use(id)).then_some(())
        });
        let _ = timeout_at(hub.started + SERVER_PATIENCE, started).await;
        let toolset = self.agent.open_toolset().await?;

        let (before, after) = self.run_hooks().await;
        let Agent { inbox, journal, .. } = self.agent;
        before.iter().for_each(|entry| journal.append(entry));
        let causes = inbox.causes(&self.state.topic).filter(|_| self.state.rounds == 0);
        let retried = causes.filter(|cause| cause.progress != Progress::Unread).last().map(|cause| &cause.message);
        journal.tell(retried.map(|message| Notice::turn_retried(message.author_name(), &text_of(&message.content))));
        self.read_messages();
        after.iter().for_each(|entry| self.agent.journal.append(entry));
        Ok(toolset)
    }

    async fn rounds(&mut self, toolset: &Toolset) -> Result<(), Cut> {
        loop {
            let Agent { memory, journal, hub, .. } = self.agent;
            journal.tell(memory.told.announce(&self.state.routing, &*hub.lock()));
            let response = self.respond().await?;
            self.round(response, toolset).await?;
            if self.state.is_over {
                return Ok(());
            }
            self.commit().await?;
            self.agent.inbox.refresh(&*self.agent.hub.store, &self.agent.config.name).await?;
            self.read_messages();
            self.mention_other_conversations();
        }
    }

    async fn round(&mut self, response: Finished, toolset: &Toolset) -> Result<(), StoreError> {
        let Finished { blocks, pieces, calls, stop } = response;
        if !blocks.is_empty() {
            self.agent.journal.append(&Entry::Assistant(blocks));
        }
        self.state.open_calls =
            calls.iter().map(|call| OpenCall { id: call.id.clone(), name: call.name.clone() }).collect();
        self.state.rounds += 1;
        let is_final = calls.is_empty() && stop != Stop::Paused;
        self.state.is_over = is_final || self.state.rounds >= MAX_ROUNDS;
        if self.state.is_over {
            let ((conversation_id, turn_id), usage) = (self.ids(), self.state.usage);
            self.agent.hub.trace(Trace::InferenceCompleted { conversation_id, turn_id, usage });
            self.state.notices.extend((!is_final).then(|| Notice::tool_round_limit(MAX_ROUNDS).into()));
        }

        // Beside a send, speech waits to see whether the send has already said it.
        self.state.routing.defer(pieces);
        if !calls.iter().any(|call| toolset.is_send(&call.name)) {
            self.route(is_final).await;
        }
        let stored = self.run_calls(calls, toolset).await;
        self.route(is_final).await;
        self.flush_notices();
        stored
    }

    async fn route(&mut self, is_final: bool) {
        let sends = std::mem::take(&mut self.state.sends);
        self.state.routing.route([""; 0], Round { is_final, sends });
        self.speak().await;
    }

    /// New messages on the turn's topic join it, unless its speech has moved to another channel.
    fn read_messages(&mut self) {
        let TurnState { topic, routing, context, .. } = &mut self.state;
        let home = match &*topic {
            Topic::Channel(home) => Some(home),
            Topic::Elsewhere(_) => None,
        };
        let joins = (routing.locus().channel() == home).then_some(&*topic);
        let Agent { inbox, journal, config, .. } = self.agent;
        inbox.read(joins, journal, |Waiting { id, message, .. }, journal| {
            journal.append(&Entry::User(message.render(&config.timezone)));
            if message.wakes {
                routing.lift_holds();
                if let Err(at) = context.opened_by.messages.binary_search(id) {
                    context.opened_by.messages.insert(at, *id);
                }
            }
        });
    }

    /// Says who is waiting elsewhere, but not what they said, and nothing of a private message.
    fn mention_other_conversations(&mut self) {
        let Agent { inbox, journal, hub, .. } = self.agent;
        let state = hub.lock();
        for Waiting { message, .. } in inbox.due().filter(|waiting| waiting.topic != self.state.topic) {
            if let Some(from) = &message.reply_to
                && message.is_addressed()
                && !message.tags.contains("chat:private")
            {
                journal.tell(self.state.routing.addressed_from(message.author_name(), from, &*state));
            }
        }
    }

    async fn finish(mut self, result: Result<(), Cut>) {
        self.flush_notices();
        let (agent, turn_id) = self.ids();
        // The next run goes on from the stored rounds.
        let is_kept = matches!(result, Err(Cut::Stopping)) && self.state.rounds > 0;
        let ending = match &result {
            Ok(()) => {
                self.agent.inbox.close(&self.state.topic, &mut self.agent.journal);
                Ending::Completed
            }
            Err(Cut::Stopping) => Ending::Interrupted,
            Err(cut) => {
                self.put_off(cut);
                self.agent.hub.trace(Trace::InferenceFailed {
                    conversation_id: agent.clone(),
                    turn_id,
                    reason: cut.to_string(),
                });
                Ending::Failed(cut.to_string())
            }
        };
        self.stage();
        let Self { agent: Agent { journal, hub, .. }, state, outgoing, typing } = self;
        drop((outgoing, typing));
        let mut closing = Vec::new();
        if !is_kept {
            let finished = state.routing.finish(ending, &*hub.lock());
            closing = finished.notices.into_iter().map(String::from).collect();
            journal.tell(&closing);
            let (context, usage, pieces) = (&state.context, state.usage, &finished.ledger);
            let failure = result.err().map(|cut| cut.to_string());
            journal.record(&Record { context, ended_at: jiff::Timestamp::now(), failure, usage, pieces });
            journal.unset(TURN_KEY);
        }
        if let Err(error) = journal.commit().await {
            tracing::error!(%agent, notices = ?closing, "cannot store the end of a turn: {error}");
        }
    }

    fn put_off(&mut self, cut: &Cut) {
        let may_pass = !matches!(cut, Cut::Model(ModelError { kind: ErrorKind::Permanent, .. }));
        let next = match self.agent.inbox.put_off(&self.state.context.opened_by.messages, may_pass) {
            Some(wait) => format!("It will be tried again in {} min.", wait.as_secs() / 60),
            None => "It will be tried again at the next message there, or after a restart.".to_owned(),
        };
        let why = prose_routing::one_line(cut.to_string().trim_end_matches('.')).into_owned();
        tracing::error!(agent = %self.agent.config.name, "a turn failed: {why}. {next}");
    }

    fn ids(&self) -> (String, String) {
        (self.agent.config.name.clone(), self.state.context.turn_id.clone())
    }
}
