//! `mcpl-host why`: what became of a message, and of the words that answered it.

mod telling;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;

use agent_core::store::{Archive, Lookup};
use anyhow::{Result, bail};

use crate::printable::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The server's id for a message, or for one of the agent's posts [default: the latest message]
    message_id: Option<String>,
    /// Where history is kept [default: the only directory under data/]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Print a JSON array, with one story for each message that has the id
    #[arg(long)]
    json: bool,
}

pub fn run(Args { message_id, data_dir, json }: Args) -> Result<()> {
    let directory = data_dir.map_or_else(only_data_dir, Ok)?;
    let id = message_id.as_deref();
    let stories = Archive::open(&directory)?.story(id.map_or(Lookup::Latest, Lookup::Id))?;
    match id {
        _ if !stories.is_empty() => {}
        None => bail!("{} holds no message yet", directory.display()),
        Some(id) => bail!(
            "{} holds no message or post with the id {id:?}. Either its server did not send it, as for a closed \
             channel, or the host refused it",
            directory.display()
        ),
    }
    let text = match json {
        true => escaped(&serde_json::to_string_pretty(&stories)?),
        false => stories.iter().map(|story| telling::tell(story, id)).collect::<Vec<_>>().join("\n\n"),
    };
    match writeln!(std::io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn only_data_dir() -> Result<PathBuf> {
    let entries = std::fs::read_dir("data").into_iter().flatten().flatten();
    let mut found: Vec<_> = entries.map(|entry| entry.path()).filter(|path| path.join("host.db").exists()).collect();
    if found.len() > 1 {
        found.sort();
        bail!("several hosts keep their history here, so choose one with --data-dir: {found:?}");
    }
    found.pop().ok_or_else(|| anyhow::anyhow!("no host keeps its history under data/, so give --data-dir"))
}

/// The same JSON, with no character that a terminal would obey. JSON itself escapes only some of them.
fn escaped(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        match printable(c.encode_utf8(&mut [0; 4])).starts_with(c) {
            true => escaped.push(c),
            false => escaped.push_str(&format!("\\u{:04x}", u32::from(c))),
        }
    }
    escaped
}
