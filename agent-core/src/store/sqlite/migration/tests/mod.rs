//! Migrates copies of the data directories that format 1's own binary wrote.

mod damage;
mod golden;
mod unusual;

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::Connection;
use tempfile::TempDir;

use crate::spec::Audiences;
use crate::store::archive::{Archive, Lookup, Story};
use crate::store::format::{self, Format, Record, Row, Window};
use crate::store::{Lane, Page, SqliteStore, Store};
use crate::types::{Audience, ConversationId, Destination, Message, MessageId, RowId, Venue};

const SHARED: &str = "shared";
const BEA: &str = "channel:chat:chat:dm:bea";
const MIXED: &str = "mixed";

/// A copy of a golden directory, still in format 1.
struct Old(TempDir);

struct Migrated {
    store: SqliteStore,
    old: Old,
}

impl Old {
    fn copy_of(name: &str) -> Self {
        let copy = tempfile::tempdir().unwrap();
        let golden = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/golden/format-1").join(name);
        for file in golden.read_dir().unwrap().map(Result::unwrap) {
            std::fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
        }
        Self(copy)
    }

    fn open(&self, file: &str) -> Connection {
        Connection::open(self.0.path().join(file)).unwrap()
    }

    fn edited(self, statements: &str) -> Self {
        self.open("host.db").execute_batch(statements).unwrap();
        self
    }

    fn migrate(self) -> Migrated {
        self.migrate_with(&[])
    }

    fn migrate_with(self, assignments: &[(&str, &str)]) -> Migrated {
        let mut audiences = Audiences::default();
        assignments.iter().for_each(|(name, pattern)| audiences.add(name, pattern));
        Migrated { store: SqliteStore::open_with(self.0.path(), &audiences).unwrap(), old: self }
    }
}

impl Migrated {
    fn column(&self, file: &str, query: &str) -> Vec<String> {
        let database = self.old.open(file);
        let mut statement = database.prepare(query).unwrap();
        statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    /// Those of every message, row, record, searchable item and key that has this word. A key with none is the host's.
    fn audiences_with(&self, word: &str) -> BTreeSet<String> {
        let query = format!(
            "SELECT audience FROM (
                 SELECT body ->> '$.cause.audience' AS audience, body FROM messages
                 UNION SELECT name, body FROM log JOIN names ON names.id = audience
                 UNION SELECT name, text FROM searchable JOIN names ON names.id = audience
                 UNION SELECT record ->> 'audience', record FROM turns
                 UNION SELECT CASE WHEN key GLOB 'tool-state:*' THEN after ->> 1 WHEN key GLOB 'window:*' THEN after ->> '$'
                                   ELSE coalesce(after ->> '$[0][0]', after ->> 0, 'host') END, body
                       FROM (SELECT *, substr(key, instr(key, ':') + 1) AS after FROM state)
             ) WHERE instr(body, '{word}')"
        );
        self.column("host.db", &query).into_iter().collect()
    }

    #[track_caller]
    fn assert_audiences(&self, words: &str, audiences: &[&str]) {
        for word in words.split_whitespace() {
            assert_eq!(self.audiences_with(word), audiences.iter().map(|&it| it.to_owned()).collect(), "{word}");
        }
    }

    async fn window(&self, audience: &str) -> Window {
        self.record(&Audience::from(audience.to_owned())).await.unwrap_or_default()
    }

    /// The rows that a request would show, as text.
    async fn shown(&self, audience: &str) -> String {
        let rows = self.store.log("ada", audience, self.window(audience).await.shown_after, usize::MAX).await.unwrap();
        let rows = rows.iter().map(|row| Row::from_body(&row.body).unwrap()).filter(Row::is_shown);
        rows.map(|row| format!("{:?}\n", row.entry)).collect()
    }

    async fn rows(&self, audience: &str) -> Vec<Row> {
        let rows = self.store.log("ada", audience, RowId(0), usize::MAX).await.unwrap();
        rows.iter().map(|row| Row::from_body(&row.body).unwrap()).collect()
    }

    async fn record<R: Record>(&self, key: &R::Key) -> Option<R> {
        format::load(&self.store, "ada", key).await.unwrap()
    }

    /// Each with whether it has been read.
    async fn waiting(&self, queue: &str) -> Vec<(Message, bool)> {
        let page = |lane| Page { queue: queue.into(), lane, after: MessageId(0), most: 100 };
        let pages = self.store.inbox("ada", Lane::ALL.map(page).into()).await.unwrap();
        let rows = pages.into_iter().flat_map(|page| page.rows);
        rows.map(|row| (Message::from_body(&row.body).unwrap(), row.is_read)).collect()
    }

    fn archive(&self) -> Archive {
        Archive::open(self.old.0.path()).unwrap()
    }

    fn story(&self, id: &str) -> Story {
        self.archive().story(Lookup::Id(id)).unwrap().remove(0)
    }
}

fn place(channel: &str) -> Destination {
    channel_registry::ChannelRef::new("chat", channel).into()
}

fn conversation(audience: &str, channel: &str) -> ConversationId {
    ConversationId { audience: audience.to_owned().into(), venue: Venue::at(place(channel)) }
}
