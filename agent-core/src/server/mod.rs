//! The host's dealings with servers. Each has a task, which applies what its connection yields, in order, and waits
//! for nothing but the store.

mod inference;
mod intake;
pub mod lifecycle;
pub mod request;
mod tool_state;

use std::sync::Arc;
use std::time::Duration;

use channel_registry::{ChannelRef, Registered, Subscription};
use mcpl_proto::{ChannelDescriptor, Grant, ListResult, ModelInfo, Tool};
use mcpl_transport::{Call, Connection, Event, Peer, Responder};
use prose_routing::Notice;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::intake::{Batch, Fingerprinted};
pub(crate) use self::tool_state::ToolState;
use crate::hub::{Hub, Link, State};
use crate::json::digest;
use crate::message::Message;
use crate::model::Model;
use crate::trace::Trace;

/// How many batches of messages may wait for the disk before the server is read more slowly.
const BATCHES_IN_FLIGHT: usize = 1024;
/// More channels than this, opened by policy at once, share one notice.
const MAX_POLICY_NOTICES: usize = 20;

pub(crate) struct ServerTask {
    id: Arc<str>,
    hub: Arc<Hub>,
    /// The name of the agent that gets this server's messages.
    agent: String,
    subscription: Subscription,
    request_timeout: Duration,
    batches: mpsc::Sender<Batch>,
    inferences: JoinSet<()>,
    acknowledging: JoinSet<()>,
    /// Whether the present connection has listed its tools.
    is_ready: bool,
    /// So that a server that fails the same way on every attempt is reported once.
    last_error: Option<String>,
}

pub(crate) struct ServerSetup {
    pub id: Arc<str>,
    pub connection: Connection,
    pub subscription: Subscription,
    pub request_timeout: Duration,
}

/// Serves one server until `closing` changes.
pub(crate) async fn serve(hub: Arc<Hub>, setup: ServerSetup, mut closing: watch::Receiver<()>) {
    let ServerSetup { id, mut connection, subscription, request_timeout } = setup;
    let (batches, committing) = mpsc::channel(BATCHES_IN_FLIGHT);
    let mut task = ServerTask {
        id: id.clone(),
        hub: hub.clone(),
        agent: hub.lock().owner_of(&id).map(|owner| owner.name().into()).unwrap_or_default(),
        subscription,
        request_timeout,
        batches,
        inferences: JoinSet::new(),
        acknowledging: JoinSet::new(),
        is_ready: false,
        last_error: None,
    };
    let read = async {
        let events = async {
            while let Some(event) = connection.next().await {
                task.apply(event).await;
            }
        };
        tokio::select! {
            () = events => {}
            () = hub.reconcile(&id) => {}
            _ = closing.changed() => {}
        }
        drop(task);
    };
    // Every message that was stored is acknowledged before the connection closes.
    tokio::join!(read, intake::acknowledge(committing));
    connection.close().await;
}

impl ServerTask {
    async fn apply(&mut self, event: Event) {
        match event {
            Event::Connected { peer, .. } => self.connected(peer),
            Event::Granted(grant) => self.granted(grant).await,
            Event::Tools(tools) => self.listed(tools),
            Event::Call(call, responder) => self.call(call, responder).await,
            Event::ManifestChanged { impacts, .. } => {
                tracing::info!(server = %self.id, "its manifest changed: {:.2000}", format!("{impacts:?}"));
                self.hub.trace(Trace::ManifestChanged { server_id: self.id.clone(), impacts });
            }
            Event::Departure(departure) => tracing::debug!(server = %self.id, "{departure}"),
            Event::Disconnected { error, retry_in } => self.disconnected(error, retry_in),
        }
    }

