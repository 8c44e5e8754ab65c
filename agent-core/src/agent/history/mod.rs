//! The rows of an agent's history, and what its model is shown of them.

pub mod cut;
pub mod journal;
pub mod size;
pub mod summary;
pub mod transcript;

use prose_routing::Notice;
use serde::{Deserialize, Serialize};

use crate::json::decode;
use crate::model::{Block, Entry, Part};
use crate::store::{MessageId, StoreError};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Row {
    /// A response, a tool result or a notice.
    Entry(Entry),
    Message(MessageId, Entry),
    /// From here on, requests have the prompt with this digest.
    Epoch(String),
    /// A turn ended. The line is shown only if a rewind hides the turn's reply.
    TurnEnd(String),
    /// The line that a rewind left, which no later one hides.
    Rewound(String),
    /// Takes the place of every earlier row. The store only appends, so this is how history is cut.
    Window(Vec<Row>),
    /// Stands for the rows that were cut. It is only ever the first row of a window.
    Summary(Summary),
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub text: String,
    /// Whether some of what was cut is not covered.
    pub has_gap: bool,
}

impl Summary {
    pub fn entry(&self) -> Entry {
        Entry::User(vec![Part::Text(Notice::history_summary(&self.text, self.has_gap).into())])
    }
}

impl Row {
    pub fn into_entry(self) -> Option<Entry> {
        match self {
            Self::Entry(entry) | Self::Message(_, entry) => Some(entry),
            Self::Rewound(line) => Some(Entry::User(vec![Part::Text(line)])),
            Self::Summary(summary) => Some(summary.entry()),
            Self::Epoch(_) | Self::TurnEnd(_) | Self::Window(_) => None,
        }
    }

    /// The content of a message, a notice or a tool result.
    pub fn parts_mut(&mut self) -> Option<&mut Vec<Part>> {
        match self {
            Self::Entry(Entry::User(parts) | Entry::ToolResult { content: parts, .. })
            | Self::Message(_, Entry::User(parts)) => Some(parts),
            _ => None,
        }
    }

    pub fn is_result(&self) -> bool {
        matches!(self, Self::Entry(Entry::ToolResult { .. }))
    }

    pub fn is_response(&self) -> bool {
        matches!(self, Self::Entry(Entry::Assistant(_)))
    }
}

/// The rows in force, from those stored since the latest window began.
pub fn read<'a>(stored: impl Iterator<Item = &'a String>) -> Result<Vec<Row>, StoreError> {
    let mut rows = Vec::new();
    for row in stored {
        match decode("history row", row)? {
            Row::Window(window) => rows = window,
            row => rows.push(row),
        }
    }
    Ok(rows)
}

/// A window belongs to no epoch, so the next request starts one.
pub fn window(mut rows: Vec<Row>) -> Row {
    rows.retain(|row| !matches!(row, Row::Epoch(_)));
    Row::Window(rows)
}

pub fn prompt_digest(rows: &[Row]) -> Option<&String> {
    rows.iter().rev().find_map(|row| if let Row::Epoch(digest) = row { Some(digest) } else { None })
}

/// What the model is shown. Reasoning is signed against all that came before it, so only this epoch's is kept.
pub fn entries(rows: Vec<Row>) -> impl Iterator<Item = Entry> {
    let epoch = rows.iter().rposition(|row| matches!(row, Row::Epoch(_))).unwrap_or(rows.len());
    rows.into_iter().enumerate().filter_map(move |(at, row)| {
        let mut entry = row.into_entry()?;
        if let Entry::Assistant(blocks) = &mut entry
            && at < epoch
        {
            blocks.retain(|block| !matches!(block, Block::Reasoning(_)));
        }
        Some(entry)
    })
}

/// Drops a last response whose calls are still running.
pub fn without_open_calls(mut rows: Vec<Row>) -> Vec<Row> {
    if let Some(at) = rows.iter().rposition(Row::is_response)
        && let Row::Entry(Entry::Assistant(blocks)) = &rows[at]
    {
        let calls = blocks.iter().filter(|block| matches!(block, Block::Call { .. })).count();
        let results = rows[at..].iter().filter(|row| row.is_result()).count();
        if results < calls {
            rows.truncate(at);
        }
    }
    rows
}

/// Removes the latest exchange, and gives the ids of the messages that went with it.
///
/// That is the messages that have had no response, if there are any. Otherwise it is the last response, with the
/// results and notices that it brought. `if_running` says what the running turn has posted.
pub fn rewind(rows: &mut Vec<Row>, if_running: Option<String>) -> Vec<MessageId> {
    let response = rows.iter().rposition(Row::is_response);
    let is_message = |row: &mut Row| matches!(row, Row::Message(..));
    let unanswered = rows.extract_if(response.unwrap_or(0).., is_message);
    let hidden: Vec<_> =
        unanswered.filter_map(|row| if let Row::Message(id, _) = row { Some(id) } else { None }).collect();
    let mut line = None;
    if let Some(at) = response.filter(|_| hidden.is_empty()) {
        for row in rows.split_off(at) {
            match row {
                // The first is that of the response's own turn.
                Row::TurnEnd(posted) => line = line.or(Some(posted)),
                Row::Rewound(_) => rows.push(row),
                _ => {}
            }
        }
        line = line.or(if_running);
    }
    // So that a further rewind into the same turn still knows what it had posted.
    rows.extend(line.clone().map(Row::TurnEnd));
    rows.push(Row::Rewound(line.unwrap_or_else(|| Notice::messages_rewound().into())));
    hidden
}
