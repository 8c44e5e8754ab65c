//! The queues that one conversation reads: its own, and what its audience and the shared one overhear.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Logs, Resources};
use crate::attention::{self, Queue, Waiting};
use crate::history::{Budget, Log, size};
use crate::model::Entry;
use crate::spec::AgentConfig;
use crate::store::StoreError;
use crate::store::format::{Row, RowKind};
use crate::types::{Destination, MessageId, Standing, notice};

#[derive(Clone)]
pub(crate) struct Inbox {
    pub own: Arc<Mutex<Queue>>,
    /// That of its audience. For the audience's background conversation, this is `own`.
    pub background: Arc<Mutex<Queue>>,
    /// In a shared conversation, this is `background`.
    pub shared_background: Arc<Mutex<Queue>>,
}

impl Inbox {
    pub async fn refresh(&self, resources: &Resources) -> Result<(), StoreError> {
        let mut queues = vec![&*self.own, &*self.background, &*self.shared_background];
        queues.dedup_by(|one, other| std::ptr::eq(*one, *other));
        let is_withdrawn = |waiting: &Waiting| resources.attention.subjects.is_withdrawn(&waiting.message);
        loop {
            attention::refresh(&queues, &resources.storage).await?;
            // The commit that withdrew them takes them out of the store. Their going makes room for more.
            let withdrawn = queues.iter().flat_map(|queue| queue.lock().close_where(is_withdrawn));
            if withdrawn.count() == 0 {
                return Ok(());
            }
        }
    }

    /// Puts a backlog of notices that is too long to load at once in the logs, page by page.
    pub async fn read_backlog(
        &self,
        logs: &Logs,
        resources: &Resources,
        config: &AgentConfig,
    ) -> Result<(), StoreError> {
        while self.background.lock().has_more_notices() || self.shared_background.lock().has_more_notices() {
            self.catch_up(logs, resources, config, None, &[]);
            self.refresh(resources).await?;
        }
        Ok(())
    }

    /// Puts what has been overheard in the logs, where every turn that branches from now on sees it. That includes
    /// the debounced messages of `place`, and of `wakes`. Gives the messages of the turn's own audience.
    pub(super) fn catch_up(
        &self,
        logs: &Logs,
        resources: &Resources,
        config: &AgentConfig,
        place: Option<&Destination>,
        wakes: &[MessageId],
    ) -> Vec<MessageId> {
        let overhear = |queue: &Mutex<Queue>, log: &Log| {
            let mut queue = queue.lock();
            let is_overheard = |waiting: &&Waiting| {
                let cause = &waiting.message.cause;
                let is_wanted = wakes.contains(&waiting.id) || place.is_some() && cause.reply_to.as_ref() == place;
                !waiting.is_read && (!waiting.wakes() || cause.standing == Standing::Ambient && is_wanted)
            };
            let overheard: Vec<&Waiting> = queue.scheduler.all().filter(is_overheard).collect();
            let mut rows: Vec<Row> =
                overheard.iter().filter_map(|waiting| row_of(waiting, resources, config)).collect();
            let read: Vec<MessageId> = overheard.iter().map(|waiting| waiting.id).collect();
            let (owed, done): (Vec<_>, Vec<_>) = read.iter().partition(|id| wakes.contains(id));
            let mut writes = [queue.mark_read(owed), queue.close(done)].concat();
            if let Some((missed, forget)) = queue.take_missed(&resources.storage.agent) {
                rows.insert(
                    0,
                    Row::line(RowKind::Notice, notice::messages_skipped(missed), resources.runtime.clock.now()),
                );
                writes.push(forget);
            }
            log.append(&queue.key, rows, writes);
            read
        };
        if !Arc::ptr_eq(&self.background, &self.shared_background) {
            overhear(&self.shared_background, &logs.shared);
        }
        overhear(&self.background, &logs.own)
    }
}

/// What history keeps of a message. A wake with no content leaves nothing, and nor does a withdrawn message.
pub(super) fn row_of(waiting: &Waiting, resources: &Resources, config: &AgentConfig) -> Option<Row> {
    if !resources.attention.subjects.claim(&waiting.message) {
        return None;
    }
    let content = Some(waiting.message.render(&config.timezone)).filter(|content| !content.is_empty())?;
    let kind = if waiting.message.is_outside() { RowKind::Message(waiting.id) } else { RowKind::Notice };
    let mut entry = Entry::User(content);
    size::clip(&mut entry, Budget::message_tokens(&config.context));
    Some(Row::new(kind, entry, resources.runtime.clock.now()))
}