    async fn call(&mut self, call: Call, responder: Responder) {
        match call {
            Call::Register(params) => self.register(params.channels, &[], responder).await,
            Call::Changed(params) => {
                self.register([params.added, params.updated].concat(), &params.removed, responder).await
            }
            Call::List => {
                let state = self.hub.lock();
                let own = state.registry.first(usize::MAX, |channel| channel.id().server == self.id).0.into_iter();
                responder.ok(&ListResult { channels: own.map(|channel| channel.descriptor().clone()).collect() });
            }
            Call::Incoming(params) => self.incoming(params.messages, responder).await,
            Call::Push(event) => self.push(event, responder).await,
            Call::ModelInfo => responder.ok(&self.model().map(|model| ModelInfo::from(model.info()))),
            Call::Inference(request) => self.infer(request, responder),
        }
    }

    fn model(&self) -> Option<Arc<dyn Model>> {
        Some(self.hub.lock().owner_of(&self.id)?.config.model.clone())
    }

    fn connected(&mut self, peer: Peer) {
        self.hub.update(|state| {
            let generation = state.registry.connected(&self.id, self.subscription.clone());
            let (grant, timeout, streams) = (Grant::default(), self.request_timeout, Default::default());
            if let Some(server) = state.servers.get_mut(&self.id) {
                server.link = Some(Link { peer, generation, grant, timeout, streams, hooks_rest_until: None });
            }
        });
    }

    async fn granted(&mut self, grant: Grant) {
        let announcements = self.hub.update(|state| {
            if let Some(link) = state.link_mut(&self.id) {
                link.grant = grant.clone();
            }
            let opened = state.registry.set_grant(&self.id, grant);
            opened_by_policy(state, opened, self.hub.clock.now())
        });
        self.announce(announcements).await;
    }

    async fn register(&mut self, channels: Vec<ChannelDescriptor>, removed: &[String], responder: Responder) {
        let announcements = self.hub.update(|state| {
            let Registered { result, policy_opens } = state.registry.change(&self.id, channels, removed);
            // Under the lock, so that no open can overtake the answer.
            responder.ok(&result);
            opened_by_policy(state, policy_opens, self.hub.clock.now())
        });
        self.announce(announcements).await;
    }

    fn listed(&mut self, tools: Vec<Tool>) {
        let count = tools.len();
        self.hub.update(|state| {
            state.tools_version += 1;
            if let Some(server) = state.servers.get_mut(&self.id) {
                (server.tools, server.has_started) = (tools.into(), true);
            }
        });
        if !std::mem::replace(&mut self.is_ready, true) {
            self.last_error = None;
            tracing::info!(server = %self.id, tools = count, "connected");
            self.hub.trace(Trace::ServerReady { server_id: self.id.clone() });
        }
    }

    fn disconnected(&mut self, error: String, retry_in: Option<Duration>) {
        self.is_ready = false;
        self.inferences.abort_all();
        self.hub.update(|state| {
            state.registry.disconnected(&self.id);
            if let Some(server) = state.servers.get_mut(&self.id) {
                (server.link, server.has_started) = (None, true);
            }
        });
        if self.last_error.as_ref() != Some(&error) {
            let next = if retry_in.is_some() { "The host keeps trying" } else { "The host will not try again" };
            tracing::error!(server = %self.id, "{}. {next}.", error.trim_end_matches('.'));
        }
        self.hub.trace(Trace::ServerDisconnected { server_id: self.id.clone(), reason: error.clone() });
        self.last_error = Some(error);
    }
}

/// Marks the decisions to be stored, and words their notices. A notice's fingerprint keeps it from being told twice.
fn opened_by_policy(state: &mut State, channels: Vec<ChannelRef>, now: jiff::Timestamp) -> Vec<Fingerprinted> {
    let notice =
        |id| (Message::notice(Notice::opened_by_policy(&state.describe(id)), now), Some(digest(&("policy", id))));
    let notices = if channels.len() <= MAX_POLICY_NOTICES {
        channels.iter().map(notice).collect()
    } else {
        let many = format!("each of {} channels (see channel_list)", channels.len());
        vec![(Message::notice(Notice::opened_by_policy(&many), now), Some(digest(&("policy", &channels))))]
    };
    state.unsaved.extend(channels);
    notices
}
