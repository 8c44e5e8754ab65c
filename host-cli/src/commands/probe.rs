//! `mcpl-host probe`: what a host makes of one server.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use mcpl_proto::Policy;
use mcpl_transport::{Connection, Endpoint, HostInfo, HttpEndpoint, ServerSpec};

use crate::probe::{Findings, SERVER};
use crate::recipe::Environment;
use crate::secrets::{conceal_credentials_in, redact};
use crate::signals::StopSignals;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcpl-host probe mcpl-host room
  mcpl-host probe --inherit-env node server.js --verbose
  MCPL_TOKEN=... mcpl-host probe wss://example.com/mcpl")]
pub struct Args {
    /// A ws://, wss://, mcpl://, http:// or https:// address, or a command and its arguments. An address's token is read from MCPL_TOKEN
    #[arg(required = true, trailing_var_arg = true, value_name = "SERVER")]
    server: Vec<String>,
    /// Grant a capability that is withheld by default, as `enabledCapabilities` does
    #[arg(long, value_name = "CAPABILITY")]
    allow: Vec<String>,
    /// Send the token in an Authorization header, not in the query. Over HTTP it always is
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
    let mut findings = Findings::new(policy.clone());
    let spec = ServerSpec { policy, reconnect: None, ..ServerSpec::new(SERVER, endpoint(&args)?) };
    let host = HostInfo {
        coalesces: true,
        name: "mcpl-host".to_owned(),
        version: env!("CARGO_PKG_VERSION").to_owned(),
        enabled_capabilities_setting: "--allow".to_owned(),
    };
    let mut connection = Connection::for_host(spec, host);
    let outcome = signals.or(findings.gather(&mut connection, Duration::from_secs(args.wait.into()))).await;
    connection.close().await;

    // A server that failed half way has still shown something, and its failure matters more than a closed pipe.
    let report = findings.report().map(|report| redact(&report));
    let written = std::io::stdout().write_all(report.unwrap_or_default().as_bytes());
    outcome.unwrap_or_else(|| bail!("interrupted"))?;
    Ok(written?)
}

fn endpoint(args: &Args) -> Result<Endpoint> {
    let environment = Environment::of_process();
    let Some((first, rest)) = args.server.split_first() else { bail!("name a command or an address") };
    let endpoint = if first.contains("://") {
        ensure!(rest.is_empty(), "nothing may follow an address; put options before it");
        let token = environment.secret("MCPL_TOKEN");
        if url::Url::parse(first).is_ok_and(|url| matches!(url.scheme(), "http" | "https")) {
            let headers =
                token.map(|token| ("authorization".to_owned(), format!("Bearer {token}"))).into_iter().collect();
            Endpoint::Http(Box::new(HttpEndpoint { url: first.clone(), headers, oauth: None }))
        } else {
            Endpoint::Url { url: first.clone(), token: token.map(Into::into), bearer: args.bearer }
        }
    } else {
        Endpoint::Command {
            program: first.clone(),
            args: rest.to_vec(),
            cwd: None,
            env: BTreeMap::new(),
            inherit_env: args.inherit_env,
        }
    };
    conceal_credentials_in(&endpoint);
    Ok(endpoint)
}
