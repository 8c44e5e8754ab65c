//! What was said lately, and the tool that reads it.

use std::collections::VecDeque;

use mcpl_proto::{Content, Tool, ToolCallParams, ToolCallResult};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::to_raw_value;

use super::Channel;

const TOOL: &str = "recent_messages";
const MAX_MESSAGES: usize = 200;
const MAX_CHARS: usize = 4000;
const DEFAULT_LIMIT: usize = 20;

/// The latest messages of all channels, oldest first.
#[derive(Default)]
pub struct History(VecDeque<(Channel, String)>);

impl History {
    pub fn record(&mut self, channel: Channel, author: &str, text: &str) {
        if self.0.len() == MAX_MESSAGES {
            self.0.pop_front();
        }
        let mark = if text.chars().nth(MAX_CHARS).is_some() { " [cut]" } else { "" };
        self.0.push_back((channel, format!("[{channel}] {author:.40}: {text:.MAX_CHARS$}{mark}")));
    }

    pub fn tool() -> Tool {
        let description = "Reads the room's latest messages, oldest first, including any that you missed while a \
                           channel was closed.";
        let schema = json!({
            "type": "object",
            "properties": {
                "channel": { "enum": Channel::ALL.map(Channel::id), "description": "Leave out to read all." },
                "limit": { "type": "integer", "minimum": 1, "maximum": MAX_MESSAGES, "default": DEFAULT_LIMIT },
            },
        });
        let input_schema = to_raw_value(&schema).expect("a JSON value can be written");
        Tool { name: TOOL.to_owned(), description: description.to_owned(), input_schema, ..Default::default() }
    }

    /// The answer to `tools/call`.
    pub fn call(&self, call: &ToolCallParams) -> ToolCallResult {
        let outcome = self.read(call);
        let is_error = outcome.is_err();
        let (Ok(text) | Err(text)) = outcome;
        ToolCallResult { content: vec![Content::text(text)], is_error, ..Default::default() }
    }

    fn read(&self, call: &ToolCallParams) -> Result<String, String> {
        if call.name != TOOL {
            return Err(format!("there is no tool `{:.64}`: the room has {TOOL}", call.name));
        }
        let query: Option<Query> = serde_json::from_str(call.arguments.get()).map_err(|error| error.to_string())?;
        let Query { channel, limit } = query.unwrap_or_default();
        let wanted: Option<Channel> = channel.map(|id| id.parse()).transpose()?;
        let matching = self.0.iter().filter(|(channel, _)| wanted.is_none_or(|wanted| wanted == *channel));
        let newest = matching.rev().take(limit.unwrap_or(DEFAULT_LIMIT).max(1));
        let mut lines: Vec<&str> = newest.map(|(_, line)| line.as_str()).collect();
        lines.reverse();
        Ok(if lines.is_empty() { "Nothing has been said yet.".to_owned() } else { lines.join("\n") })
    }
}

#[derive(Default, Deserialize)]
struct Query {
    channel: Option<String>,
    limit: Option<usize>,
}
