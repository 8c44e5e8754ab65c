//! The tool with which an agent searches and reads its whole history.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::parse;
use super::set::definition;
use crate::agent::history::size;
use crate::agent::history::transcript::{self, HISTORY_TOOL};
use crate::agent::turn::Turn;
use crate::content::text_of;
use crate::json::decode;
use crate::message::Message;
use crate::model::ToolDefinition;
use crate::store::{Recall, Recalled, StoreError};

const MAX_ITEMS: u32 = 50;
const MAX_WORDS: usize = 16;
/// Shared among the items of one result, so that asking for fewer shows more of each.
const RESULT_TOKENS: usize = 5000;

pub(super) fn define() -> ToolDefinition {
    let properties = [
        ("query", "string", "Whole words that must all occur, in a message's text, author or channel."),
        ("before", "integer", "Only items below this number, to see older ones."),
        ("around", "integer", "Read the items around this number, in place of a search."),
        ("limit", "integer", "How many items: 10 by default, 50 at most. With fewer, less of each is cut."),
    ];
    let description = "Search all your past messages and responses, however old. Gives the newest matches, numbered.";
    definition(HISTORY_TOOL, description, &properties, &[])
}

#[derive(Deserialize)]
struct Search {
    query: Option<String>,
    before: Option<i64>,
    around: Option<i64>,
    limit: Option<u32>,
}

impl Turn<'_> {
    pub(super) async fn history_tool(&self, arguments: &RawValue) -> Result<String, String> {
        let unread = |error| format!("The host could not read your history: {error}");
        let items = self.recall(parse(arguments)?).await.map_err(unread)?;
        let each = RESULT_TOKENS / items.len().max(1);
        let show = |Recalled { number, is_message, body }| {
            let mut text = match is_message {
                true => text_of(&decode::<Message>("message", &body)?.render(&self.agent.port.config.timezone)),
                false => body,
            };
            size::clip_text(&mut text, each);
            // One line each, so that no message can pose as a further item.
            Ok(format!("#{number} {}", prose_routing::one_line(&text)))
        };
        let lines = items.into_iter().map(show).collect::<Result<Vec<_>, _>>().map_err(unread)?;
        Ok(if lines.is_empty() { "Nothing was found.".into() } else { lines.join("\n") })
    }

    /// Oldest first.
    async fn recall(&self, Search { query, before, around, limit }: Search) -> Result<Vec<Recalled>, StoreError> {
        let (store, agent) = (&self.agent.port.store, &self.agent.port.key);
        let limit = limit.unwrap_or(10).clamp(1, MAX_ITEMS);
        let mut items = match around {
            Some(middle) => {
                let mut items = store.recall(agent, Recall::Before(middle, Vec::new()), limit / 2).await?;
                items.extend(store.recall(agent, Recall::From(middle), limit - limit / 2).await?);
                items
            }
            None => {
                let words = query.iter().flat_map(|query| query.split_whitespace()).take(MAX_WORDS);
                let words: Vec<String> = words.map(Into::into).collect();
                while !words.is_empty() && store.index(transcript::words).await? {}
                store.recall(agent, Recall::Before(before.unwrap_or(i64::MAX), words), limit).await?
            }
        };
        items.sort_by_key(|item| item.number);
        Ok(items)
    }
}
