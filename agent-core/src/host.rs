//! Starts and stops agents and their servers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use mcpl_proto::{Author, Policy};
use mcpl_transport::{Connection, Control};
use tokio::sync::{Notify, broadcast, mpsc, oneshot, watch};
use tokio::task::JoinSet;

use crate::agent::{Agent, Port};
use crate::config::{AgentConfig, ServerConfig};
use crate::hub::{HOST_OWNER, Hub, Server, State};
use crate::lifecycle;
use crate::message::{Message, Source};
use crate::model::Part;
use crate::module::{Module, Modules};
use crate::server::{ServerSetup, ToolState, serve};
use crate::store::{Arrival, MessageId, Store, StoreError, decode, encode};
use crate::trace::Trace;

/// How long connections get to close after the agents have stopped.
const CLOSE_BOUND: Duration = Duration::from_millis(1500);

/// Everything that a host is made of.
pub struct HostConfig {
    pub store: Arc<dyn Store>,
    /// The first is the primary agent.
    pub agents: Vec<AgentConfig>,
    pub servers: Vec<ServerConfig>,
    pub modules: Vec<Arc<dyn Module>>,
}

/// A running host. Dropping it ends everything at once, as a crash would; [`Host::stop`] is the orderly way.
pub struct Host {
    handle: Handle,
    agents: JoinSet<()>,
    servers: JoinSet<()>,
    closing: watch::Sender<()>,
}

/// Reaches a running host.
#[derive(Clone)]
pub struct Handle {
    hub: Arc<Hub>,
    agents: Arc<[Arc<Port>]>,
    controls: Arc<HashMap<Arc<str>, Control>>,
}

/// A message from a module to an agent.
#[derive(Clone, Debug)]
pub struct Post {
    pub module: String,
    pub author: String,
    pub text: String,
    /// `None` is the primary agent.
    pub agent: Option<String>,
    /// If not, the agent reads it during its next turn.
    pub wakes: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Config(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

#[derive(Debug, thiserror::Error)]
pub enum PostError {
    #[error("there is no agent named {0:?}")]
    NoSuchAgent(String),
    #[error("the message could not be stored: {0}")]
    Store(#[from] StoreError),
}

impl Host {
    /// Loads what the store holds and starts every task. It does not wait for servers to connect.
    pub async fn start(config: HostConfig) -> Result<Self, StartError> {
        let HostConfig { store, mut agents, servers, modules } = config;
        check(&agents, &servers).map_err(StartError::Config)?;
        let owners: Vec<usize> = servers.iter().map(|server| assign(&mut agents, &server.spec.id)).collect();
        let hub = Arc::new(Hub::new(load_state(&*store, &servers).await?, store, Modules(modules)));

        let (mut ports, mut loaded) = (Vec::new(), Vec::new());
        for config in agents {
            let (idle_waiters, waiters) = mpsc::channel(16);
            let port =
                Port { name: config.name.as_str().into(), config: Arc::new(config), bell: Notify::new(), idle_waiters };
            let port = Arc::new(port);
            loaded.push(Agent::load(hub.clone(), port.clone()).await?.run(waiters));
            ports.push(port);
        }

        let (closing, mut controls, mut server_tasks) = (watch::Sender::new(()), HashMap::new(), JoinSet::new());
        for (ServerConfig { spec, subscription, .. }, owner) in servers.into_iter().zip(owners) {
            let (id, request_timeout) = (Arc::<str>::from(spec.id.as_str()), spec.request_timeout);
            let connection = Connection::new(spec);
            controls.insert(id.clone(), connection.control());
            let setup = ServerSetup { id, connection, agent: ports[owner].clone(), subscription, request_timeout };
            server_tasks.spawn(serve(hub.clone(), setup, closing.subscribe()));
        }
        let handle = Handle { hub, agents: ports.into(), controls: Arc::new(controls) };
        Ok(Self { handle, agents: loaded.into_iter().collect(), servers: server_tasks, closing })
    }

    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Aborts model requests, cancels early speech, waits for the posts and calls under way, and closes the servers.
    ///
    /// The wait ends at `bound`, else at each request's own deadline. The next run takes up whatever was unfinished.
    pub async fn stop(mut self, bound: Option<Duration>) {
        self.handle.hub.stop.send_replace(true);
        finish(&mut self.agents, bound.unwrap_or(Duration::MAX)).await;
        self.closing.send_replace(());
        finish(&mut self.servers, CLOSE_BOUND).await;
    }
}

impl Handle {
    /// Gives an agent a message, which is durable once this returns.
    pub async fn post(&self, Post { module, author, text, agent, wakes }: Post) -> Result<MessageId, PostError> {
        let port = self.agents.iter().find(|port| agent.as_ref().is_none_or(|name| **name == *port.name));
        let port = port.ok_or_else(|| PostError::NoSuchAgent(agent.unwrap_or_default()))?;
        let message = Message {
            author: Some(Author { id: String::new(), name: author }),
            ..Message::new(Source::Module { name: module }, vec![Part::Text(text)], wakes)
        };
        let arrival = Arrival { agent: port.name.clone(), fingerprint: None, body: encode(&message) };
        let id = self.hub.store.admit(vec![arrival]).await?.pop().flatten();
        if wakes {
            port.bell.notify_one();
        }
        Ok(id.ok_or_else(|| StoreError("the store gave it no id".into()))?)
    }

    /// Waits until each agent has run every turn that is due. A failed turn's later retries are not waited for.
    pub async fn idle(&self) {
        for port in self.agents.iter() {
            let (waiter, idle) = oneshot::channel();
            // Either fails only if the agent has stopped.
            let _ = port.idle_waiters.send(waiter).await;
            let _ = idle.await;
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
}

fn check(agents: &[AgentConfig], servers: &[ServerConfig]) -> Result<(), String> {
    let (mut names, mut ids) = (HashSet::new(), HashSet::new());
    if let Some(server) = servers.iter().find(|server| !ids.insert(&server.spec.id)) {
        return Err(format!("two servers have the id {:?}", server.spec.id));
    }
    for agent in agents {
        if agent.name == HOST_OWNER || !names.insert(&agent.name) {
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

async fn load_state(store: &dyn Store, servers: &[ServerConfig]) -> Result<State, StoreError> {
    let stored: BTreeMap<String, String> = store.state(HOST_OWNER).await?.into_iter().collect();
    let mut state = State::default();
    for (key, value) in &stored {
        lifecycle::restore(&mut state.registry, key, value)?;
    }
    for ServerConfig { spec, tool_prefix, tools, .. } in servers {
        let tool_state = stored.get(&ToolState::key(&spec.id)).map(|json| decode("tool state", json)).transpose()?;
        let server = Server {
            tool_prefix: tool_prefix.clone(),
            tool_filter: tools.clone(),
            tools: Arc::new([]),
            tool_state: tool_state.unwrap_or_default(),
            has_started: false,
            link: None,
        };
        state.servers.insert(spec.id.as_str().into(), server);
    }
    Ok(state)
}

async fn finish(tasks: &mut JoinSet<()>, bound: Duration) {
    let _ = tokio::time::timeout(bound, async { while tasks.join_next().await.is_some() {} }).await;
    tasks.shutdown().await;
}
