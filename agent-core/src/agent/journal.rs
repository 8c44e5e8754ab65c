//! An agent's history, and the writes that wait for its next commit.

use std::sync::Arc;

use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};

use crate::model::{Block, Conversation, Entry, Event, Model, ModelError, Part, Prompt};
use crate::store::{Store, StoreError, Write, decode, encode, hex_digest};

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

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Row<E> {
    Epoch(String),
    Entry(E),
}

impl Journal {
    pub fn new(agent: Arc<str>, store: Arc<dyn Store>) -> Self {
        Self { agent, store, staged: Vec::new(), epoch: None }
    }

    /// Makes `prompt` the one in force, starting a new epoch if it differs from the last.
    pub async fn open(&mut self, model: &dyn Model, prompt: &Prompt) -> Result<(), StoreError> {
        let prompt_digest = hex_digest(&(model.info().id, prompt));
        if self.epoch.as_ref().is_some_and(|epoch| epoch.prompt_digest == prompt_digest) {
            return Ok(());
        }
        self.commit().await?;
        let stored = self.store.history(&self.agent).await?;
        let rows = stored.into_iter().map(|row| decode("history row", &row)).collect::<Result<Vec<Row<Entry>>, _>>()?;
        let last_epoch = rows.iter().rposition(|row| matches!(row, Row::Epoch(_)));
        let start = last_epoch.filter(|&at| matches!(&rows[at], Row::Epoch(digest) if *digest == prompt_digest));
        if start.is_none() {
            self.stage_row(&Row::Epoch(prompt_digest.clone()));
        }
        let mut conversation = model.open(prompt);
        for (at, row) in rows.into_iter().enumerate() {
            let Row::Entry(mut entry) = row else { continue };
            // Reasoning is signed against the prompt that it was written under, and is rejected under any other.
            if let Entry::Assistant(blocks) = &mut entry
                && start.is_none_or(|start| at < start)
            {
                blocks.retain(|block| !matches!(block, Block::Reasoning(_)));
            }
            conversation.push(&entry);
        }
        self.epoch = Some(Epoch { prompt_digest, conversation });
        Ok(())
    }

    /// One attempt at a response to the history so far.
    pub fn respond(&mut self) -> BoxStream<'static, Result<Event, ModelError>> {
        self.epoch.as_mut().expect("a turn opens the journal before its first request").conversation.respond()
    }

    pub fn append(&mut self, entry: &Entry) {
        self.stage_row(&Row::Entry(entry));
        if let Some(epoch) = &mut self.epoch {
            epoch.conversation.push(entry);
        }
    }

    pub fn tell(&mut self, notices: impl IntoIterator<Item = impl Into<String>>) {
        for notice in notices {
            self.append(&Entry::User(vec![Part::Text(notice.into())]));
        }
    }

    pub fn set(&mut self, key: &str, value: &impl Serialize) {
        self.staged.retain(|write| !matches!(write, Write::State { key: earlier, .. } if earlier == key));
        self.stage(Write::set(&self.agent, key, Some(value)));
    }

    pub fn unset(&mut self, key: impl Into<String>) {
        self.stage(Write::State { owner: self.agent.clone(), key: key.into(), value: None });
    }

    pub fn record(&mut self, record: &impl Serialize) {
        self.stage(Write::Ledger { agent: self.agent.clone(), record: encode(record) });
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

    fn stage_row(&mut self, row: &Row<&Entry>) {
        self.stage(Write::History { agent: self.agent.clone(), entry: encode(row) });
    }
}
