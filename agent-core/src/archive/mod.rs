//! Reads a data directory, whether or not a host is using it.

mod story;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use self::story::{DraftNow, Lookup, MessageStatus, Story};
use crate::agent::Row;
use crate::json::decode;
use crate::keys;
use crate::model::Entry;
use crate::record::TurnRecord;
use crate::store::sqlite::{DATABASE, FORMAT, format_of};
use crate::store::{MessageId, StoreError};

/// A read-only view of what a [`SqliteStore`](crate::store::SqliteStore) holds. It never holds up a host, and creates no file.
///
/// Each call blocks, and reads the store as it stood at one moment.
#[derive(Clone, Debug)]
pub struct Archive {
    file: PathBuf,
}

/// A finished turn, with its position in the ledger.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct NumberedTurn {
    /// Rises with each turn.
    pub number: i64,
    /// The turn.
    #[serde(flatten)]
    pub record: TurnRecord,
}

impl Archive {
    /// Refuses a directory that holds no store, or one in a newer format.
    pub fn open(directory: &Path) -> Result<Self, StoreError> {
        let refusal = |why| StoreError(format!("cannot read the data directory {}: {why}", directory.display()));
        let file = directory.join(DATABASE).canonicalize().map_err(|error| match error.kind() {
            std::io::ErrorKind::NotFound => refusal(format!("it has no {DATABASE}, so no host has run there")),
            _ => refusal(error.to_string()),
        })?;
        let archive = Self { file };
        archive.read(|_| Ok(())).map_err(|StoreError(why)| refusal(why))?;
        Ok(archive)
    }

    /// What became of a message. One id may name several, on different servers or as edits: the newest 20, oldest first.
    pub fn story(&self, lookup: Lookup<'_>) -> Result<Vec<Story>, StoreError> {
        self.read(|database| story::find(database, lookup))
    }

    /// The newest finished turns of one agent or of all, whose numbers are in this range.
    pub fn turns(&self, agent: Option<&str>, limit: u32, numbers: Range<i64>) -> Result<Vec<NumberedTurn>, StoreError> {
        let whose = if agent.is_some() { "agent = ?1 AND" } else { "" };
        let query =
            format!("SELECT id, record FROM ledger WHERE {whose} id >= ?2 AND id < ?3 ORDER BY id DESC LIMIT ?4");
        self.read(|database| {
            let rows: Vec<(i64, String)> = select(database, &query, (agent, numbers.start, numbers.end, limit))?;
            rows.into_iter().map(|(number, json)| Ok(NumberedTurn { number, record: decode("turn", &json)? })).collect()
        })
    }

    /// The owner of each history: agents' names, and the keys of their forks and replacements.
    pub fn histories(&self) -> Result<Vec<String>, StoreError> {
        // Steps from one owner to the next in the index, where DISTINCT could visit every row.
        let query = "WITH RECURSIVE owners (name) AS (SELECT min(agent) FROM history UNION ALL
                       SELECT (SELECT min(agent) FROM history WHERE agent > name) FROM owners WHERE name NOT NULL)
                     SELECT name FROM owners WHERE name NOT NULL";
        self.read(|database| Ok(select(database, query, [])?.into_iter().map(|(name,)| name).collect()))
    }

    /// Visits each entry of a history, oldest first and one at a time, with the id of the message that it shows, if
    /// any. An agent's name means its present incarnation.
    pub fn walk_entries<E: From<StoreError>>(
        &self,
        agent: &str,
        mut visit: impl FnMut(Option<MessageId>, Entry) -> Result<(), E>,
    ) -> Result<(), E> {
        self.read(|database| {
            // A window only repeats or summarises earlier rows.
            let mut query =
                database.prepare("SELECT entry FROM history WHERE agent = ? AND NOT starts_window ORDER BY id")?;
            for json in query.query_map([incarnation(database, agent)?], |row| row.get::<_, String>(0))? {
                let visited = match decode("history row", &json?)? {
                    Row::Message(id, entry) => visit(Some(id), entry),
                    row => row.into_entry().map_or(Ok(()), |entry| visit(None, entry)),
                };
                if visited.is_err() {
                    return Ok(visited);
                }
            }
            Ok(Ok(()))
        })?
    }

    fn read<T>(&self, work: impl FnOnce(&Connection) -> Result<T, StoreError>) -> Result<T, StoreError> {
        let modified = || self.file.metadata().and_then(|file| file.modified()).ok();
        let before = modified();
        // A host that stopped cleanly has left no log, and SQLite would create one unless told that nothing writes.
        let is_at_rest = !self.file.with_extension("db-wal").exists();
        let path: String = self.file.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")).collect();
        let uri = format!("file:{path}?immutable={}", u8::from(is_at_rest));
        let database = Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
        database.busy_timeout(Duration::from_secs(2))?;
        database.execute_batch("BEGIN")?;
        if format_of(&database, FORMAT)? < FORMAT {
            return Err(StoreError("its format is not up to date; run the host on it once".into()));
        }
        let result = work(&database);
        if is_at_rest && modified() != before {
            return Err(StoreError("a host started while the store was being read; try again".into()));
        }
        result
    }
}

fn select<T>(database: &Connection, query: &str, params: impl Params) -> Result<Vec<T>, StoreError>
where
    T: for<'a> TryFrom<&'a rusqlite::Row<'a>, Error = rusqlite::Error>,
{
    Ok(database.prepare_cached(query)?.query_map(params, |row| T::try_from(row))?.collect::<Result<_, _>>()?)
}

fn state_text(database: &Connection, owner: &str, key: &str) -> Result<Option<String>, StoreError> {
    let mut query = database.prepare_cached("SELECT value FROM state WHERE owner = ? AND key = ?")?;
    Ok(query.query_one([owner, key], |row| row.get(0)).optional()?)
}

fn state<T: DeserializeOwned>(database: &Connection, owner: &str, key: &str) -> Result<Option<T>, StoreError> {
    state_text(database, owner, key)?.map(|json| decode(key, &json)).transpose()
}

/// The owner of the history and state of the agent that has this name or inbox.
fn incarnation(database: &Connection, agent: &str) -> Result<String, StoreError> {
    Ok(state(database, keys::HOST, &(keys::INCARNATION.to_owned() + agent))?.unwrap_or_else(|| agent.to_owned()))
}
