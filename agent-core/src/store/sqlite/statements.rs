//! What each write, and each page of an inbox, comes to in SQL.

use rusqlite::{Connection, Row, params};

use super::search;
use crate::store::{Arrival, InboxRow, Lane, MessageId, Page, Pages, Write};

pub(super) fn read_page(database: &Connection, agent: &str, page: Page, pages: &mut Pages) -> rusqlite::Result<()> {
    const LATER: &str = "inbox.agent = ? AND lane = ? AND inbox.id > ?";
    let (lane, params) = (page.lane, (agent, page.lane as u8, page.after.0));
    let order = if lane == Lane::Quiet { "DESC" } else { "ASC" };
    let query = format!("SELECT id, read, body FROM inbox JOIN messages USING (id) WHERE {LATER} ORDER BY id {order}");
    let row = |row: &Row<'_>| Ok(InboxRow { id: MessageId(row.get(0)?), lane, read: row.get(1)?, body: row.get(2)? });
    let taken = pages.fill(page, database.prepare_cached(&query)?.query_map(params, row)?)?;
    if lane == Lane::Quiet && taken > 0 {
        let count = format!("SELECT count(*) FROM inbox WHERE {LATER}");
        let all: u32 = database.prepare_cached(&count)?.query_one(params, |row| row.get(0))?;
        pages.skipped = all as usize - taken;
    }
    Ok(())
}

fn admit(database: &Connection, arrival: &Arrival) -> rusqlite::Result<Option<MessageId>> {
    let Arrival { agent, lane, fingerprint, external_id, body } = arrival;
    let external_id = external_id.as_deref().unwrap_or_default();
    let insert =
        "INSERT INTO messages (agent, fingerprint, external_id, body) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";
    if database.prepare_cached(insert)?.execute(params![agent, fingerprint, external_id, body])? == 0 {
        return Ok(None);
    }
    let id = database.last_insert_rowid();
    database.prepare_cached("INSERT INTO inbox (id, agent, lane) VALUES (?, ?, ?)")?.execute((
        id,
        agent,
        *lane as u8,
    ))?;
    Ok(Some(MessageId(id)))
}

/// `Some` for an admission.
pub(super) fn apply(database: &Connection, write: &Write) -> rusqlite::Result<Option<Option<MessageId>>> {
    let execute = |sql, params: &[&dyn rusqlite::ToSql]| database.prepare_cached(sql)?.execute(params);
    let done = match write {
        Write::Admit(arrival) => return admit(database, arrival).map(Some),
        Write::History { agent, entry, starts_window } => execute(
            "INSERT INTO history (agent, starts_window, entry) VALUES (?, ?, ?)",
            &[agent, starts_window, entry],
        ),
        Write::Ledger { agent, record, messages, posts } => {
            execute("INSERT INTO ledger (agent, record) VALUES (?, ?)", &[agent, record])?;
            let turn = database.last_insert_rowid();
            for message in messages {
                execute("REPLACE INTO ledger_messages VALUES (?, ?)", &[&message.0, &turn])?;
            }
            posts.iter().try_fold(0, |_, post| execute("REPLACE INTO ledger_posts VALUES (?, ?)", &[post, &turn]))
        }
        Write::AddSearchable { agent, item } => search::add(database, agent, item),
        Write::HideSearchable { agent, text } => search::hide(database, agent, text),
        Write::State { owner, key, value: Some(value) } => {
            execute("REPLACE INTO state VALUES (?, ?, ?)", &[owner, key, value])
        }
        Write::State { owner, key, value: None } => {
            execute("DELETE FROM state WHERE owner = ? AND key = ?", &[owner, key])
        }
        Write::Read(id) => execute("UPDATE inbox SET read = 1 WHERE id = ?", &[&id.0]),
        Write::Done(id) => execute("DELETE FROM inbox WHERE id = ?", &[&id.0]),
        Write::Skip { agent, before, searchable_by } => {
            let lane = Lane::Quiet as u8;
            if let Some(key) = searchable_by {
                let insert = "INSERT INTO searchable (agent, message)
                              SELECT ?, id FROM inbox WHERE agent = ? AND lane = ? AND id < ? ORDER BY id";
                execute(insert, &[key, agent, &lane, &before.0])?;
            }
            execute("DELETE FROM inbox WHERE agent = ? AND lane = ? AND id < ?", &[agent, &lane, &before.0])
        }
        Write::Hide(id) => execute("UPDATE messages SET hidden = 1 WHERE id = ?", &[&id.0]),
        Write::Forget(owner) => execute("DELETE FROM state WHERE owner = ?", &[owner]),
        Write::EmptyInbox(agent) => execute("DELETE FROM inbox WHERE agent = ?", &[agent]),
    };
    done.map(|_| None)
}
