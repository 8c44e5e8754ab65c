//! The store on disk: its format, and the thread that writes it.

mod search;
mod statements;

use std::fs::{DirBuilder, File, TryLockError};
use std::path::Path;
use std::sync::mpsc;
use std::thread::JoinHandle;

use rusqlite::{Connection, Row};
use tokio::sync::oneshot;

use self::statements::{apply, read_page};
use super::{MessageId, Page, Pages, Recall, Recalled, Store, StoreError, Stored, Write};

pub(crate) const DATABASE: &str = "host.db";
pub(crate) const FORMAT: usize = MIGRATIONS.len();

/// Entry `n` takes a database from format version `n` to `n + 1`. A released entry never changes.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE messages (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, fingerprint BLOB,
                           hidden INTEGER NOT NULL DEFAULT 0, external_id TEXT NOT NULL, body TEXT NOT NULL);
    -- Servers' ids mostly rise, so a burst touches few pages. By the fingerprint alone it would touch one a message.
    CREATE UNIQUE INDEX messages_by_external_id ON messages (external_id, fingerprint);
    CREATE TABLE inbox (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, lane INTEGER NOT NULL,
                        read INTEGER NOT NULL DEFAULT 0);
    CREATE INDEX inbox_by_agent ON inbox (agent, lane);
    CREATE TABLE history (id INTEGER PRIMARY KEY, agent TEXT NOT NULL,
                          starts_window INTEGER NOT NULL DEFAULT 0, entry TEXT NOT NULL);
    CREATE INDEX history_windows ON history (agent) WHERE starts_window;
    CREATE INDEX history_by_agent ON history (agent);
    CREATE TABLE ledger (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, record TEXT NOT NULL);
    CREATE INDEX ledger_by_agent ON ledger (agent);
    CREATE TABLE ledger_messages (message INTEGER, turn INTEGER, PRIMARY KEY (message, turn)) WITHOUT ROWID;
    CREATE TABLE ledger_posts (post TEXT, turn INTEGER, PRIMARY KEY (post, turn)) WITHOUT ROWID;
    CREATE TABLE searchable (id INTEGER PRIMARY KEY, agent TEXT NOT NULL, message INTEGER, text TEXT);
    CREATE INDEX searchable_by_agent ON searchable (agent);
    CREATE VIRTUAL TABLE searchable_words USING fts5 (agent, words, content = '');
    CREATE TABLE state (owner TEXT, key TEXT, value TEXT NOT NULL, PRIMARY KEY (owner, key)) WITHOUT ROWID;
"];

/// The log is copied back this often, once the replies have gone. It then starts over, and a sync that overwrites a file
/// is quicker than one that extends it.
const COMMITS_PER_CHECKPOINT: u32 = 100;

/// A SQLite database with one writer, which commits all the work that is waiting with a single sync.
pub struct SqliteStore {
    // Dropped first, which ends the writer's loop. Callers bound the queue by awaiting their work.
    jobs: mpsc::Sender<Job>,
    _writer: Writer,
    _lock: File,
}

/// Runs inside the group's transaction, and returns what to do once the group's fate is known.
type Job = Box<dyn FnOnce(&Connection) -> Done + Send>;
type Done = (Result<(), StoreError>, Box<dyn FnOnce(Result<(), StoreError>)>);

struct Writer(Option<JoinHandle<()>>);

impl SqliteStore {
    /// Opens `host.db` in `directory`, which is created for its owner alone if need be. Refuses a directory that
    /// another host is using.
    pub fn open(directory: &Path) -> Result<Self, StoreError> {
        Self::open_in(directory)
            .map_err(|error| StoreError(format!("cannot use the data directory {}: {error}", directory.display())))
    }

