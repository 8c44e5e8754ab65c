//! `mcpl-host run`: a recipe's agents, from start to a clean stop.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use agent_core::store::SqliteStore;
use agent_core::{Host, HostConfig, Module};
use anyhow::Result;
use tokio::sync::mpsc;

use super::data_dir::stored_spelling;
use crate::operator::console::{self, Control};
use crate::operator::input;
use crate::operator::terminal::Terminal;
use crate::recipe::{ConsoleConfig, Environment, Recipe};
use crate::signals::StopSignals;

/// With a second for the last output, this fits in the 10 s that a container runtime allows before it kills.
const STOP_BOUND: Duration = Duration::from_secs(8);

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
    #[arg(long, value_name = "ADDRESS", value_parser = console::address)]
    console: Option<String>,
    /// Also answer at this origin, as behind a proxy; may be repeated
    #[arg(long, value_name = "URL", value_parser = ConsoleConfig::origin, requires = "console")]
    console_origin: Vec<url::Url>,
}

pub async fn run(args: Args) -> Result<()> {
    let mut signals = StopSignals::new(!args.headless && std::io::stdin().is_terminal())?;
    let environment = Environment::for_recipe()?;
    let Some(recipe) = signals.or(Recipe::load(&args.recipe, &environment)).await else { return Ok(()) };
    let recipe = recipe?.with_data_dir(&args.recipe, args.data_dir);
    let Recipe { data_dir, mut agents, servers, console, without_effect, .. } = recipe;
    if !without_effect.is_empty() {
        tracing::warn!("these keys in {} have no effect here: {}", args.recipe.display(), without_effect.join(", "));
    }

    // An edit of the recipe's name, even one that cannot be seen, chooses another directory.
    let age = if data_dir.exists() { "" } else { ", which is new" };
    let store = Arc::new(SqliteStore::open_with(&data_dir, &agents[0].audiences)?);
    for agent in &mut agents {
        agent.name = stored_spelling(&agent.name, &data_dir)?;
    }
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
    let outcome = match input {
        Some((terminal, lines)) => signals.or(input::converse(host.handle(), terminal, lines)).await,
        None => signals.or(std::future::pending()).await,
    };
    if outcome.is_none() {
        tracing::info!("stopping");
    }
    host.stop(Some(STOP_BOUND)).await;
    Ok(outcome.map_or(Ending::Signal, |()| Ending::EndOfInput))
}
