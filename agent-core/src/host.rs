//! Starts and stops agents and their servers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use mcpl_transport::{Connection, HostInfo};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::agent::Agent;
use crate::clock::Clock;
use crate::config::{AgentConfig, ServerConfig};
use crate::handle::Handle;
use crate::hub::{Hub, RunState, Server, State};
use crate::json::decode;
use crate::keys;
use crate::module::{Module, Modules};
use crate::port::Port;
use crate::server::lifecycle;
use crate::server::{ServerSetup, serve};
use crate::store::{Store, StoreError};

/// The least time that connections get to close after the agents have stopped.
const MIN_CLOSE_TIME: Duration = Duration::from_millis(1500);
/// Enough that the store never waits for its next read.
const LOADS_AT_ONCE: usize = 64;

/// Everything that a host is made of.
pub struct HostConfig {
    /// Where everything that outlasts a restart is kept.
    pub store: Arc<dyn Store>,
    /// The first is the primary agent.
    pub agents: Vec<AgentConfig>,
    /// The servers to connect to.
    pub servers: Vec<ServerConfig>,
    /// Parts of the embedding program that are offered the agents' speech.
    pub modules: Vec<Arc<dyn Module>>,
    /// The source of the time of day.
    pub clock: Clock,
}

/// A running host. Dropping it ends everything at once, as a crash would; [`Host::stop`] is the orderly way.
pub struct Host {
    handle: Handle,
    servers: JoinSet<()>,
    closing: watch::Sender<()>,
}

/// Why a host did not start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The configuration cannot work, for this reason.
    #[error("{0}")]
    Config(String),
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl HostConfig {
    /// With no servers or modules.
    pub fn new(store: Arc<dyn Store>, agents: Vec<AgentConfig>) -> Self {
        Self { store, agents, servers: Vec::new(), modules: Vec::new(), clock: Clock::default() }
    }
}

impl Host {
    /// Loads what the store holds and starts every task. It does not wait for servers to connect.
    pub async fn start(config: HostConfig) -> Result<Self, StartError> {
        let HostConfig { store, agents, servers, modules, clock } = config;
        check(&agents, &servers).map_err(StartError::Config)?;
        let stored: BTreeMap<String, String> = store.state(keys::HOST).await?.into_iter().collect();
        let hub =
            Arc::new(Hub::new(load_state(&stored, &store, agents, &servers)?, store, Modules::new(modules), clock));
        if stored.contains_key(keys::PAUSED) {
            hub.store_pause(false);
        }

        hub.spending.restore(&stored)?;
        let ports = hub.lock().agents.clone();
        let loads = stream::iter(ports).map(|port| Agent::load(hub.clone(), port));
        let agents: Vec<_> = loads.buffered(LOADS_AT_ONCE).try_collect().await?;
        let (closing, mut controls, mut tasks) = (watch::Sender::new(()), HashMap::new(), Vec::new());
        for ServerConfig { spec, subscription, .. } in servers {
            let (id, request_timeout) = (Arc::<str>::from(spec.id.as_str()), spec.request_timeout);
            let connection = Connection::for_host(spec, host_info());
            controls.insert(id.clone(), connection.control());
            tasks.push(serve(
                hub.clone(),
                ServerSetup { id, connection, subscription, request_timeout },
                closing.subscribe(),
            ));
        }
        // Made before any task starts, so that an error below ends those that have.
        let mut host = Self {
            handle: Handle { hub: hub.clone(), controls: Arc::new(controls) },
            servers: JoinSet::new(),
            closing,
        };
        for (key, value) in &stored {
            hub.restore_fork(key, value)?;
            hub.restore_tune_out(key, value)?;
        }
        agents.into_iter().for_each(|agent| hub.spawn(agent.run()));
        host.servers.extend(tasks);
        Ok(host)
    }

    /// A way to reach the host from any task.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Aborts model requests, cancels early speech, waits for the posts and calls under way, and closes the servers.
    ///
    /// The wait ends at `bound`, else at each request's own deadline. The next run takes up whatever was unfinished.
    pub async fn stop(mut self, bound: Option<Duration>) {
        self.handle.hub.run_state.send_replace(RunState::Stopping);
        let bound = bound.unwrap_or(Duration::MAX);
        let began = tokio::time::Instant::now();
        finish(&mut self.handle.hub.take_tasks(), bound).await;
        self.closing.send_replace(());
        // What the agents left of the time goes to servers that are saving their work.
        let close_time = bound.saturating_sub(began.elapsed()).clamp(MIN_CLOSE_TIME, Connection::MAX_CLOSE_TIME);
        finish(&mut self.servers, close_time).await;
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        drop(self.handle.hub.take_tasks());
    }
}

fn check(agents: &[AgentConfig], servers: &[ServerConfig]) -> Result<(), String> {
    let (mut names, mut ids) = (HashSet::new(), HashSet::new());
    if let Some(server) = servers.iter().find(|server| !ids.insert(&server.spec.id)) {
        return Err(format!("two servers have the id {:?}", server.spec.id));
    }
    for agent in agents {
        if agent.name == keys::HOST || !names.insert(&agent.name) {
            return Err(format!("each agent needs a name of its own, and {:?} is not one", agent.name));
        }
        if let Some(id) = agent.servers.iter().flatten().find(|id| !ids.contains(id)) {
            return Err(format!("agent {:?} lists the server {id:?}, which is not configured", agent.name));
        }
    }
    if agents.is_empty() { Err("a host needs at least one agent".into()) } else { Ok(()) }
}

/// The position of the agent that gets a server's messages. It must be able to answer them.
fn assign(agents: &mut [AgentConfig], server: &str) -> usize {
    agents.iter().position(|agent| agent.lists(server)).unwrap_or_else(|| {
        agents[0].servers.iter_mut().for_each(|servers| servers.push(server.to_owned()));
        0
    })
}

fn load_state(
    stored: &BTreeMap<String, String>,
    store: &Arc<dyn Store>,
    mut agents: Vec<AgentConfig>,
    servers: &[ServerConfig],
) -> Result<State, StoreError> {
    let mut state = State::default();
    for (key, value) in stored {
        lifecycle::restore(&mut state.registry, key, value)?;
    }
    for ServerConfig { spec, tool_prefix, tools, secrets, .. } in servers {
        let tool_state =
            stored.get(&(keys::TOOL_STATE.to_owned() + &spec.id)).map(|json| decode("tool state", json)).transpose()?;
        let server = Server {
            owner: assign(&mut agents, &spec.id),
            tool_prefix: tool_prefix.clone(),
            tool_filter: tools.clone(),
            secrets: secrets.as_slice().into(),
            tools: Arc::new([]),
            tool_state: tool_state.unwrap_or_default(),
            has_started: false,
            link: None,
        };
        state.servers.insert(spec.id.as_str().into(), server);
    }
    for config in agents {
        let key = stored
            .get(&(keys::INCARNATION.to_owned() + &config.name))
            .map(|json| decode("incarnation", json))
            .transpose()?;
        let key = key.unwrap_or_else(|| config.name.as_str().into());
        state.agents.push(Arc::new(Port::new(config, store.clone(), key)));
    }
    Ok(state)
}

fn host_info() -> HostInfo {
    HostInfo {
        name: "mcpl-host".to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        enabled_capabilities_setting: "this server's enabledCapabilities".to_owned(),
    }
}

async fn finish(tasks: &mut JoinSet<()>, bound: Duration) {
    let _ = tokio::time::timeout(bound, async { while tasks.join_next().await.is_some() {} }).await;
    tasks.shutdown().await;
}
