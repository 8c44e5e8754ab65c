//! An agent's whole history, as JSON Lines.

use std::io::{BufWriter, Write};

use agent_core::Audience;
use agent_core::archive::{Archive, HistoryEntry};
use agent_core::model::{Block, Entry, Part};
use agent_core::store::MessageId;
use anyhow::Result;
use serde::Serialize;

use crate::printable::printable_json;

#[derive(Serialize)]
struct Line {
    #[serde(flatten)]
    said: Said,
    audience: Audience,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Said {
    Summary { content: Vec<Part> },
    User { message_id: MessageId, content: Vec<Part> },
    Host { content: Vec<Part> },
    Assistant { content: Vec<Block> },
    Tool { call_id: String, is_error: bool, content: Vec<Part> },
}

/// Gives the number of lines written.
pub fn write(archive: &Archive, agent: &str, out: impl Write) -> Result<u64> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let mut lines = 0;
    archive.walk_entries(agent, |HistoryEntry { message, entry, audience, is_summary }| -> Result<()> {
        let said = match (entry, message) {
            (Entry::User(content), _) if is_summary => Said::Summary { content },
            (Entry::User(content), Some(message_id)) => Said::User { message_id, content },
            (Entry::User(content), None) => Said::Host { content },
            (Entry::Assistant(content), _) => Said::Assistant { content },
            (Entry::ToolResult { call_id, content, is_error }, _) => Said::Tool { call_id, is_error, content },
        };
        let line = Line { said, audience };
        lines += 1;
        // A call's arguments are kept as the model wrote them, with any line breaks between their tokens.
        Ok(writeln!(out, "{}", printable_json(serde_json::to_string(&line)?.replace(['\n', '\r'], " ")))?)
    })?;
    out.flush()?;
    Ok(lines)
}
