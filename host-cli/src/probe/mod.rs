//! `mcpl-host probe`: meets one server as a host would, and keeps what it learns.

mod report;

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use channel_registry::{Registry, Subscription};
use mcpl_proto::{
    Capability, ChannelDescriptor, Grant, Implementation, ListResult, Manifest, Policy, RegisterResult, RpcError, Tool,
    code,
};
use mcpl_transport::{Call, Connection, Endpoint, Event, Responder, ServerSpec};

use crate::recipe::Environment;
use crate::secrets::{conceal_credentials_in, redact};
use crate::signals::StopSignals;

const SERVER: &str = "probed";
const MAX_REFUSALS: usize = 100;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpl-host probe mcpl-host room
  mcpl-host probe --inherit-env node server.js --verbose
  MCPL_TOKEN=... mcpl-host probe wss://example.com/mcpl")]
pub struct Args {
    /// A ws://, wss:// or mcpl:// address, or a command and its arguments. An address's token is read from MCPL_TOKEN
    #[arg(required = true, trailing_var_arg = true, value_name = "SERVER")]
    server: Vec<String>,
    /// Grant a capability that is withheld by default, as `enabledCapabilities` does
    #[arg(long, value_name = "CAPABILITY")]
    allow: Vec<String>,
    /// Send the token in an Authorization header, not in the query
    #[arg(long)]
    bearer: bool,
    /// Give the command your whole environment, not only its path, home, locale, proxies and certificates
    #[arg(long)]
    inherit_env: bool,
    /// How long to listen for channels once the server is ready
    #[arg(long, value_name = "SECONDS", default_value_t = 1)]
    wait: u16,
}

pub async fn run(args: Args) -> Result<()> {
    let mut signals = StopSignals::new(false)?;
    let policy = Policy { enabled_capabilities: args.allow.clone(), ..Policy::default() };
    let mut findings = Findings { policy: policy.clone(), ..Findings::default() };
    let mut connection =
        Connection::new(ServerSpec { policy, reconnect: None, ..ServerSpec::new(SERVER, endpoint(&args)?) });
    let outcome = signals.or(findings.gather(&mut connection, Duration::from_secs(args.wait.into()))).await;
    connection.close().await;

    // A server that failed half way has still shown something, and its failure matters more than a closed pipe.
    let report = findings.server.as_ref().map(|server| redact(&report::write(server, &findings)));
    let written = std::io::stdout().write_all(report.unwrap_or_default().as_bytes());
    outcome.unwrap_or_else(|| bail!("interrupted"))?;
    Ok(written?)
}

fn endpoint(args: &Args) -> Result<Endpoint> {
    let environment = Environment::of_process();
    let Some((first, rest)) = args.server.split_first() else { bail!("name a command or an address") };
    let endpoint = if first.contains("://") {
        ensure!(rest.is_empty(), "nothing may follow an address; put options before it");
        Endpoint::Url {
            url: first.clone(),
            token: environment.secret("MCPL_TOKEN").map(Into::into),
            bearer: args.bearer,
        }
    } else {
        Endpoint::Command {
            program: first.clone(),
            args: rest.to_vec(),
            env: BTreeMap::new(),
            inherit_env: args.inherit_env,
        }
    };
    conceal_credentials_in(&endpoint);
    Ok(endpoint)
}

#[derive(Default)]
struct Findings {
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
    async fn gather(&mut self, connection: &mut Connection, wait: Duration) -> Result<()> {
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
