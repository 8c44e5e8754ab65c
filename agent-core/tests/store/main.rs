//! What every store promises, and what the SQLite store adds.
#![cfg(feature = "sqlite")]

mod search;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use agent_core::store::{Arrival, InboxRow, Lane, MemoryStore, MessageId, Page, SqliteStore, Store, Write};

async fn on_each_store(check: impl AsyncFn(&dyn Store)) {
    check(&MemoryStore::default()).await;
    let directory = tempfile::tempdir().unwrap();
    check(&SqliteStore::open(directory.path()).unwrap()).await;
}

fn arrival(agent: &str, fingerprint: Option<u8>, body: &str) -> Write {
    Write::Admit(Arrival {
        agent: agent.into(),
        fingerprint: fingerprint.map(|byte| [byte; 16]),
        lane: if body.starts_with("quiet") { Lane::Quiet } else { Lane::Own },
        external_id: None,
        body: body.into(),
    })
}

fn entry(agent: &str, entry: &str) -> Write {
    Write::History { agent: agent.into(), entry: entry.into(), starts_window: false }
}

fn set(owner: &str, key: &str, value: Option<&str>) -> Write {
    Write::State { owner: owner.into(), key: key.into(), value: value.map(Into::into) }
}

async fn inbox(store: &dyn Store, agent: &str, after: MessageId) -> Vec<InboxRow> {
    store.inbox(agent, vec![Page { lane: Lane::Own, after, most: 10 }]).await.unwrap().rows
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[tokio::test]
async fn a_fingerprint_is_admitted_once_even_after_its_message_is_done() {
    on_each_store(async |store| {
        let arrivals = [Some(1), Some(1), None, None].map(|fingerprint| arrival("a", fingerprint, "x"));
        let ids = store.commit(arrivals.into()).await.unwrap();
        assert_eq!(ids, [Some(1), None, Some(2), Some(3)].map(|id| id.map(MessageId)));
        store.commit((1..=3).map(|id| Write::Done(MessageId(id))).collect()).await.unwrap();
        let ids = store.commit(vec![arrival("a", Some(1), "x"), arrival("a", Some(2), "x")]).await.unwrap();
        assert_eq!(ids, [None, Some(MessageId(4))]);
    })
    .await;
}

#[tokio::test]
async fn an_inbox_holds_its_agents_messages_in_order_until_they_are_done() {
    on_each_store(async |store| {
        let arrivals = [("a", "1"), ("b", "2"), ("a", "3"), ("a", "4")].map(|(agent, body)| arrival(agent, None, body));
        store.commit(arrivals.into()).await.unwrap();
        let [first, third, unknown] = [1, 3, 99].map(MessageId);
        store
            .commit(vec![Write::Read(first), Write::Done(third), Write::Read(third), Write::Done(unknown)])
            .await
            .unwrap();
        let row = |id: i64, read| InboxRow { id: MessageId(id), lane: Lane::Own, read, body: id.to_string() };
        assert_eq!(inbox(store, "a", MessageId(0)).await, [row(1, true), row(4, false)]);
        assert_eq!(inbox(store, "a", first).await, [row(4, false)]);
        assert_eq!(inbox(store, "c", MessageId(0)).await, []);
    })
    .await;
}

#[tokio::test]
async fn state_belongs_to_its_owner_and_the_last_write_wins() {
    on_each_store(async |store| {
        let writes = [("z", Some("1")), ("gone", Some("1")), ("z", Some("2")), ("gone", None), ("k", Some("007"))];
        store.commit(writes.map(|(key, value)| set("a", key, value)).into()).await.unwrap();
        store.commit(vec![set("", "z", Some("3")), set("b", "z", None)]).await.unwrap();
        assert_eq!(store.state("a").await.unwrap(), [("k".into(), "007".into()), ("z".into(), "2".into())]);
        assert_eq!(store.state("").await.unwrap(), [("z".into(), "3".into())]);
    })
    .await;
}

#[tokio::test]
async fn work_is_done_in_the_order_of_the_calls_whether_or_not_it_is_awaited() {
    on_each_store(async |store| {
        let entries: Vec<String> = (0..100).map(|number| format!("é\0{number}")).collect();
        entries.iter().for_each(|text| drop(store.commit(vec![entry("a", text), entry("b", "other")])));
        assert_eq!(store.history("a").await.unwrap(), entries);
    })
    .await;
}

#[tokio::test]
async fn a_second_host_is_refused_until_the_first_has_gone_and_then_finds_all_its_work() {
    let directory = tempfile::tempdir().unwrap();
    let first = SqliteStore::open(directory.path()).unwrap();
    let refusal = SqliteStore::open(directory.path()).err().unwrap().0;
    assert!(refusal.contains("another host is using it"), "{refusal}");
    drop(first.commit(vec![arrival("a", Some(1), "x")]));
    drop(first.commit(vec![entry("a", "kept"), set("a", "k", Some("v"))]));
    drop(first);

    let second = SqliteStore::open(directory.path()).unwrap();
    assert_eq!(second.history("a").await.unwrap(), ["kept"]);
    assert_eq!(second.state("a").await.unwrap().len(), 1);
    assert_eq!(inbox(&second, "a", MessageId(0)).await.len(), 1);
    assert_eq!(second.commit(vec![arrival("a", Some(1), "x")]).await.unwrap(), [None]);
}

#[test]
fn only_its_owner_can_read_the_data_even_in_a_directory_that_was_already_there() {
    let existing = tempfile::tempdir().unwrap();
    let made = existing.path().join("data/ada");
    let _stores = [existing.path(), &made].map(|directory| SqliteStore::open(directory).unwrap());
    assert_eq!(mode(&made), 0o700);
    assert_eq!(["host.db", "host.db-wal"].map(|file| mode(&existing.path().join(file))), [0o600; 2]);
}

#[test]
fn a_newer_format_or_a_foreign_file_is_refused_and_left_as_it_is() {
    for why in ["newer mcpl-host", "not a database"] {
        let directory = tempfile::tempdir().unwrap();
        let file = directory.path().join("host.db");
        if why == "not a database" {
            std::fs::write(&file, "some notes ".repeat(100)).unwrap();
        } else {
            rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 999).unwrap();
        }
        let before = std::fs::read(&file).unwrap();
        let refusal = SqliteStore::open(directory.path()).err().unwrap().0;
        assert!(refusal.contains(why) && refusal.contains(directory.path().to_str().unwrap()), "{refusal}");
        assert!(std::fs::read(&file).unwrap() == before);
    }
}

#[tokio::test]
async fn a_page_has_the_oldest_wakes_and_the_newest_quiet_messages_and_is_bounded_in_bytes() {
    on_each_store(async |store| {
        let large = "x".repeat(5 << 20);
        let bodies = ["wake", "quiet", "quiet", &large, "quiet", &large, "wake", "quiet"];
        store.commit(bodies.map(|body| arrival("a", None, body)).into()).await.unwrap();
        let read = async |most| {
            let pages = Lane::ALL.map(|lane| Page { lane, after: MessageId(0), most });
            let pages = store.inbox("a", pages.into()).await.unwrap();
            (pages.rows.iter().map(|row| row.id.0).collect::<Vec<_>>(), pages.skipped)
        };
        assert_eq!(read(2).await, (vec![1, 4, 5, 8], 2));
        store.commit(vec![Write::Skip { agent: "a".into(), before: MessageId(5), searchable_by: None }]).await.unwrap();
        assert_eq!(read(10).await, (vec![1, 4, 5, 6, 8], 0));
    })
    .await;
}
