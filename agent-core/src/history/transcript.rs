//! History as plain text, for searching and summarising.

use prose_routing::defang;

use crate::model::{Block, Entry};
use crate::types::text_of;

pub const HISTORY_TOOL: &str = "history";

/// What an agent may look up of an entry. Its own searches are left out, as each would find itself.
pub fn text(entry: &Entry) -> Option<String> {
    let line = |block: &Block| match block {
        Block::Text(text) => Some(format!("[history] You wrote: {}", defang(text))),
        Block::Call { name, arguments, .. } if name != HISTORY_TOOL => {
            Some(format!("[history] You called {}", defang(&format!("{name} {arguments}"))))
        }
        _ => None,
    };
    let text = match entry {
        Entry::User(parts) => text_of(parts),
        Entry::Assistant(blocks) => blocks.iter().filter_map(line).collect::<Vec<_>>().join("\n"),
        Entry::ToolResult { content, .. } => format!("[history] A tool gave: {}", defang(&text_of(content))),
    };
    (!text.is_empty()).then_some(text)
}
