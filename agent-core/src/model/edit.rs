//! An entry with some of its content left out. Calls and their results still pair up afterwards.

use serde_json::value::to_raw_value;

use super::{Block, Entry, Part};
use crate::types::notice;

const IN_PLACE_OF_IMAGE: &str = "(image: not shown, since the provider refused it)";

/// The content of a message, a notice or a tool result.
pub fn parts_mut(entry: &mut Entry) -> Option<&mut Vec<Part>> {
    match entry {
        Entry::User(parts) | Entry::ToolResult { content: parts, .. } => Some(parts),
        Entry::Assistant(_) => None,
    }
}

pub fn has_images(entry: &Entry) -> bool {
    let (Entry::User(parts) | Entry::ToolResult { content: parts, .. }) = entry else { return false };
    parts.iter().any(|part| matches!(part, Part::Image { .. }))
}

pub fn has_reasoning(entry: &Entry) -> bool {
    matches!(entry, Entry::Assistant(blocks) if blocks.iter().any(|block| matches!(block, Block::Reasoning(_))))
}

pub fn drop_images(entry: &mut Entry) {
    for part in parts_mut(entry).into_iter().flatten().filter(|part| matches!(part, Part::Image { .. })) {
        *part = Part::Text(IN_PLACE_OF_IMAGE.into());
    }
}

pub fn drop_reasoning(entry: &mut Entry) {
    if let Entry::Assistant(blocks) = entry {
        blocks.retain(|block| !matches!(block, Block::Reasoning(_)));
    }
}

/// Leaves a note in the place of all its words.
pub fn withhold(entry: &mut Entry) {
    let note = String::from(notice::withheld());
    match entry {
        Entry::User(parts) | Entry::ToolResult { content: parts, .. } => *parts = vec![Part::Text(note)],
        Entry::Assistant(blocks) => {
            blocks.retain(|block| matches!(block, Block::Call { .. }));
            for block in blocks.iter_mut() {
                if let Block::Call { arguments, attached, .. } = block {
                    *arguments = to_raw_value(&serde_json::Map::new()).unwrap_or_default();
                    *attached = None;
                }
            }
            blocks.insert(0, Block::Text(note));
        }
    }
}

/// Its content as if a user had written it, which is valid anywhere in a request.
pub fn as_user(entry: Entry) -> Entry {
    let text = |block| match block {
        Block::Text(text) => Some(Part::Text(text)),
        Block::Call { arguments, .. } => Some(Part::Text(arguments.get().to_owned())),
        Block::Reasoning(_) => None,
    };
    match entry {
        Entry::User(parts) | Entry::ToolResult { content: parts, .. } => Entry::User(parts),
        Entry::Assistant(blocks) => Entry::User(blocks.into_iter().filter_map(text).collect()),
    }
}
