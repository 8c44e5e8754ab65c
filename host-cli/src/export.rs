//! `mcpl-host export`: an agent's whole history, as JSON Lines.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use agent_core::model::{Block, Entry, Part};
use agent_core::store::{Archive, MessageId};
use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::recipe::{Environment, Location};

#[derive(clap::Args)]
pub struct Args {
    /// The recipe that the agent runs from
    #[arg(required_unless_present = "data_dir")]
    recipe: Option<PathBuf>,
    /// Where history is kept [default: data/<the recipe's name>]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Whose history to write [default: the recipe's first agent, or the only one in the directory]
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
}

pub fn run(args: Args) -> Result<()> {
    let location = args.recipe.map(|recipe| Location::of(&recipe, &Environment::for_recipe()?)).transpose()?;
    let (data_dir, primary) = location.map(|Location { data_dir, primary }| (data_dir, primary)).unzip();
    let archive = Archive::open(&args.data_dir.or(data_dir).context("give a recipe or --data-dir")?)?;
    let histories = archive.histories()?;
    ensure!(!histories.is_empty(), "no agent in this data directory has a history yet");
    let choose = || format!("give --agent one of these: {}", histories.join(", "));
    let only = histories.first().filter(|_| histories.len() == 1).cloned();
    let agent = args.agent.or(primary).or(only).with_context(choose)?;

    match write(&archive, &agent) {
        Ok(lines) => ensure!(lines > 0, "the agent {agent:?} has no history here; {}", choose()),
        // A reader such as `head` has all that it wants.
        Err(error) if error.downcast_ref().is_some_and(|e: &io::Error| e.kind() == io::ErrorKind::BrokenPipe) => {}
        Err(error) => return Err(error.context("the export is incomplete")),
    }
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
    let (mut out, mut lines) = (BufWriter::new(io::stdout().lock()), 0);
    archive.walk_entries(agent, |message, entry| -> Result<()> {
        let line = match (entry, message) {
            (Entry::User(content), Some(message_id)) => Line::User { message_id, content },
            (Entry::User(content), None) => Line::Host { content },
            (Entry::Assistant(content), _) => Line::Assistant { content },
            (Entry::ToolResult { call_id, content, is_error }, _) => Line::Tool { call_id, is_error, content },
        };
        lines += 1;
        // A call's arguments are kept as the model wrote them, with any line breaks between their tokens.
        Ok(writeln!(out, "{}", serde_json::to_string(&line)?.replace(['\n', '\r'], " "))?)
    })?;
    out.flush()?;
    Ok(lines)
}
