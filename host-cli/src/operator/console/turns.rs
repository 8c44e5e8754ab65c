//! Finished turns, each with the message that it answered.

use agent_core::archive::{Archive, NumberedTurn};
use agent_core::model::Part;
use agent_core::{Handle, Message};
use anyhow::Result;
use serde::{Deserialize, Serialize};

const MOST_TURNS: u32 = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    agent: Option<String>,
    limit: Option<u32>,
    before: Option<i64>,
    after: Option<i64>,
}

#[derive(Clone, Serialize)]
pub struct Turn {
    #[serde(flatten)]
    turn: NumberedTurn,
    /// The latest of its causes' messages.
    prompt: Option<Prompt>,
}

#[derive(Clone, Serialize)]
struct Prompt {
    author: Option<String>,
    /// The start of the message.
    text: String,
}

/// Newest first. The ledger is read on another thread, so that no agent waits for it.
pub async fn list(host: &Handle, archive: &Archive, Query { agent, limit, before, after }: Query) -> Result<Vec<Turn>> {
    let (archive, limit) = (archive.clone(), limit.unwrap_or(20).clamp(1, MOST_TURNS));
    let numbers = after.map_or(0, |after| after.saturating_add(1))..before.unwrap_or(i64::MAX);
    let found = tokio::task::spawn_blocking(move || archive.turns(agent.as_deref(), limit, numbers)).await??;
    let mut turns = Vec::new();
    for turn in found {
        let message = match turn.record.causes.iter().filter_map(|cause| cause.message).max() {
            Some(id) => host.message(None, id).await?,
            None => None,
        };
        turns.push(Turn { turn, prompt: message.map(prompt) });
    }
    Ok(turns)
}

fn prompt(Message { author, content, .. }: Message) -> Prompt {
    let text = content.iter().find_map(|part| if let Part::Text(text) = part { Some(text.as_str()) } else { None });
    let text = text.unwrap_or_default();
    let text = text.char_indices().nth(1000).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]));
    Prompt { author: author.map(|author| author.name), text }
}
