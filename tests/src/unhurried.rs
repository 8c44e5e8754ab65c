//! SQLite on the paused clock.

use std::future::ready;

use agent_core::store::*;

/// Waits for SQLite's thread on the spot. Otherwise the paused clock would take that wait for idleness, and jump.
pub struct Unhurried(pub SqliteStore);

fn done<T: Send + 'static>(work: Stored<T>) -> Stored<T> {
    Box::pin(ready(futures_executor::block_on(tokio::task::unconstrained(work))))
}

impl Store for Unhurried {
    fn commit(&self, writes: Vec<Write>) -> Stored<Vec<Option<MessageId>>> {
        done(self.0.commit(writes))
    }

    fn message(&self, id: MessageId) -> Stored<Option<String>> {
        done(self.0.message(id))
    }

    fn inbox(&self, agent: &str, pages: Vec<Page>) -> Stored<Pages> {
        done(self.0.inbox(agent, pages))
    }

    fn history(&self, agent: &str) -> Stored<Vec<String>> {
        done(self.0.history(agent))
    }

    fn index(&self, words: fn(&str) -> String) -> Stored<bool> {
        done(self.0.index(words))
    }

    fn recall(&self, agent: &str, what: Recall, limit: u32) -> Stored<Vec<Recalled>> {
        done(self.0.recall(agent, what, limit))
    }

    fn state(&self, owner: &str) -> Stored<Vec<(String, String)>> {
        done(self.0.state(owner))
    }
}
