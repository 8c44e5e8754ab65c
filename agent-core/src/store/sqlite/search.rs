//! The full-text index of what each agent may look up.
//!
//! Each word is indexed under its agent and its audience, so a search never meets another audience's matches.

use std::sync::Arc;

use rusqlite::{Connection, Result, Row, named_params};

use super::reads::{name_number, text};
use crate::store::words::{merge, words_in};
use crate::store::{Recall, Recalled};

/// Few enough that the messages behind a batch wait only milliseconds.
const BATCH: u32 = 2000;

/// The numbers of an agent's name and of an audience's.
#[derive(Clone, Copy)]
struct Scope {
    agent: i64,
    audience: i64,
}

pub(super) fn index(database: &Connection, words: fn(&str) -> String) -> Result<bool> {
    let mut select = database.prepare_cached(
        "SELECT searchable.id, agent, audience, message NOT NULL, coalesce(text, body)
         FROM searchable LEFT JOIN messages ON messages.id = message
         WHERE searchable.id > (SELECT coalesce(max(id), 0) FROM searchable_words_docsize)
         ORDER BY searchable.id LIMIT ?",
    )?;
    let read = |row: &Row<'_>| {
        let scope = Scope { agent: row.get(1)?, audience: row.get(2)? };
        let text = if row.get(3)? { words(&text(row, 4)?) } else { text(row, 4)? };
        Ok((row.get(0)?, scope.terms(&text)))
    };
    let batch: Vec<(i64, String)> = select.query_map([BATCH], read)?.collect::<Result<_>>()?;
    let mut insert = database.prepare_cached("INSERT INTO searchable_words (rowid, words) VALUES (?, ?)")?;
    for (number, terms) in &batch {
        insert.execute((number, terms))?;
    }
    Ok(batch.len() == BATCH as usize)
}

pub(super) fn recall(
    database: &Connection,
    agent: &str,
    audiences: &[Arc<str>],
    what: &Recall,
    limit: u32,
) -> Result<Vec<Recalled>> {
    let Some(agent) = name_number(database, agent)? else { return Ok(Vec::new()) };
    let mut found = Vec::new();
    for audience in audiences {
        if let Some(audience) = name_number(database, audience)? {
            found.extend(Scope { agent, audience }.recall(database, what, limit)?);
        }
    }
    Ok(merge(found, what, limit))
}

impl Scope {
    fn recall(self, database: &Connection, what: &Recall, limit: u32) -> Result<Vec<Recalled>> {
        let (from, condition, number, query) = match what {
            Recall::From(first) => ("searchable", "searchable.id >= :number ORDER BY searchable.id", first, None),
            Recall::Before(end, words) if words.is_empty() => {
                ("searchable", "searchable.id < :number ORDER BY searchable.id DESC", end, None)
            }
            Recall::Before(end, words) => (
                "searchable_words CROSS JOIN searchable ON searchable.id = searchable_words.rowid",
                "searchable_words MATCH :query AND searchable_words.rowid < :number
                 ORDER BY searchable_words.rowid DESC",
                end,
                Some(self.query(words)),
            ),
        };
        let mut select = database.prepare_cached(&format!(
            "SELECT searchable.id, message NOT NULL, coalesce(text, body) AS found
             FROM {from} LEFT JOIN messages ON messages.id = message AND NOT hidden
             WHERE found NOT NULL AND agent = :agent AND audience = :audience AND {condition} LIMIT :limit"
        ))?;
        let values =
            named_params! {":agent": self.agent, ":audience": self.audience, ":number": number, ":limit": limit};
        let mut values = values.to_vec();
        if let Some(query) = &query {
            values.push((":query", query));
        }
        let read = |row: &Row<'_>| Ok(Recalled { number: row.get(0)?, is_message: row.get(1)?, body: text(row, 2)? });
        select.query_map(&values[..], read)?.collect()
    }

    /// Each word becomes a string, in which the query language sees no operators.
    fn query(self, words: &[String]) -> String {
        words.iter().map(|word| format!("\"{}\" ", self.terms(word))).collect()
    }

    /// A text's words as the index holds them.
    fn terms(self, text: &str) -> String {
        let prefix = format!(" {}x{}x", self.agent, self.audience);
        words_in(text).flat_map(|word| [prefix.as_str(), word]).collect()
    }
}
