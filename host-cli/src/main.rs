//! The `mcpl-host` command.

mod demo;
mod printable;
mod room;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Keeps LLM agents connected to chat and voice channels over MCPL.
#[derive(Parser)]
#[command(name = "mcpl-host", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Watch early speech at work, with no key and no set-up
    Demo(demo::Args),
    /// Serve a small MCPL room with text, voice and transcript channels
    Room(room::Args),
}

fn main() -> ExitCode {
    match execute(Cli::parse().command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", printable::printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Demo(args) => demo::run(args).await,
            Command::Room(args) => room::run(args).await,
        }
    });
    // A read of standard input cannot be cancelled, so waiting for it could take for ever.
    runtime.shutdown_background();
    result
}
