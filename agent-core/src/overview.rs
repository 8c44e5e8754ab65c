//! The channels and drafts of a running host, as an operator sees them.

use channel_registry::{Channel, ChannelRef, Desired};
use mcpl_proto::Direction;
use prose_routing::{Draft, DraftState};
use serde::Serialize;

use crate::agent::DRAFT_KEY;
use crate::handle::{Handle, HostError};
use crate::message::Destination;
use crate::store::decode;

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
    /// Up to `limit` channels that come after `after`, and whose server, id or label contains `filter` in any case.
    pub fn channels(&self, filter: &str, after: Option<&ChannelRef>, limit: usize) -> ChannelPage {
        let filter = filter.to_lowercase();
        let matches = |channel: &&Channel| {
            let names = [&*channel.id().server, &*channel.id().channel, &channel.descriptor().label];
            filter.is_empty() || names.iter().any(|name| name.to_lowercase().contains(&filter))
        };
        let state = self.hub.lock();
        let mut found: Vec<_> = state.registry.iter().filter(matches).collect();
        let total = found.len();
        found.retain(|channel| Some(channel.id()) > after);
        let has_more = found.len() > limit;
        // Agents wait for this lock, so only the page is sorted.
        if has_more {
            found.select_nth_unstable_by_key(limit, |&channel| channel.id());
            found.truncate(limit);
        }
        found.sort_unstable_by_key(|&channel| channel.id());
        let next = found.last().filter(|_| has_more).map(|channel| channel.id().clone());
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
            for (id, body) in rows.iter().filter_map(|(key, body)| Some((key.strip_prefix(DRAFT_KEY)?, body))) {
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
