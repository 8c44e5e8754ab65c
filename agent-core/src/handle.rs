//! What a program or a module can ask of a running host.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcpl_proto::{Author, Policy};
use mcpl_transport::Control;
use prose_routing::Notice;
use tokio::sync::broadcast;

use crate::agent::Agent;
use crate::cause::{Cause, Reason, Source};
use crate::config::AgentConfig;
use crate::hub::{Hub, RunState};
use crate::json::decode;
use crate::message::Message;
use crate::model::Part;
use crate::port::{Port, Role};
use crate::runs::{RunError, Task};
use crate::store::{MemoryStore, MessageId, StoreError};
use crate::trace::Trace;

/// Reaches a running host. Where a method takes an agent's name, `None` is the primary agent.
#[derive(Clone)]
pub struct Handle {
    pub(crate) hub: Arc<Hub>,
    pub(crate) controls: Arc<HashMap<Arc<str>, Control>>,
}

/// A message from a module to an agent.
#[derive(Clone, Debug)]
pub struct Post {
    /// The sender's name.
    pub module: String,
    /// Who the agent is told wrote it.
    pub author: String,
    /// The words.
    pub text: String,
    /// `None` is the primary agent.
    pub agent: Option<String>,
    /// If not, the agent reads it during its next turn.
    pub wakes: bool,
}

/// Why a running host did not do as asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HostError {
    /// No agent has this name.
    #[error("there is no agent named {0:?}")]
    NoSuchAgent(String),
    /// An agent has this name already.
    #[error("there is already an agent named {0:?}")]
    NameTaken(String),
    /// The store failed.
    #[error("the store failed: {0}")]
    Store(#[from] StoreError),
}

impl Handle {
    /// Gives an agent a message, which is durable once this returns.
    pub async fn post(&self, Post { module, author, text, agent, wakes }: Post) -> Result<MessageId, HostError> {
        let mut message = Message::new(self.cause(Reason::Message, &module), vec![Part::Text(text)]);
        message.author = Some(Author { id: String::new(), name: author });
        message.wakes_at = message.wakes_at.filter(|_| wakes);
        self.deliver(agent.as_deref(), &message).await
    }

    /// A stored message, unless a rewind has set it aside.
    pub async fn message(&self, agent: Option<&str>, id: MessageId) -> Result<Option<Message>, HostError> {
        let body = self.find(agent)?.store.message(id).await?;
        Ok(body.map(|body| decode("message", &body)).transpose()?)
    }

    /// Wakes an agent with no message. `module` is who asks, and may show the reply.
    pub async fn nudge(&self, module: &str, agent: Option<&str>) -> Result<(), HostError> {
        let message = Message::new(self.cause(Reason::Nudge, module), vec![Part::Text(Notice::nudge().into())]);
        self.deliver(agent, &message).await.map(drop)
    }

    /// Once no turn is running, hides the agent's latest exchange and runs its latest turn again.
    pub async fn unstick(&self, module: &str, agent: Option<&str>) -> Result<(), HostError> {
        self.deliver(agent, &Message::new(self.cause(Reason::Unstick, module), Vec::new())).await.map(drop)
    }

    /// Ends the running turn of an agent, or with `None` of every agent. Gives how many were running.
    pub fn interrupt(&self, agent: Option<&str>) -> Result<usize, HostError> {
        let ports = if agent.is_some() { vec![self.find(agent)?] } else { self.ports() };
        let running = ports.iter().filter(|port| port.activity.borrow().turn.is_some());
        Ok(running.inspect(|port| port.signals.send_modify(|signals| signals.interrupt = true)).count())
    }

    /// While the host is paused, running turns finish and no other starts. Messages are still stored.
    pub fn set_paused(&self, is_paused: bool) {
        self.hub.run_state.send_modify(|state| match state {
            RunState::Stopping => {}
            _ => *state = if is_paused { RunState::Paused } else { RunState::Running },
        });
        self.hub.store_pause(is_paused);
    }

    /// Waits until each agent has run every turn that is due. Timers and later retries are not waited for.
    pub async fn idle(&self) {
        for port in self.ports() {
            port.idle().await;
        }
    }

