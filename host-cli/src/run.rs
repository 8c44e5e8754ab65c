//! `mcpl-host run`: a recipe's agents, from start to a clean stop.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent_core::store::SqliteStore;
use agent_core::{Handle, Host, HostConfig, HostError, Module};
use anyhow::Result;
use tokio::sync::mpsc;

use crate::commands::{Entered, Operator};
use crate::control::{self, ConsoleConfig, Control};
use crate::recipe::{Environment, Recipe};
use crate::signals::StopSignals;
use crate::terminal::{self, Terminal};

/// With a second for the last output, this fits in the 10 s that a container runtime allows before it kills.
const STOP_BOUND: Duration = Duration::from_secs(8);
const STORE_RETRY: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    /// The JSON file that describes the agents and their servers
    recipe: PathBuf,
    /// Where history is kept [default: data/<the recipe's name>]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Ignore standard input, and run until SIGTERM or SIGINT
    #[arg(long)]
    headless: bool,
    /// Serve the web console, the control API and metrics at PORT (on loopback) or HOST:PORT
    #[arg(long, value_name = "ADDRESS", value_parser = control::address)]
    console: Option<String>,
    /// Also answer at this origin, as behind a proxy; may be repeated
    #[arg(long, value_name = "URL", value_parser = control::origin, requires = "console")]
    console_origin: Vec<url::Url>,
}

pub async fn run(args: Args) -> Result<()> {
    let mut signals = StopSignals::new(!args.headless && std::io::stdin().is_terminal())?;
    let environment = Environment::for_recipe()?;
    let Some(recipe) = signals.or(Recipe::load(&args.recipe, &environment)).await else { return Ok(()) };
    let Recipe { data_dir, agents, servers, console, without_effect } = recipe?;
    if !without_effect.is_empty() {
        tracing::warn!("these keys in {} have no effect here: {}", args.recipe.display(), without_effect.join(", "));
    }

    let data_dir = args.data_dir.unwrap_or(data_dir);
    // An edit of the recipe's name, even one that cannot be seen, chooses another directory.
    let age = if data_dir.exists() { "" } else { ", which is new" };
    let store = Arc::new(SqliteStore::open(&data_dir)?);
    let console = args.console.map(|address| ConsoleConfig { address, origins: args.console_origin }).or(console);
    let control = Control::bind(&data_dir, console).await?;
    tracing::info!("history is kept in {}{age}", data_dir.display());

    let (terminal, input) = (!args.headless).then(Terminal::open).unzip();
    let terminal = terminal.map(Arc::new);
    let modules = terminal.iter().map(|terminal| Arc::clone(terminal) as Arc<dyn Module>);
    let modules = modules.chain([control.module()]).collect();
    let input = terminal.as_deref().zip(input);
    let config = HostConfig { servers, modules, ..HostConfig::new(store, agents) };
    let ending = serve(config, control, input, &mut signals).await;

    if let Some(terminal) = terminal {
        signals.or(terminal.close(matches!(ending, Ok(Ending::EndOfInput)))).await;
    }
    ending.map(drop)
}

type Input<'a> = (&'a Terminal, mpsc::Receiver<String>);

enum Ending {
    EndOfInput,
    Signal,
}

async fn serve(
    config: HostConfig,
    control: Control,
    input: Option<Input<'_>>,
    signals: &mut StopSignals,
) -> Result<Ending> {
    let host = Host::start(config).await?;
    let _serving = control.serve(host.handle());
    let outcome = signals.or(converse(host.handle(), input)).await;
    if outcome.is_none() {
        tracing::info!("stopping");
    }
    host.stop(Some(STOP_BOUND)).await;
    outcome.map_or(Ok(Ending::Signal), |result| result.map(|()| Ending::EndOfInput))
}

/// Acts on each line, and after the last waits for the turns to finish.
async fn converse(host: Handle, input: Option<Input<'_>>) -> Result<()> {
    let Some((terminal, mut lines)) = input else { return std::future::pending().await };
    let operator = Operator { host, module: terminal::NAME };
    while let Some(line) = lines.recv().await {
        match enter_once_stored(&operator, &line).await {
            Ok(Entered::Answer(answer)) => terminal.print(&answer),
            Ok(Entered::Message(_)) => {}
            Err(error) => tracing::error!("{error}"),
        }
    }
    operator.host.idle().await;
    if operator.host.status().is_paused {
        tracing::warn!("the input ended while the host was paused, so unanswered messages wait for the next start");
    }
    Ok(())
}

/// Unlike a server, standard input cannot be asked for a line again, so one that meets a full disk waits for room.
async fn enter_once_stored<'a>(operator: &Operator, line: &'a str) -> Result<Entered<'a>> {
    let mut is_told = false;
    loop {
        match operator.enter(line).await {
            Err(error) if matches!(error.downcast_ref(), Some(HostError::Store(_))) => {
                if !std::mem::replace(&mut is_told, true) {
                    tracing::error!("{error}. Your line is kept, and goes in once the store works again");
                }
                tokio::time::sleep(STORE_RETRY).await;
            }
            entered => return entered,
        }
    }
}
