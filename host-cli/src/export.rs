//! An agent's whole history, as JSON Lines.

use std::io::{BufWriter, Write};

use agent_core::archive::Archive;
use agent_core::model::{Block, Entry, Part};
use agent_core::store::MessageId;
use anyhow::Result;
use serde::Serialize;

use crate::printable::printable_json;

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Line {
    User { message_id: MessageId, content: Vec<Part> },
    Host { content: Vec<Part> },
    Assistant { content: Vec<Block> },
    Tool { call_id: String, is_error: bool, content: Vec<Part> },
}

/// Gives the number of lines written.
pub fn write(archive: &Archive, agent: &str, out: impl Write) -> Result<u64> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let mut lines = 0;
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
