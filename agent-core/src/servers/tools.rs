//! What servers offer a model. It is stored, so that a server that is slow to start is not missed meanwhile.

use std::sync::Arc;
use std::time::Duration;

use mcpl_proto::Capability;
use tokio::time::timeout;

use super::{Servers, State};
use crate::spec::{Permissions, ServerConfig};
use crate::store::format::{self, Format, HOST, Listing};

const MAX_INSTRUCTIONS_BYTES: usize = 8 << 10;
/// How long a call waits for its server to start.
const START_PATIENCE: Duration = Duration::from_secs(60);

/// One server, and what it last listed.
pub(crate) struct Offer {
    pub config: Arc<ServerConfig>,
    pub listing: Arc<Listing>,
}

impl Servers {
    /// Changes whenever the tools on offer do.
    pub fn tools_version(&self) -> u64 {
        self.state.lock().tools_version
    }

    /// Each server that the agent may use, unless the host has given up on it.
    pub fn offers(&self, agent: &Permissions) -> Vec<Offer> {
        let state = self.state.lock();
        let usable = state.servers.iter().filter(|(id, server)| agent.may_use(id) && !server.has_given_up);
        let unknown = || Arc::new(Listing { has_channels: true, ..Listing::default() });
        usable
            .map(|(_, server)| Offer {
                config: server.config.clone(),
                listing: server.listing.clone().unwrap_or_else(unknown),
            })
            .collect()
    }

    /// The agent's servers that are starting, and whose tools the host has never seen.
    pub fn starting(&self, agent: &Permissions) -> Vec<Arc<str>> {
        let state = self.state.lock();
        let unseen = state.servers.iter().filter(|(_, server)| !server.has_started && server.listing.is_none());
        unseen.map(|(id, _)| id.clone()).filter(|id| agent.may_use(id)).collect()
    }

    pub async fn await_start(&self, server: &str) {
        let _ = timeout(START_PATIENCE, self.started(|id| id == server)).await;
    }

    pub(super) fn set_listing(&self, id: &Arc<str>, tools: Vec<mcpl_proto::Tool>, instructions: Option<&str>) {
        let instructions = instructions.map(str::trim).filter(|text| !text.is_empty());
        let instructions = instructions.map(|text| text[..text.floor_char_boundary(MAX_INSTRUCTIONS_BYTES)].to_owned());
        self.update(|state| {
            let listing = Listing { tools, instructions, has_channels: state.has_channels(id) };
            self.replace_listing(state, id, listing);
            state.servers.get_mut(id).into_iter().for_each(|server| server.has_started = true);
        });
    }

    /// Call it after a grant, which may be the first to allow channels.
    pub(super) fn note_channels(&self, state: &mut State, id: &Arc<str>) {
        let listing = state.servers.get(id).and_then(|server| server.listing.clone());
        if let Some(listing) = listing.filter(|listing| !listing.has_channels && state.has_channels(id)) {
            self.replace_listing(state, id, Listing { has_channels: true, ..Listing::clone(&listing) });
        }
    }

    fn replace_listing(&self, state: &mut State, id: &Arc<str>, listing: Listing) {
        let Some(server) = state.servers.get_mut(id) else { return };
        if server.listing.as_ref().is_none_or(|earlier| earlier.to_body() != listing.to_body()) {
            self.writer.queue(vec![format::put(&HOST.into(), id, Some(&listing))]);
            server.listing = Some(listing.into());
            state.tools_version += 1;
        }
    }
}

impl State {
    pub(super) fn tools_of(&self, server: &str) -> &[mcpl_proto::Tool] {
        self.servers.get(server).and_then(|server| server.listing.as_deref()).map_or(&[], |listing| &listing.tools)
    }

    fn has_channels(&self, server: &str) -> bool {
        [Capability::ChannelsRegister, Capability::ChannelsPublish].into_iter().any(|path| self.allows(server, path))
    }
}
