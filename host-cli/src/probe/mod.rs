//! Meets one server as a host would, and keeps what it learns.

mod report;

use std::time::Duration;

use anyhow::{Result, bail};
use channel_registry::{Registry, Subscription};
use mcpl_proto::{
    Capability, ChannelDescriptor, Grant, Implementation, ListResult, Manifest, Policy, RegisterResult, RpcError, Tool,
    code,
};
use mcpl_transport::{Call, Connection, Event, Responder};

pub const SERVER: &str = "probed";
const MAX_REFUSALS: usize = 100;

#[derive(Default)]
pub struct Findings {
    policy: Policy,
    server: Option<Implementation>,
    manifest: Manifest,
    grant: Grant,
    /// The host's own, so that each channel is judged as it would be in earnest.
    registry: Registry,
    /// `None` until the server is ready.
    tools: Option<Vec<Tool>>,
    departures: Vec<String>,
    refused_channels: Vec<String>,
}

impl Findings {
    pub fn new(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// `None` if the server never said who it is.
    pub fn report(&self) -> Option<String> {
        self.server.as_ref().map(|server| report::write(server, self))
    }

    pub async fn gather(&mut self, connection: &mut Connection, wait: Duration) -> Result<()> {
        self.listen(connection, |findings| findings.tools.is_some()).await?;
        // Nothing says when a server has registered its last channel.
        let wait = if self.grant.allows(Capability::ChannelsRegister) { wait } else { Duration::ZERO };
        tokio::time::timeout(wait, self.listen(connection, |_| false)).await.unwrap_or(Ok(()))
    }

    async fn listen(&mut self, connection: &mut Connection, is_done: fn(&Self) -> bool) -> Result<()> {
        while !is_done(self)
            && let Some(event) = connection.next().await
        {
            match event {
                Event::Connected { server, manifest, .. } => {
                    self.registry.connected(SERVER, Subscription::Manual);
                    (self.server, self.manifest) = (Some(server), manifest);
                }
                Event::Granted(grant) => {
                    self.registry.set_grant(SERVER, grant.clone());
                    self.grant = grant;
                }
                Event::Tools(tools) => self.tools = Some(tools),
                Event::ManifestChanged { manifest, .. } => self.manifest = manifest,
                Event::Call(call, responder) => self.answer(call, responder),
                Event::Departure(departure) => self.departures.push(departure),
                Event::Disconnected { error, .. } => bail!("the server failed: {error}"),
            }
        }
        Ok(())
    }

    fn answer(&mut self, call: Call, responder: Responder) {
        match call {
            Call::Register(params) => responder.ok(&self.register(params.channels, &[])),
            Call::Changed(params) => {
                responder.ok(&self.register([params.added, params.updated].concat(), &params.removed))
            }
            Call::List => {
                let channels = self.registry.list().into_iter().map(|channel| channel.descriptor().clone()).collect();
                responder.ok(&ListResult { channels });
            }
            // Accepting a message would tell the server that an agent has it.
            _ => responder.err(RpcError::new(code::INTERNAL_ERROR, "This is a probe, with no agent behind it")),
        }
    }

    fn register(&mut self, channels: Vec<ChannelDescriptor>, removed: &[String]) -> RegisterResult {
        let result = self.registry.change(SERVER, channels, removed).result;
        let refusals = result.results.iter().filter_map(|verdict| Some((&verdict.id, verdict.reason.as_ref()?)));
        let refusals = refusals.map(|(id, reason)| format!("its channel \"{id:.80}\" was refused: {reason}"));
        self.refused_channels.extend(refusals.take(MAX_REFUSALS - self.refused_channels.len()));
        result
    }
}
