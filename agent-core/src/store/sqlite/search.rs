//! What each agent may look up in the SQLite store, and its full-text index.

use rusqlite::{Connection, Result, Row, params};

use crate::json::hex_digest;
use crate::store::{Recall, Recalled, Searchable};

/// Few enough that the messages behind a batch wait only milliseconds.
const BATCH: u32 = 2000;

pub(super) fn add(database: &Connection, agent: &str, item: &Searchable) -> Result<usize> {
    let (message, text) = match item {
        Searchable::Message(id) => (Some(id.0), None),
        Searchable::Text(text) => (None, Some(text)),
    };
    let insert = "INSERT INTO searchable (agent, message, text) VALUES (?, ?, ?)";
    database.prepare_cached(insert)?.execute(params![agent, message, text])
}

/// The row stays, so that its number is never used again.
pub(super) fn hide(database: &Connection, agent: &str, text: &str) -> Result<usize> {
    let update = "UPDATE searchable SET text = NULL
                  WHERE id = (SELECT id FROM searchable WHERE agent = ? AND text = ? ORDER BY id DESC LIMIT 1)";
    database.prepare_cached(update)?.execute([agent, text])
}

pub(super) fn index(database: &Connection, words: fn(&str) -> String) -> Result<bool> {
    let mut select = database.prepare_cached(
        "SELECT searchable.id, searchable.agent, text, body FROM searchable LEFT JOIN messages ON messages.id = message
         WHERE searchable.id > (SELECT coalesce(max(id), 0) FROM searchable_words_docsize) ORDER BY searchable.id LIMIT ?",
    )?;
    let batch: Vec<(i64, String, Option<String>, Option<String>)> =
        select.query_map([BATCH], |row| row.try_into())?.collect::<Result<_>>()?;
    let mut insert = database.prepare_cached("INSERT INTO searchable_words (rowid, agent, words) VALUES (?, ?, ?)")?;
    for (id, agent, text, body) in &batch {
        let text = body.as_deref().map(words).or_else(|| text.clone());
        // As a digest, the agent's name is one word of the index that no other name shares.
        insert.execute(params![id, hex_digest(agent), text])?;
    }
    Ok(batch.len() == BATCH as usize)
}

pub(super) fn recall(database: &Connection, agent: &str, what: Recall, limit: u32) -> Result<Vec<Recalled>> {
    let (from, condition, number, subject) = match what {
        Recall::From(first) => {
            ("searchable", "searchable.agent = ? AND searchable.id >= ? ORDER BY searchable.id", first, agent.into())
        }
        Recall::Before(end, words) if words.is_empty() => {
            ("searchable", "searchable.agent = ? AND searchable.id < ? ORDER BY searchable.id DESC", end, agent.into())
        }
        Recall::Before(end, words) => (
            "searchable_words CROSS JOIN searchable ON searchable.id = searchable_words.rowid",
            "searchable_words MATCH ? AND searchable_words.rowid < ? ORDER BY searchable_words.rowid DESC",
            end,
            query(agent, &words),
        ),
    };
    let select = format!(
        "SELECT searchable.id, message NOT NULL, coalesce(text, body) AS found
         FROM {from} LEFT JOIN messages ON messages.id = message AND NOT hidden
         WHERE found NOT NULL AND {condition} LIMIT ?"
    );
    let read = |row: &Row| Ok(Recalled { number: row.get(0)?, is_message: row.get(1)?, body: row.get(2)? });
    database.prepare_cached(&select)?.query_map(params![subject, number, limit], read)?.collect()
}

/// Each word becomes a string, in which the query language sees no operators.
fn query(agent: &str, words: &[String]) -> String {
    let strings: Vec<_> = words.iter().map(|word| format!("\"{}\"", word.replace(['"', '\0'], " "))).collect();
    format!("agent : \"{}\" AND words : ({})", hex_digest(&agent), strings.join(" "))
}