    fn open_in(directory: &Path) -> Result<Self, Box<dyn std::error::Error>> {
        let (mut builder, mut private) = (DirBuilder::new(), File::options());
        #[cfg(unix)]
        {
            std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
            std::os::unix::fs::OpenOptionsExt::mode(&mut private, 0o600);
        }
        builder.recursive(true).create(directory)?;
        let lock = File::create(directory.join("host.lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => "another host is using it; stop that host or choose another directory".into(),
            TryLockError::Error(error) => error.to_string(),
        })?;
        // A directory that was already there may be open to others. SQLite gives its other files this one's mode.
        let file = directory.join(DATABASE);
        private.append(true).create(true).open(&file)?;
        let mut database = Connection::open(file)?;
        migrate(&mut database, MIGRATIONS)?;
        database.set_prepared_statement_cache_capacity(64);
        let (jobs, queue) = mpsc::channel();
        let writer = std::thread::Builder::new().name("store".into()).spawn(move || serve(&database, &queue))?;
        Ok(Self { jobs, _writer: Writer(Some(writer)), _lock: lock })
    }

    fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Stored<T> {
        let (reply, result) = oneshot::channel();
        // If the writer has gone, the reply is dropped with the job and the future says so.
        let _ = self.jobs.send(Box::new(move |database| {
            let value = in_transaction(database).and_then(|()| work(database)).map_err(StoreError::from);
            let status = value.as_ref().map(drop).map_err(Clone::clone);
            (status, Box::new(move |group| drop(reply.send(group.and(value)))))
        }));
        Box::pin(async { result.await.unwrap_or_else(|_| Err(StoreError("the store's writer has stopped".into()))) })
    }

    fn select<T: Send + 'static>(
        &self,
        query: &'static str,
        params: impl rusqlite::Params + Send + 'static,
        read: fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Stored<Vec<T>> {
        self.run(move |database| database.prepare_cached(query)?.query_map(params, read)?.collect())
    }
}

impl Store for SqliteStore {
    fn commit(&self, writes: Vec<Write>) -> Stored<Vec<Option<MessageId>>> {
        self.run(move |database| writes.iter().filter_map(|write| apply(database, write).transpose()).collect())
    }

    fn message(&self, id: MessageId) -> Stored<Option<String>> {
        let rows = self.select("SELECT body FROM messages WHERE id = ? AND NOT hidden", [id.0], |row| row.get(0));
        Box::pin(async { Ok(rows.await?.pop()) })
    }

    fn inbox(&self, agent: &str, wanted: Vec<Page>) -> Stored<Pages> {
        let agent = agent.to_owned();
        self.run(move |database| {
            let mut pages = Pages::default();
            wanted.into_iter().try_for_each(|page| read_page(database, &agent, page, &mut pages))?;
            Ok(pages)
        })
    }

    fn history(&self, agent: &str) -> Stored<Vec<String>> {
        let query = "SELECT entry FROM history WHERE agent = ?1
                     AND id >= (SELECT coalesce(max(id), 0) FROM history WHERE agent = ?1 AND starts_window) ORDER BY id";
        self.select(query, [agent.to_owned()], |row| row.get(0))
    }

    fn index(&self, words: fn(&str) -> String) -> Stored<bool> {
        self.run(move |database| search::index(database, words))
    }

    fn recall(&self, agent: &str, what: Recall, limit: u32) -> Stored<Vec<Recalled>> {
        let agent = agent.to_owned();
        self.run(move |database| search::recall(database, &agent, what, limit))
    }

    fn state(&self, owner: &str) -> Stored<Vec<(String, String)>> {
        self.select("SELECT key, value FROM state WHERE owner = ? ORDER BY key", [owner.to_owned()], |row| {
            row.try_into()
        })
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        // Queued work is finished before the directory is unlocked.
        let _ = self.0.take().map(JoinHandle::join);
    }
}

impl From<rusqlite::Error> for StoreError {
    fn from(error: rusqlite::Error) -> Self {
        Self(error.to_string())
    }
}

