//! `mcpl-host export`: an agent's whole history, as JSON Lines.

use std::io::{self, BufWriter, Write};

use agent_core::archive::Archive;
use agent_core::model::{Block, Entry, Part};
use agent_core::store::MessageId;
use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::data_dir::Which;
use crate::printable::printable_json;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    host: Which,
    /// Whose history to write [default: the recipe's first agent, or the only one in the directory]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    let (archive, primary) = (Archive::open(&args.host.data_dir()?)?, args.host.primary()?);
    let histories = archive.histories()?;
    ensure!(!histories.is_empty(), "no agent in this data directory has a history yet");
    let choose = || format!("give --agent one of these: {}", histories.join(", "));
    let only = histories.first().filter(|_| histories.len() == 1).cloned();
    let agent = args.agent.or(primary).or(only).with_context(choose)?;

    let lines = write(&archive, &agent).context("the export is incomplete")?;
    ensure!(lines > 0, "the agent {agent:?} has no history here; {}", choose());
    Ok(())
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Line {
    User { message_id: MessageId, content: Vec<Part> },
    Host { content: Vec<Part> },
    Assistant { content: Vec<Block> },
    Tool { call_id: String, is_error: bool, content: Vec<Part> },
}

/// Gives the number of lines written.
fn write(archive: &Archive, agent: &str) -> Result<u64> {
    let (mut out, mut lines) = (BufWriter::with_capacity(1 << 16, io::stdout().lock()), 0);
    archive.walk_entries(agent, |message, entry| -> Result<()> {
        let line = match (entry, message) {
            (Entry::User(content), Some(message_id)) => Line::User { message_id, content },
            (Entry::User(content), None) => Line::Host { content },
            (Entry::Assistant(content), _) => Line::Assistant { content },
            (Entry::ToolResult { call_id, content, is_error }, _) => Line::Tool { call_id, is_error, content },
        };
        lines += 1;
        // A call's arguments are kept as the model wrote them, with any line breaks between their tokens.
        Ok(writeln!(out, "{}", printable_json(serde_json::to_string(&line)?.replace(['\n', '\r'], " ")))?)
    })?;
    out.flush()?;
    Ok(lines)
}
