//! What the model and the server have received, and what they are to send.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use serde_json::Value;

use crate::model::{Reply, Request};

/// Turns something that never happens into a failure.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Seen {
    /// The requests of turns. Those for summaries are left out.
    pub requests: Vec<Request>,
    /// Each reply goes to the first request that holds its word.
    pub script: Vec<(String, Reply)>,
    /// Every frame that the host has sent to the server.
    pub frames: Vec<Value>,
    /// Frames that the server sends once its channels are registered.
    pub outbox: VecDeque<Value>,
}

impl Seen {
    /// The params of each frame with this method.
    pub fn received(&self, method: &str) -> impl Iterator<Item = &Value> {
        self.frames.iter().filter(move |frame| frame["method"] == method).map(|frame| &frame["params"])
    }

    /// The channel of each post that holds `word`.
    pub fn posts_of(&self, word: &str) -> Vec<String> {
        let posts = self.received("channels/publish").filter(|post| post["content"].to_string().contains(word));
        posts.map(|post| post["channelId"].as_str().unwrap().to_owned()).collect()
    }
}

#[derive(Default)]
pub struct Shared {
    seen: Mutex<Seen>,
    changed: Condvar,
}

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap()
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut Seen) -> T) -> T {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    #[track_caller]
    pub fn wait_for<T>(&self, what: &str, find: impl Fn(&Seen) -> Option<T>) -> T {
        let (seen, _) = self.changed.wait_timeout_while(self.lock(), PATIENCE, |seen| find(seen).is_none()).unwrap();
        let found = find(&seen);
        let last_request = seen.requests.last().map(Request::text);
        drop(seen);
        let Some(found) = found else { panic!("waited in vain for {what}. The last request was {last_request:?}") };
        found
    }
}