/// The database's format version, unless that is beyond `newest`.
pub(crate) fn format_of(database: &Connection, newest: usize) -> Result<usize, StoreError> {
    let version: u32 = database.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version as usize > newest {
        return Err(StoreError(format!("it has format version {version}, from a newer mcpl-host; upgrade to open it")));
    }
    Ok(version as usize)
}

fn migrate(database: &mut Connection, migrations: &[&str]) -> Result<(), StoreError> {
    let version = format_of(database, migrations.len())?;
    // SQLite's own checkpoint holds up the commit that it follows, so it is left for floods: a log of 32 MB.
    database.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
         PRAGMA wal_autocheckpoint = 8000; PRAGMA journal_size_limit = 40000000",
    )?;
    for (migration, next) in migrations.iter().zip(1u32..).skip(version) {
        let transaction = database.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "user_version", next)?;
        transaction.commit()?;
    }
    Ok(())
}

fn serve(database: &Connection, queue: &mpsc::Receiver<Job>) {
    let mut commits = 0;
    while let Ok(first) = queue.recv() {
        let changes = database.total_changes();
        // Taken before any of it runs, so that a steady flow of work cannot put off the commit.
        let group: Vec<Job> = [first].into_iter().chain(queue.try_iter()).collect();
        let (statuses, replies): (Vec<_>, Vec<_>) = group.into_iter().map(|job| job(database)).unzip();
        let fate = statuses.into_iter().collect::<Result<(), _>>().and_then(|()| Ok(step(database, "COMMIT")?));
        if !database.is_autocommit() {
            let _ = database.execute_batch("ROLLBACK");
        }
        replies.into_iter().for_each(|reply| reply(fate.clone()));
        commits += u32::from(database.total_changes() != changes);
        if commits == COMMITS_PER_CHECKPOINT {
            commits = 0;
            // If this fails, the log grows until a later one works.
            let _ = database.execute_batch("PRAGMA wal_checkpoint(PASSIVE)");
        }
    }
}

/// Each job checks, because SQLite ends a transaction by itself after some errors, a full disk among them.
fn in_transaction(database: &Connection) -> rusqlite::Result<()> {
    if database.is_autocommit() { step(database, "BEGIN") } else { Ok(()) }
}

fn step(database: &Connection, statement: &str) -> rusqlite::Result<()> {
    database.prepare_cached(statement)?.execute([]).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_database_is_migrated_with_its_rows() {
        let mut database = Connection::open_in_memory().unwrap();
        migrate(&mut database, MIGRATIONS).unwrap();
        database.execute("INSERT INTO history (agent, entry) VALUES ('a', 'kept')", []).unwrap();
        let later = [MIGRATIONS, &["ALTER TABLE history ADD COLUMN added TEXT DEFAULT 'new'"]].concat();
        migrate(&mut database, &later).unwrap();
        let row: (String, String) =
            database.query_one("SELECT entry, added FROM history", [], |row| row.try_into()).unwrap();
        assert_eq!(row, ("kept".into(), "new".into()));
        assert!(migrate(&mut database, MIGRATIONS).unwrap_err().0.contains("newer mcpl-host"));
    }

    #[tokio::test]
    async fn a_commit_that_fails_part_way_writes_nothing_and_the_store_carries_on() {
        let directory = tempfile::tempdir().unwrap();
        let store = SqliteStore::open(directory.path()).unwrap();
        store.run(|database| database.execute_batch("DROP TABLE ledger")).await.unwrap();
        let entry = |entry: &str| Write::History { agent: "a".into(), entry: entry.into(), starts_window: false };
        let record = Write::Ledger { agent: "a".into(), record: "{}".into(), messages: vec![], posts: vec![] };
        store.commit(vec![entry("lost"), record]).await.unwrap_err();
        store.commit(vec![entry("kept")]).await.unwrap();
        assert_eq!(store.history("a").await.unwrap(), ["kept"]);
    }
}
