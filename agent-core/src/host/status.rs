//! A running host as an operator sees it: its agents, servers, channels and drafts.

use channel_registry::ChannelRef;
use prose_routing::{Draft, DraftState};
use serde::Serialize;

use super::{Handle, HostError};
use crate::agent::Activity;
use crate::servers::{ChannelPage, ServerStatus};
use crate::types::{Audience, RunState};

/// How things stand.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Whether the operator has paused the host.
    pub is_paused: bool,
    /// The configured agents, then the derived ones.
    pub agents: Vec<AgentStatus>,
    /// Every configured server.
    pub servers: Vec<ServerStatus>,
}

/// How things stand with one agent.
#[derive(Clone, Debug, Serialize)]
pub struct AgentStatus {
    /// The agent's name.
    pub name: String,
    /// Its model's id.
    pub model: String,
    /// Where its plain speech goes.
    pub routing: prose_routing::Mode,
    /// Who may hear what the operator says to it.
    #[serde(rename = "operatorAudience")]
    pub operator_audience: Audience,
    /// What it is doing.
    #[serde(flatten)]
    pub activity: Activity,
}

/// Words that an agent has neither sent nor dismissed.
#[derive(Clone, Debug, Serialize)]
pub struct OpenDraft {
    /// The name of the agent that wrote them.
    pub agent: String,
    /// Who may hear them.
    pub audience: Audience,
    /// What the `drafts` tool calls them.
    pub id: String,
    /// The words.
    pub text: String,
    /// Why they were kept.
    pub reason: prose_routing::Reason,
    /// Whether they may have been posted.
    pub state: DraftState,
    /// Where they were aimed.
    pub destination: Option<ChannelRef>,
}

impl Handle {
    /// How things stand now.
    pub fn status(&self) -> Status {
        let dispatcher = &self.supervisor.dispatcher;
        let agents = dispatcher.agents().into_iter().map(|agent| AgentStatus {
            name: agent.name().to_owned(),
            model: agent.config().model.info().id,
            routing: agent.config().routing,
            operator_audience: agent.role.permissions.root().audiences.of_operator(),
            activity: agent.activity(),
        });
        let is_paused = matches!(self.supervisor.runtime().state(), RunState::Paused(_));
        Status { is_paused, agents: agents.collect(), servers: dispatcher.surroundings.servers.status() }
    }

    /// Up to `limit` channels that come after `after`, and whose server, id or label contains `filter` in any case.
    pub fn channels(&self, filter: &str, after: Option<&ChannelRef>, limit: usize) -> ChannelPage {
        self.supervisor.dispatcher.surroundings.servers.page(filter, after, limit)
    }

    /// Each agent's open drafts, newest first within each audience.
    pub async fn drafts(&self) -> Result<Vec<OpenDraft>, HostError> {
        let mut open = Vec::new();
        for agent in self.supervisor.dispatcher.agents() {
            for (audience, id, Draft { text, reason, state, destination, .. }) in agent.resources.memory.open_drafts() {
                let destination = destination.map(|to| to.channel);
                open.push(OpenDraft { agent: agent.name().into(), audience, id, text, reason, state, destination });
            }
        }
        Ok(open)
    }
}
