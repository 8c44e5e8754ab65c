//! A running host as an operator sees it: its agents, servers, channels and drafts.

use std::sync::Arc;

use channel_registry::{ChannelRef, Desired};
use mcpl_proto::Direction;
use prose_routing::{Draft, DraftState};
use serde::Serialize;

use crate::handle::{Handle, HostError};
use crate::hub::RunState;
use crate::json::decode;
use crate::keys;
use crate::message::Destination;
use crate::port::{Activity, Port};

/// How things stand.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// Whether the operator has paused the host.
    pub is_paused: bool,
    /// The configured and derived agents, then the conversation forks.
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
    /// What it is doing.
    #[serde(flatten)]
    pub activity: Activity,
}

/// How things stand with one server.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ServerStatus {
    /// The server's id.
    pub id: String,
    /// Whether it has a connection now.
    pub is_connected: bool,
    /// How many tools it offers.
    pub tools: usize,
    /// The paths of the capabilities that it holds.
    pub granted: Vec<&'static str>,
}

/// Some of the registered channels, ordered by server and id.
#[derive(Clone, Debug, Serialize)]
pub struct ChannelPage {
    /// Ordered by server and id.
    pub channels: Vec<ChannelStatus>,
    /// How many match, on all pages.
    pub total: usize,
    /// What the next page comes after, if there is one.
    pub next: Option<ChannelRef>,
}

/// One registered channel.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChannelStatus {
    /// The server and channel.
    #[serde(flatten)]
    pub id: ChannelRef,
    /// At most its first 200 characters.
    pub label: String,
    /// `None` if the server declared none.
    pub direction: Option<Direction>,
    /// Whether the host wants it open.
    pub desired: Desired,
    /// Whether the server has confirmed it open.
    pub is_open: bool,
}

/// Words that an agent has neither sent nor dismissed.
#[derive(Clone, Debug, Serialize)]
pub struct OpenDraft {
    /// The name of the agent that wrote them.
    pub agent: String,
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
        let agent = |port: Arc<Port>| {
            let (config, activity) = (&port.config, port.activity.borrow().clone());
            AgentStatus { name: config.name.clone(), model: config.model.info().id, routing: config.routing, activity }
        };
        let agents = self.ports().into_iter().map(agent).collect();
        let state = self.hub.lock();
        let servers = state.servers.iter().map(|(id, server)| ServerStatus {
            id: id.to_string(),
            is_connected: server.link.is_some(),
            tools: server.tools.len(),
            granted: server.link.iter().flat_map(|link| link.grant.capabilities()).map(|path| path.path()).collect(),
        });
        Status { is_paused: *self.hub.run_state.borrow() == RunState::Paused, agents, servers: servers.collect() }
    }

    /// Up to `limit` channels that come after `after`, and whose server, id or label contains `filter` in any case.
    pub fn channels(&self, filter: &str, after: Option<&ChannelRef>, limit: usize) -> ChannelPage {
        let (filter, state, mut total) = (filter.to_lowercase(), self.hub.lock(), 0);
        let (found, later) = state.registry.first(limit, |channel| {
            let matches = channel.mentions(&filter);
            total += usize::from(matches);
            matches && Some(channel.id()) > after
        });
        let next = found.last().filter(|_| later > limit).map(|channel| channel.id().clone());
        let channels = found.into_iter().map(|channel| ChannelStatus {
            id: channel.id().clone(),
            label: format!("{:.200}", channel.descriptor().label),
            direction: channel.descriptor().direction,
            desired: channel.desired(),
            is_open: channel.is_open(),
        });
        ChannelPage { channels: channels.collect(), total, next }
    }

    /// Each agent's open drafts, newest first. Those of a running turn may be missing until it ends.
    pub async fn drafts(&self) -> Result<Vec<OpenDraft>, HostError> {
        let mut open = Vec::new();
        for port in self.ports().into_iter().filter(|port| port.activity.borrow().open_drafts > 0) {
            let mut rows = port.store.state(&port.key).await?;
            rows.sort_unstable_by(|a, b| b.0.cmp(&a.0));
            for (id, body) in rows.iter().filter_map(|(key, body)| Some((key.strip_prefix(keys::DRAFT)?, body))) {
                let Draft::<Destination> { text, reason, state, destination, .. } = decode("draft", body)?;
                if matches!(state, DraftState::Held | DraftState::Unconfirmed) {
                    let destination = destination.map(|to| to.channel);
                    open.push(OpenDraft { agent: port.name().into(), id: id.into(), text, reason, state, destination });
                }
            }
        }
        Ok(open)
    }
}
