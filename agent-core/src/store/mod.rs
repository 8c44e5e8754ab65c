//! Durable storage. A store holds JSON text and knows nothing of what it means.

mod inbox;
mod memory;
#[cfg(feature = "sqlite")]
pub(crate) mod sqlite;

use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

pub(crate) use inbox::PAGE_BYTES;
pub use inbox::{InboxRow, Lane, Page, Pages};
pub use memory::MemoryStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

/// Where messages, histories and decisions are kept.
///
/// Each method queues its work when it is called, and work is done in the order of the calls. The future only reports
/// the result: dropping it cancels nothing. A write is durable by the time it reports success.
pub trait Store: Send + Sync + 'static {
    /// Applies all of the writes or none. Gives the id of each [`Write::Admit`], or `None` for one whose fingerprint
    /// was already stored.
    fn commit(&self, writes: Vec<Write>) -> Stored<Vec<Option<MessageId>>>;

    /// A message's body, unless it is hidden.
    fn message(&self, id: MessageId) -> Stored<Option<String>>;

    /// Pages of an agent's messages that are not yet done with, all read at one moment.
    fn inbox(&self, agent: &str, pages: Vec<Page>) -> Stored<Pages>;

    /// An agent's history from the start of its latest window, oldest first.
    fn history(&self, agent: &str) -> Stored<Vec<String>>;

    /// Makes one more batch of [`Searchable`] items findable by their words, and says whether any are left. `words`
    /// gives the text in a message's body. This is a step of its own so that storing a message never waits for it.
    fn index(&self, words: fn(&str) -> String) -> Stored<bool>;

    /// Up to `limit` of an agent's [`Searchable`] items, leaving out what is hidden.
    fn recall(&self, agent: &str, what: Recall, limit: u32) -> Stored<Vec<Recalled>>;

    /// The keys and values that an owner has set.
    fn state(&self, owner: &str) -> Stored<Vec<(String, String)>>;
}

/// A store's answer, which comes later.
pub type Stored<T> = BoxFuture<'static, Result<T, StoreError>>;

/// Why a store could not read or write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// The store's number for a message. Numbers rise from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct MessageId(pub i64);

/// A message on its way into an inbox.
#[derive(Clone, Debug)]
pub struct Arrival {
    /// The key of the agent that it belongs to.
    pub agent: Arc<str>,
    /// The queue that it joins.
    pub lane: Lane,
    /// Equal for two deliveries of one message, which then have the same `external_id` too.
    pub fingerprint: Option<[u8; 16]>,
    /// The server's id for the message, by which an operator looks it up.
    pub external_id: Option<String>,
    /// The encoded message.
    pub body: String,
}

/// Something that an agent may look up for ever.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Searchable {
    /// A stored message.
    Message(MessageId),
    /// Any other text.
    Text(String),
}

/// Which [`Searchable`] items to give. Their numbers rise in the order in which they were added.
#[derive(Clone, Debug)]
pub enum Recall {
    /// Those below a number that hold all of the words, newest first. No character has a special meaning. With no
    /// words, all match; with any, only what has been [indexed](Store::index).
    Before(i64, Vec<String>),
    /// Those from a number on, oldest first.
    From(i64),
}

/// A [`Searchable`] item that was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recalled {
    /// Its place among the agent's items.
    pub number: i64,
    /// Whether it is a stored message.
    pub is_message: bool,
    /// The message's body, or the text.
    pub body: String,
}

/// One change. Those of a commit are stored together or not at all.
#[derive(Clone, Debug)]
pub enum Write {
    /// Adds a message to an inbox.
    Admit(Arrival),
    /// Appends to an agent's history. A row that starts a window makes the earlier ones needless for requests.
    History {
        /// The key of the agent that it belongs to.
        agent: Arc<str>,
        /// The encoded row.
        entry: String,
        /// Whether it stands for all earlier rows.
        starts_window: bool,
    },
    /// Appends the record of a finished turn, to be found by any of its messages or by the id of any of its posts.
    Ledger {
        /// The key of the agent that it belongs to.
        agent: Arc<str>,
        /// The encoded record.
        record: String,
        /// The messages that it is found by.
        messages: Vec<MessageId>,
        /// The ids of the posts that it is found by.
        posts: Vec<String>,
    },
    /// Adds to what an agent may look up.
    AddSearchable {
        /// The key of the agent that it belongs to.
        agent: Arc<str>,
        /// What to add.
        item: Searchable,
    },
    /// Hides the newest of an agent's searchable items that is this text.
    HideSearchable {
        /// The key of the agent that it belongs to.
        agent: Arc<str>,
        /// The text to hide.
        text: String,
    },
    /// Sets a key, or with `None` removes it.
    State {
        /// Whose key it is.
        owner: Arc<str>,
        /// The key.
        key: String,
        /// Its new value.
        value: Option<String>,
    },
    /// The message is now in the agent's history.
    Read(MessageId),
    /// The message needs no further turn, and leaves the inbox.
    Done(MessageId),
    /// The messages in this inbox's [`Lane::Quiet`] that come before this one are done with. An agent
    /// whose key is given may still look them up.
    Skip {
        /// The key of the agent that it belongs to.
        agent: Arc<str>,
        /// The first message to keep.
        before: MessageId,
        /// The key of the agent that may look them up.
        searchable_by: Option<Arc<str>>,
    },
    /// A rewind has set the message aside.
    Hide(MessageId),
    /// Removes every key of this owner.
    Forget(Arc<str>),
    /// Every message in this inbox is done with.
    EmptyInbox(Arc<str>),
}

impl Write {
    pub(crate) fn set(owner: &Arc<str>, key: impl Into<String>, value: Option<&impl Serialize>) -> Self {
        Self::State { owner: owner.clone(), key: key.into(), value: value.map(crate::json::encode) }
    }
}
