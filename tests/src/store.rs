//! A store whose writes a test can fail or keep waiting.

use std::future::ready;

use agent_core::store::{MemoryStore, MessageId, Page, Pages, Recall, Recalled, Store, StoreError, Stored, Write};
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct TestStore {
    contents: MemoryStore,
    disk: watch::Sender<Disk>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Disk {
    #[default]
    Working,
    /// Writes fail.
    Full,
    /// Writes are applied, but not reported until the disk changes.
    Stalled,
}

impl TestStore {
    pub async fn set(&self, disk: Disk) {
        self.disk.send_replace(disk);
        crate::settle().await;
    }

    fn write<T: Send + 'static>(&self, write: impl FnOnce(&MemoryStore) -> Stored<T>) -> Stored<T> {
        if *self.disk.borrow() == Disk::Full {
            return Box::pin(ready(Err(StoreError("the disk is full".into()))));
        }
        let (written, mut disk) = (write(&self.contents), self.disk.subscribe());
        Box::pin(async move {
            let _ = disk.wait_for(|&disk| disk != Disk::Stalled).await;
            written.await
        })
    }
}

impl Store for TestStore {
    fn commit(&self, writes: Vec<Write>) -> Stored<Vec<Option<MessageId>>> {
        self.write(|contents| contents.commit(writes))
    }

    fn message(&self, id: MessageId) -> Stored<Option<String>> {
        self.contents.message(id)
    }

    fn inbox(&self, agent: &str, pages: Vec<Page>) -> Stored<Pages> {
        self.contents.inbox(agent, pages)
    }

    fn history(&self, agent: &str) -> Stored<Vec<String>> {
        self.contents.history(agent)
    }

    fn index(&self, words: fn(&str) -> String) -> Stored<bool> {
        self.contents.index(words)
    }

    fn recall(&self, agent: &str, what: Recall, limit: u32) -> Stored<Vec<Recalled>> {
        self.contents.recall(agent, what, limit)
    }

    fn state(&self, owner: &str) -> Stored<Vec<(String, String)>> {
        self.contents.state(owner)
    }
}
