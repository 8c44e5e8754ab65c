//! `mcpl-host completions`: a script that completes the commands in a shell.

use std::io::{self, Write};

use clap::CommandFactory;

pub fn run(shell: clap_complete::Shell) -> anyhow::Result<()> {
    // The generator panics if a write fails, as it does on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut super::Cli::command(), "mcpl-host", &mut script);
    Ok(io::stdout().write_all(&script)?)
}
