//! An agent's history, and the writes that wait for its next commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::stream::BoxStream;
use prose_routing::Notice;
use serde::Serialize;

use super::{size, transcript};
use crate::agent::history::{self, Row};
use crate::json::{encode, hex_digest};
use crate::model::{Conversation, Entry, Event, Model, ModelError, Part, Prompt};
use crate::port::Port;
use crate::store::{MessageId, Searchable, Store, StoreError, Write};

/// Writes are staged, and committed together before the agent next acts on the world. A turn's messages, its response
/// and its first publish attempt therefore cost one sync.
pub(crate) struct Journal {
    agent: Arc<str>,
    store: Arc<dyn Store>,
    staged: Vec<Write>,
    /// The latest staged value of each of the agent's keys.
    state: BTreeMap<String, Option<String>>,
    epoch: Option<Epoch>,
    message_tokens: usize,
    /// How many windows this run has started. A place among the rows means nothing once it changes.
    windows: u64,
    /// While a changed window is on trial, the rows as they would be without the change.
    fallback: Option<Vec<Row>>,
}

/// A stretch of history under one system prompt and tool list, within which each request extends the last.
struct Epoch {
    prompt_digest: String,
    conversation: Box<dyn Conversation>,
    prompt_tokens: usize,
    history_tokens: usize,
}

impl Epoch {
    fn push(&mut self, entry: &Entry) {
        self.history_tokens += size::of_entry(entry);
        self.conversation.push(entry);
    }
}

impl Journal {
    pub fn new(port: &Port) -> Self {
        let (agent, store, budget) = (port.key.clone(), port.store.clone(), &port.config.context);
        // The floor leaves room for a header or a notice.
        let message_tokens = budget.message_tokens.min(budget.tokens / 4).max(256) as usize;
        Self {
            agent,
            store,
            staged: Vec::new(),
            state: BTreeMap::new(),
            epoch: None,
            message_tokens,
            windows: 0,
            fallback: None,
        }
    }

    /// Estimates of the next request's prompt and history, in tokens.
    pub fn size(&self) -> (usize, usize) {
        self.epoch.as_ref().map_or((0, 0), |epoch| (epoch.prompt_tokens, epoch.history_tokens))
    }

    pub fn windows(&self) -> u64 {
        self.windows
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
        let (conversation, prompt_tokens) = (model.open(prompt), size::of_prompt(prompt));
        let epoch = self.epoch.insert(Epoch { prompt_digest, conversation, prompt_tokens, history_tokens: 0 });
        history::entries(rows).for_each(|entry| epoch.push(&entry));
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
        let rows: Vec<_> = history::without_open_calls(rows).into_iter().map(disown).collect();
        for entry in rows.iter().cloned().filter_map(Row::into_entry) {
            self.add_searchable(transcript::text(&entry).map(Searchable::Text));
        }
        self.start_window(rows);
        Ok(())
    }

    /// Hides the latest exchange from later requests. `if_running` stands in for a reply of the running turn.
    pub async fn rewind(&mut self, if_running: Option<Notice>) -> Result<(), StoreError> {
        let mut rows = self.window().await?;
        let response = rows.iter().rfind(|row| row.is_response()).cloned().and_then(Row::into_entry);
        let hidden = history::rewind(&mut rows, if_running.map(String::from));
        if let Some(text) = response.filter(|_| hidden.is_empty()).and_then(|entry| transcript::text(&entry)) {
            self.stage(Write::HideSearchable { agent: self.agent.clone(), text });
        }
        self.staged.extend(hidden.into_iter().map(Write::Hide));
        self.start_window(rows);
        Ok(())
    }

    pub fn append(&mut self, entry: Entry) {
        if let Entry::Assistant(_) = entry {
            self.add_searchable(transcript::text(&entry).map(Searchable::Text));
        }
        self.push(Row::Entry(entry));
    }

    pub fn append_message(&mut self, id: MessageId, content: Vec<Part>) {
        self.add_searchable(Some(Searchable::Message(id)));
        self.push(Row::Message(id, Entry::User(content)));
    }

    pub fn tell(&mut self, notices: impl IntoIterator<Item = impl Into<String>>) {
        notices.into_iter().for_each(|notice| self.append(Entry::User(vec![Part::Text(notice.into())])));
    }

    pub fn end_turn(&mut self, if_rewound: Notice) {
        self.push(Row::TurnEnd(if_rewound.into()));
    }

    pub fn set(&mut self, key: impl Into<String>, value: &impl Serialize) {
        self.state.insert(key.into(), Some(encode(value)));
    }

    pub fn unset(&mut self, key: impl Into<String>) {
        self.state.insert(key.into(), None);
    }

    pub fn stage(&mut self, write: Write) {
        self.staged.push(write);
    }

    /// On failure the writes stay staged for the next commit.
    pub async fn commit(&mut self) -> Result<(), StoreError> {
        if !self.staged.is_empty() || !self.state.is_empty() {
            let write = |(key, value)| Write::State { owner: self.agent.clone(), key, value };
            let writes = self.staged.iter().cloned().chain(self.state.clone().into_iter().map(write));
            self.store.commit(writes.collect()).await?;
            (self.staged, self.state) = Default::default();
        }
        Ok(())
    }

    /// The rows in force, staged ones included.
    pub async fn window(&self) -> Result<Vec<Row>, StoreError> {
        let staged = self.staged.iter().filter_map(|write| match write {
            Write::History { entry, .. } => Some(entry),
            _ => None,
        });
        history::read(self.store.history(&self.agent).await?.iter().chain(staged))
    }

    /// Puts `rows` in the place of the rows in force. The journal must then be opened again.
    pub fn start_window(&mut self, rows: Vec<Row>) {
        (self.epoch, self.windows) = (None, self.windows + 1);
        self.staged.retain(|write| !matches!(write, Write::History { starts_window: true, .. }));
        self.stage_row(&history::window(rows));
    }

    /// Makes the windows that start from now on provisional, until [`end_trial`](Self::end_trial).
    pub async fn begin_trial(&mut self) -> Result<(), StoreError> {
        if self.fallback.is_none() {
            self.fallback = Some(self.window().await?);
        }
        Ok(())
    }

    /// Keeps or undoes the provisional windows.
    pub fn end_trial(&mut self, has_worked: bool) {
        if let Some(rows) = self.fallback.take().filter(|_| !has_worked) {
            self.start_window(rows);
        }
    }

    fn add_searchable(&mut self, item: Option<Searchable>) {
        self.staged.extend(item.map(|item| Write::AddSearchable { agent: self.agent.clone(), item }));
    }

    fn push(&mut self, mut row: Row) {
        size::clip(&mut row, self.message_tokens);
        self.stage_row(&row);
        self.fallback.iter_mut().for_each(|rows| rows.push(row.clone()));
        if let (Some(epoch), Some(entry)) = (&mut self.epoch, row.into_entry()) {
            epoch.push(&entry);
        }
    }

    fn stage_row(&mut self, row: &Row) {
        let starts_window = matches!(row, Row::Window(_));
        self.stage(Write::History { agent: self.agent.clone(), entry: encode(row), starts_window });
    }
}