    /// Traces from now on. A slow reader slows nothing, and is told how many it missed.
    pub fn traces(&self) -> broadcast::Receiver<Trace> {
        self.hub.traces.subscribe()
    }

    /// Changes what a server is granted, while it stays connected. Returns `false` if there is no such server.
    #[must_use]
    pub fn set_policy(&self, server: &str, policy: Policy) -> bool {
        self.controls.get(server).map(|control| control.set_policy(policy)).is_some()
    }

    /// Starts an agent with its parent's history so far, and its configuration as `adjust` changes it. It can call no
    /// tool and use no server that its parent cannot. It lives in memory, until [`end`](Self::end) or the host's stop.
    pub async fn derive(
        &self,
        parent: Option<&str>,
        name: &str,
        adjust: impl FnOnce(&mut AgentConfig),
    ) -> Result<(), HostError> {
        let port = self.find(parent)?.derive(Role::Resident, Arc::new(MemoryStore::default()), name.into(), |config| {
            adjust(config);
            config.name = name.into();
        });
        let agent = Agent::load(self.hub.clone(), port.clone()).await?;
        let mut state = self.hub.lock();
        if state.ports().any(|other| other.name() == name) {
            return Err(HostError::NameTaken(name.into()));
        }
        state.agents.push(port);
        self.hub.spawn(agent.run());
        Ok(())
    }

    /// Ends a derived agent once its running turn has. Nothing of it is kept.
    pub async fn end(&self, name: &str) -> Result<(), HostError> {
        let is_it = |port: &mut Arc<Port>| port.name() == name && port.parent.is_some();
        let port = self.hub.lock().agents.extract_if(.., is_it).next();
        port.ok_or_else(|| HostError::NoSuchAgent(name.into()))?.retire().await;
        Ok(())
    }

    /// Runs a derived agent for one turn on a task, and gives its speech that had no channel.
    /// [`RUN_TIMEOUT`](crate::RUN_TIMEOUT) is the usual `timeout`.
    pub async fn run_ephemeral(
        &self,
        parent: Option<&str>,
        task: &str,
        timeout: Duration,
        adjust: impl FnOnce(&mut AgentConfig),
    ) -> Result<String, RunError> {
        let parent = self.find(parent).map_err(|_| RunError::NoSuchAgent(parent.unwrap_or_default().into()))?;
        self.hub.run_ephemeral(&parent, Role::Ephemeral, adjust, Task::new("caller", task.into()), timeout).await
    }

    /// Gives a configured agent's name to a new incarnation, once its running turn has ended. The newcomer takes over
    /// the unanswered messages, and has none of the history, drafts, notices or timers. Conversation forks go on
    /// under its configuration.
    pub async fn replace(&self, config: AgentConfig) -> Result<(), HostError> {
        let (hub, name) = (self.hub.clone(), config.name.clone());
        let (done, replaced) = tokio::sync::oneshot::channel();
        // A task of its own, so that a caller who stops waiting cannot leave the name with no agent.
        self.hub.spawn(async move {
            let _ = done.send(crate::incarnation::replace(hub, config).await);
        });
        replaced.await.unwrap_or(Err(HostError::NoSuchAgent(name)))
    }

    fn cause(&self, reason: Reason, module: &str) -> Cause {
        Cause::new(reason, Source::Module { name: module.into() }, self.hub.clock.now())
    }

    async fn deliver(&self, agent: Option<&str>, message: &Message) -> Result<MessageId, HostError> {
        Ok(self.hub.deliver(&*self.find(agent)?, message).await?)
    }

    fn find(&self, agent: Option<&str>) -> Result<Arc<Port>, HostError> {
        let port = self.hub.lock().ports().find(|port| agent.is_none_or(|name| port.name() == name)).cloned();
        port.ok_or_else(|| HostError::NoSuchAgent(agent.unwrap_or_default().into()))
    }

    pub(crate) fn ports(&self) -> Vec<Arc<Port>> {
        self.hub.lock().ports().cloned().collect()
    }
}
