//! The `mcpl-host` command.

mod check;
mod commands;
mod demo;
mod export;
mod logging;
mod printable;
mod probe;
mod recipe;
mod room;
mod run;
mod secrets;
mod signals;
mod stderr;
mod terminal;
mod web_guard;
mod why;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tracing::Level;

/// Keeps LLM agents connected to chat and voice channels over MCPL.
#[derive(Parser)]
#[command(name = "mcpl-host", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Start the agents in a recipe and connect their servers
    ///
    /// Each line that you type is a message to the first agent, and its reply appears here; /help lists the
    /// commands. At the end of input
    /// (Ctrl-D) the host finishes its turns and exits. Ctrl-C or SIGTERM stops it within 10 seconds.
    ///
    /// Logs go to standard error; RUST_LOG=debug shows more.
    Run(run::Args),
    /// Validate a recipe, and list the keys in it that have no effect
    ///
    /// Starts nothing, fetches nothing and needs no API key. Exits with status 0 if `run` would load the recipe.
    Check(check::Args),
    /// Write an agent's whole history to standard output, as JSON Lines
    ///
    /// It only reads, needs no API key, and works whether or not the host is running.
    Export(export::Args),
    /// Tell what became of a message, and of the words that answered it
    ///
    /// Says why the message did or did not wake the agent, which turns read it, and where each piece of speech went.
    /// It only reads the data directory, and works whether or not the host is running.
    Why(why::Args),
    /// Connect to one server and report what a host makes of it
    ///
    /// Prints the server's manifest, the grant that it gets, its channels and tools, and each place where it departs
    /// from the specification. It calls no tool, opens no channel and posts nothing.
    Probe(probe::Args),
    /// Watch early speech at work, with no key and no set-up
    Demo(demo::Args),
    /// Serve a small MCPL room, with a web page on which to talk with an agent
    Room(room::Args),
}

fn main() -> ExitCode {
    let status = match execute(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            stderr::write(&secrets::redact(&format!("error: {error:#}\n")));
            ExitCode::FAILURE
        }
    };
    stderr::flush();
    status
}

fn execute(command: Command) -> anyhow::Result<()> {
    // The demo prints a story of its own, which progress lines would only interrupt.
    logging::init(if matches!(command, Command::Demo(_)) { Level::WARN } else { Level::INFO });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(args) => run::run(args).await,
            Command::Check(args) => check::run(args).await,
            Command::Export(args) => export::run(args),
            Command::Why(args) => why::run(args),
            Command::Probe(args) => probe::run(args).await,
            Command::Demo(args) => demo::run(args).await,
            Command::Room(args) => room::run(args).await,
        }
    });
    // A read of standard input cannot be cancelled, so waiting for it could take for ever.
    runtime.shutdown_background();
    result
}
