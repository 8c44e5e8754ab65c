//! What agents and server connections share.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use channel_registry::{ChannelRef, Generation, Registry};
use mcpl_proto::{Grant, Tool};
use mcpl_transport::Peer;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{Notify, broadcast, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::agent::{Agent, STORE_RETRY, Streams};
use crate::clock::Clock;
use crate::config::ToolFilter;
use crate::json::encode;
use crate::keys;
use crate::message::Message;
use crate::module::Modules;
use crate::port::Port;
use crate::retry::Holds;
use crate::server::ToolState;
use crate::store::{MessageId, Store, StoreError};
use crate::trace::Trace;
use crate::tune_out::TuneOut;
use crate::wake::Spending;

pub(crate) struct Hub {
    state: Mutex<State>,
    changed: Notify,
    /// Held while decisions are being stored, so that nobody acts on one that is only half saved.
    pub saving: tokio::sync::Mutex<()>,
    pub store: Arc<dyn Store>,
    pub modules: Modules,
    pub holds: Holds,
    pub spending: Spending,
    pub traces: broadcast::Sender<Trace>,
    pub run_state: watch::Sender<RunState>,
    pub clock: Clock,
    pub started: Instant,
    pub replacing: tokio::sync::Mutex<()>,
    /// Every agent, run and tune-out. `None` once the host is stopping.
    tasks: Mutex<Option<JoinSet<()>>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RunState {
    Running,
    Paused,
    Stopping,
}

/// Under one lock, so that a check and the send that it allows see the same world.
#[derive(Default)]
pub(crate) struct State {
    pub registry: Registry,
    pub servers: BTreeMap<Arc<str>, Server>,
    /// The configured agents, in order, then the derived ones.
    pub agents: Vec<Arc<Port>>,
    pub forks: BTreeMap<ChannelRef, Arc<Port>>,
    pub tune_outs: HashMap<ChannelRef, TuneOut>,
    /// Channels whose tune-out holds no more, but whose end is not stored yet.
    pub ending_tune_outs: BTreeSet<ChannelRef>,
    /// Channels whose decision differs from the stored one.
    pub unsaved: BTreeSet<ChannelRef>,
    /// Rises whenever a server's tools change.
    pub tools_version: u64,
}

pub(crate) struct Server {
    /// The position of the agent that gets its messages.
    pub owner: usize,
    pub tool_prefix: String,
    pub tool_filter: ToolFilter,
    pub secrets: Arc<[String]>,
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
    pub streams: Streams,
    /// After a hook times out, turns leave this server's hooks alone until then.
    pub hooks_rest_until: Option<Instant>,
}

impl Hub {
    pub fn store_pause(&self, is_paused: bool) {
        let since = is_paused.then(|| self.clock.now());
        drop(self.store.commit(vec![crate::store::Write::set(&keys::HOST.into(), keys::PAUSED, since.as_ref())]));
    }

    pub fn new(state: State, store: Arc<dyn Store>, modules: Modules, clock: Clock) -> Self {
        Self {
            state: Mutex::new(state),
            changed: Notify::new(),
            saving: tokio::sync::Mutex::new(()),
            store,
            modules,
            holds: Holds::default(),
            spending: Spending::default(),
            traces: broadcast::Sender::new(1024),
            run_state: watch::Sender::new(RunState::Running),
            clock,
            replacing: tokio::sync::Mutex::new(()),
            tasks: Mutex::new(Some(JoinSet::new())),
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
        *self.run_state.borrow() == RunState::Stopping
    }

    pub async fn stopping(&self) {
        let _ = self.run_state.subscribe().wait_for(|&state| state == RunState::Stopping).await;
    }

    /// Runs a task that a stop waits for. Once the host is stopping, it is dropped.
    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        if let Some(tasks) = &mut *self.tasks.lock() {
            while tasks.try_join_next().is_some() {}
            tasks.spawn(task);
        }
    }

    pub fn take_tasks(&self) -> JoinSet<()> {
        self.tasks.lock().take().unwrap_or_default()
    }

    /// Runs an agent as soon as the store can load it.
    pub fn start_agent(self: &Arc<Self>, port: Arc<Port>) {
        /// Frees whoever waits for an agent that the host's stop keeps from ever loading.
        struct Starting(Arc<Port>);
        impl Drop for Starting {
            fn drop(&mut self) {
                self.0.mark_ended();
            }
        }
        let (hub, starting) = (self.clone(), Starting(port.clone()));
        self.spawn(async move {
            let _starting = starting;
            while !hub.is_stopping() {
                match Agent::load(hub.clone(), port.clone()).await {
                    Ok(agent) => return agent.run().await,
                    Err(error) => tracing::error!(agent = ?port.name(), "cannot load an agent: {error}"),
                }
                tokio::time::sleep(STORE_RETRY).await;
            }
        });
    }

    /// Puts a message in an agent's inbox.
    pub async fn deliver(&self, port: &Port, message: &Message) -> Result<MessageId, StoreError> {
        let message = &mut message.clone();
        port.decide_operators_wake(message);
        let stored = {
            // As for a server's messages, the lock keeps a fork from ending in between.
            let _state = self.lock();
            let stored = port.store.commit(vec![port.admit(message, None)]);
            port.ring();
            stored
        };
        stored.await?.pop().flatten().ok_or_else(|| StoreError("the store gave a message no id".into()))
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

    /// The agent that gets a server's messages.
    pub fn owner_of(&self, server: &str) -> Option<&Arc<Port>> {
        self.agents.get(self.servers.get(server)?.owner)
    }

    /// Every agent that can be reached by name, the primary first.
    pub fn ports(&self) -> impl Iterator<Item = &Arc<Port>> {
        self.agents.iter().chain(self.forks.values())
    }

    /// The connected servers that an agent may use.
    pub fn links<'a>(&'a self, agent: &'a Port) -> impl Iterator<Item = (&'a Arc<str>, &'a Link)> {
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
