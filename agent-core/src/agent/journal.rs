//! An agent's history, and the writes that wait for its next commit.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use prose_routing::Notice;
use serde::Serialize;

use super::history::{self, Row};
use crate::model::{Conversation, Entry, Event, Model, ModelError, Part, Prompt};
use crate::port::Port;
use crate::store::{MessageId, Store, StoreError, Write, encode, hex_digest};

/// Writes are staged, and committed together before the agent next acts on the world. A turn's messages, its response
/// and its first publish attempt therefore cost one sync.
pub(crate) struct Journal {
    agent: Arc<str>,
    store: Arc<dyn Store>,
    staged: Vec<Write>,
    epoch: Option<Epoch>,
}

/// A stretch of history under one system prompt and tool list, within which each request extends the last.
struct Epoch {
    prompt_digest: String,
    conversation: Box<dyn Conversation>,
}

impl Journal {
    pub fn new(port: &Port) -> Self {
        Self { agent: port.key.clone(), store: port.store.clone(), staged: Vec::new(), epoch: None }
    }

    pub fn is_open(&self) -> bool {
        self.epoch.is_some()
    }

    /// Makes `prompt` the one in force, starting a new epoch if it differs from the last.
    pub async fn open(&mut self, model: &dyn Model, prompt: &Prompt) -> Result<(), StoreError> {
        let prompt_digest = hex_digest(&(model.info().id, prompt));
        if self.epoch.as_ref().is_some_and(|epoch| epoch.prompt_digest == prompt_digest) {
            return Ok(());
        }
        let mut rows = self.window().await?;
        if history::prompt_digest(&rows) != Some(&prompt_digest) {
            rows.push(Row::Epoch(prompt_digest.clone()));
            self.stage_row(&Row::Epoch(prompt_digest.clone()));
        }
        let mut conversation = model.open(prompt);
        history::entries(rows).for_each(|entry| conversation.push(&entry));
        self.epoch = Some(Epoch { prompt_digest, conversation });
        Ok(())
    }

    /// One attempt at a response to the history so far.
    pub fn respond(&mut self) -> BoxStream<'static, Result<Event, ModelError>> {
        self.epoch.as_mut().expect("a turn opens the journal before each request").conversation.respond()
    }

    /// Begins this history with another agent's, as far as that is stored.
    pub async fn inherit(&mut self, parent: &Port) -> Result<(), StoreError> {
        let rows = Self::new(parent).window().await?;
        // Without their ids, so that a rewind here cannot hide the parent's messages.
        let disown = |row| if let Row::Message(_, entry) = row { Row::Entry(entry) } else { row };
        self.start_window(history::without_open_calls(rows).into_iter().map(disown).collect());
        Ok(())
    }

    /// Hides the latest exchange from later requests. `if_running` stands in for a reply of the running turn.
    pub async fn rewind(&mut self, if_running: Option<Notice>) -> Result<(), StoreError> {
        let mut rows = self.window().await?;
        let hidden = history::rewind(&mut rows, if_running.map(String::from));
        self.staged.extend(hidden.into_iter().map(Write::Hide));
        self.start_window(rows);
        Ok(())
    }

    pub fn append(&mut self, entry: Entry) {
        self.push(Row::Entry(entry));
    }

    pub fn append_message(&mut self, id: MessageId, content: Vec<Part>) {
        self.push(Row::Message(id, Entry::User(content)));
    }

    pub fn tell(&mut self, notices: impl IntoIterator<Item = impl Into<String>>) {
        notices.into_iter().for_each(|notice| self.append(Entry::User(vec![Part::Text(notice.into())])));
    }

    pub fn end_turn(&mut self, if_rewound: Notice) {
        self.push(Row::TurnEnd(if_rewound.into()));
    }

    pub fn set(&mut self, key: &str, value: &impl Serialize) {
        self.staged.retain(|write| !matches!(write, Write::State { key: earlier, .. } if earlier == key));
        self.stage(Write::set(&self.agent, key, Some(value)));
    }

    pub fn unset(&mut self, key: impl Into<String>) {
        self.stage(Write::State { owner: self.agent.clone(), key: key.into(), value: None });
    }

    pub fn stage(&mut self, write: Write) {
        self.staged.push(write);
    }

    /// On failure the writes stay staged for the next commit.
    pub async fn commit(&mut self) -> Result<(), StoreError> {
        if !self.staged.is_empty() {
            self.store.commit(self.staged.clone()).await?;
            self.staged.clear();
        }
        Ok(())
    }

    async fn window(&mut self) -> Result<Vec<Row>, StoreError> {
        self.commit().await?;
        history::read(self.store.history(&self.agent).await?)
    }

    fn start_window(&mut self, rows: Vec<Row>) {
        self.epoch = None;
        self.stage_row(&history::window(rows));
    }

    fn push(&mut self, row: Row) {
        self.stage_row(&row);
        if let (Some(epoch), Some(entry)) = (&mut self.epoch, row.into_entry()) {
            epoch.conversation.push(&entry);
        }
    }

    fn stage_row(&mut self, row: &Row) {
        let starts_window = matches!(row, Row::Window(_));
        self.stage(Write::History { agent: self.agent.clone(), entry: encode(row), starts_window });
    }
}
