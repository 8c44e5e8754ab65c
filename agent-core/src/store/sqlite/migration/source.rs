//! The old database, read a row at a time, and the notes that one step of the migration leaves for a later one.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OpenFlags, OptionalExtension, Params, Result, Row};

use super::old;
use crate::store::sqlite::reads::text;
use crate::types::MessageId;

const REPORT_EVERY: Duration = Duration::from_secs(3);

/// Notes that grow with the store. SQLite keeps them in a temporary file.
const NOTES: &str = "
    PRAGMA temp_store = FILE;
    CREATE TEMP TABLE wakes (set_at TEXT PRIMARY KEY, conversation TEXT NOT NULL);
    CREATE TEMP TABLE responses (owner TEXT NOT NULL, digest BLOB NOT NULL, audience TEXT NOT NULL);
    CREATE INDEX temp.responses_by_digest ON responses (owner, digest);
    CREATE TEMP TABLE open_posts (agent TEXT NOT NULL, line TEXT NOT NULL);
    BEGIN";

pub struct Source {
    connection: Connection,
    step: Cell<Step>,
}

#[derive(Clone, Copy)]
struct Step {
    name: &'static str,
    done: i64,
    total: i64,
    reported_at: Instant,
}

/// A message that can be read.
pub struct OldMessage {
    pub inbox: String,
    pub is_hidden: bool,
    pub message: old::Message,
}

impl Source {
    pub fn open(file: &Path) -> Result<Self> {
        let connection = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        connection.execute_batch(NOTES)?;
        let step = Step { name: "", done: 0, total: 0, reported_at: Instant::now() };
        Ok(Self { connection, step: Cell::new(step) })
    }

    /// Names the work that the next reports of progress are about, which goes through this table.
    pub fn begin_step(&self, name: &'static str, table: &str) -> Result<()> {
        let total = self.connection.query_one(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))?;
        self.step.set(Step { name, done: 0, total, ..self.step.get() });
        Ok(())
    }

    /// Visits rows of the present step's table, and reports progress.
    pub fn walk(&self, query: &str, values: impl Params, mut visit: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        self.each(query, values, |row| {
            self.count_row();
            visit(row)
        })
    }

    pub fn each(&self, query: &str, values: impl Params, mut visit: impl FnMut(&Row<'_>) -> Result<()>) -> Result<()> {
        let mut statement = self.connection.prepare_cached(query)?;
        let mut rows = statement.query(values)?;
        while let Some(row) = rows.next()? {
            visit(row)?;
        }
        Ok(())
    }

    /// The first row that `read` makes something of.
    pub fn find<T>(
        &self,
        query: &str,
        values: impl Params,
        mut read: impl FnMut(&Row<'_>) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let mut statement = self.connection.prepare_cached(query)?;
        statement.query_map(values, |row| read(row))?.find_map(Result::transpose).transpose()
    }

    /// The text in the first column of the first row.
    pub fn text(&self, query: &str, values: impl Params) -> Result<Option<String>> {
        self.connection.prepare_cached(query)?.query_row(values, |row| text(row, 0)).optional()
    }

    /// Writes to one of the tables of notes.
    pub fn note(&self, statement: &str, values: impl Params) -> Result<()> {
        self.connection.prepare_cached(statement)?.execute(values).map(drop)
    }

    pub fn message(&self, id: MessageId) -> Result<Option<OldMessage>> {
        self.find("SELECT agent, hidden, body FROM messages WHERE id = ?", [id.0], |row| {
            let Some(message) = old::decode(&text(row, 2)?) else { return Ok(None) };
            Ok(Some(OldMessage { inbox: text(row, 0)?, is_hidden: row.get(1)?, message }))
        })
    }

    pub fn state(&self, owner: &str, key: &str) -> Result<Option<String>> {
        self.text("SELECT value FROM state WHERE owner = ? AND key = ?", [owner, key])
    }

    fn count_row(&self) {
        let mut step = self.step.get();
        step.done += 1;
        if step.reported_at.elapsed() >= REPORT_EVERY {
            tracing::info!("migrating the store: {}, {} of {}", step.name, step.done, step.total);
            step.reported_at = Instant::now();
        }
        self.step.set(step);
    }
}
