//! What agents and server connections share.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use channel_registry::{ChannelRef, Generation, Registry};
use mcpl_proto::{Grant, Tool};
use mcpl_transport::Peer;
use parking_lot::{Mutex, MutexGuard};
use prose_routing::Channels;
use speculative_publish::StreamIds;
use tokio::sync::{Notify, broadcast, watch};
use tokio::time::Instant;

use crate::config::{AgentConfig, ToolFilter};
use crate::message::Destination;
use crate::module::Modules;
use crate::retry::Holds;
use crate::server::ToolState;
use crate::store::{Store, encode};
use crate::trace::Trace;

/// The owner of stored state that is no agent's. No agent has this name.
pub(crate) const HOST_OWNER: &str = "";

pub(crate) struct Hub {
    state: Mutex<State>,
    changed: Notify,
    /// Held while decisions are being stored, so that nobody acts on one that is only half saved.
    pub saving: tokio::sync::Mutex<()>,
    pub store: Arc<dyn Store>,
    pub modules: Modules,
    pub holds: Holds,
    pub traces: broadcast::Sender<Trace>,
    pub stop: watch::Sender<bool>,
    pub started: Instant,
}

/// Under one lock, so that a check and the send that it allows see the same world.
#[derive(Default)]
pub(crate) struct State {
    pub registry: Registry,
    pub servers: BTreeMap<Arc<str>, Server>,
    /// Channels whose decision differs from the stored one.
    pub unsaved: BTreeSet<ChannelRef>,
    /// Rises whenever a server's tools change.
    pub tools_version: u64,
}

pub(crate) struct Server {
    pub tool_prefix: String,
    pub tool_filter: ToolFilter,
    /// Outlasts a disconnect, so that a flapping server does not break the prompt cache.
    pub tools: Arc<[Tool]>,
    pub tool_state: ToolState,
    /// Whether its first connection has listed its tools or failed.
    pub has_started: bool,
    pub link: Option<Link>,
}

/// A live connection.
pub(crate) struct Link {
    pub peer: Peer,
    pub generation: Generation,
    pub grant: Grant,
    pub timeout: Duration,
    pub stream_ids: StreamIds,
    /// After a hook times out, turns leave this server's hooks alone until then.
    pub hooks_rest_until: Option<Instant>,
}

impl Hub {
    pub fn new(state: State, store: Arc<dyn Store>, modules: Modules) -> Self {
        Self {
            state: Mutex::new(state),
            changed: Notify::new(),
            saving: tokio::sync::Mutex::new(()),
            store,
            modules,
            holds: Holds::default(),
            traces: broadcast::Sender::new(1024),
            stop: watch::Sender::new(false),
            started: Instant::now(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Changes the state, and has every [`Hub::until`] look again.
    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_waiters();
        result
    }

    pub async fn until<T>(&self, mut found: impl FnMut(&mut State) -> Option<T>) -> T {
        loop {
            let changed = self.changed.notified();
            if let Some(found) = found(&mut self.lock()) {
                return found;
            }
            changed.await;
        }
    }

    pub fn is_stopping(&self) -> bool {
        *self.stop.borrow()
    }

    pub async fn stopping(&self) {
        let _ = self.stop.subscribe().wait_for(|&stopping| stopping).await;
    }

    pub fn trace(&self, trace: Trace) {
        tracing::debug!(trace = ?encode(&trace));
        let _ = self.traces.send(trace);
    }
}

impl State {
    pub fn link(&self, server: &str) -> Option<&Link> {
        self.servers.get(server)?.link.as_ref()
    }

    pub fn link_mut(&mut self, server: &str) -> Option<&mut Link> {
        self.servers.get_mut(server)?.link.as_mut()
    }

    /// The connected servers that an agent may use.
    pub fn links<'a>(&'a self, agent: &'a AgentConfig) -> impl Iterator<Item = (&'a Arc<str>, &'a Link)> {
        self.servers
            .iter()
            .filter(|(id, _)| agent.may_use(id))
            .filter_map(|(id, server)| Some((id, server.link.as_ref()?)))
    }

    /// A name that the channel tools take, with the label if that says more.
    pub fn describe(&self, id: &ChannelRef) -> String {
        let name = self.registry.name_of(id).unwrap_or_else(|| id.to_string());
        match self.registry.get(id).map(|channel| &channel.descriptor().label) {
            Some(label) if *label != name => format!("{label:.100} ({name})"),
            _ => name,
        }
    }
}

impl Channels<Destination> for State {
    fn name(&self, destination: &Destination) -> String {
        let channel = self.describe(&destination.channel);
        match &destination.thread {
            Some(thread) => format!("thread {thread:.100} of {channel}"),
            None => channel,
        }
    }

    fn declared_inbound_by(&self, Destination { channel, .. }: &Destination) -> Option<String> {
        self.registry.get(channel)?.is_inbound_only().then(|| channel.server.to_string())
    }
}
