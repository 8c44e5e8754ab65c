//! Watches over a tune-out: has a reader look at its backlog, and hands that to the agent at the end.

use std::sync::Arc;
use std::time::Duration;

use prose_routing::{Mode, Notice};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::{Ender, Record, Signals};
use crate::agent::STORE_RETRY;
use crate::cause::{Reason, Standing};
use crate::hub::{Hub, RunState};
use crate::json::decode;
use crate::message::{Destination, Message};
use crate::port::Role;
use crate::runs::{RUN_TIMEOUT, Task};
use crate::store::{InboxRow, Lane, MessageId, Page, Pages, StoreError, Write};
use crate::wake::Allowance;

/// The least time between two looks of a reader.
const READER_REST: Duration = Duration::from_secs(60);

/// The task of one tune-out.
pub(super) struct Keeper {
    pub hub: Arc<Hub>,
    pub record: Record,
    pub inbox: Arc<str>,
    pub signals: watch::Sender<Signals>,
    /// Dropped at the very end, which is what [`Hub::end_tune_out`] waits for.
    pub listening: watch::Receiver<Signals>,
}

impl Keeper {
    pub async fn run(mut self) {
        let hub = self.hub.clone();
        let ends_at = self.record.terms.ends_at.map(|time| hub.clock.instant(time));
        let mut listening = self.listening.clone();
        let ender = tokio::select! {
            biased;
            _ = listening.wait_for(|signals| signals.end == Some(Ender::Agent)) => Ender::Agent,
            () = hub.stopping() => return,
            () = async { sleep_until(ends_at.unwrap_or_else(Instant::now)).await }, if ends_at.is_some() => Ender::Time,
            () = self.watch() => Ender::Reader,
        };
        // From here on, new messages go to the agent, so the backlog that is read next is whole.
        hub.update(|state| {
            state.tune_outs.remove(&self.record.channel);
            state.ending_tune_outs.insert(self.record.channel.clone());
        });
        while let Err(error) = self.end(ender).await {
            tracing::error!("cannot store the end of a tune-out: {error}");
            if hub.is_stopping() {
                return;
            }
            sleep(STORE_RETRY).await;
        }
        hub.lock().ending_tune_outs.remove(&self.record.channel);
    }

    /// Looks at the cadence and on a mention, until a reader ends the tune-out.
    async fn watch(&mut self) {
        let mut rested_at = Instant::now();
        while self.signals.borrow().end.is_none() {
            let _ = tokio::time::timeout(
                self.record.terms.cadence,
                self.listening.wait_for(|signals| signals.is_mentioned),
            )
            .await;
            sleep_until(rested_at).await;
            let _ = self.hub.run_state.subscribe().wait_for(|&state| state == RunState::Running).await;
            self.signals.send_modify(|signals| signals.is_mentioned = false);
            match self.look().await {
                Ok(false) => {}
                Ok(true) => rested_at = Instant::now() + READER_REST,
                Err(error) => tracing::error!("cannot read what a tune-out holds: {error}"),
            }
        }
    }

    /// Trims the backlog, and has a reader look at what is new in it. Says whether one did.
    async fn look(&mut self) -> Result<bool, StoreError> {
        let (backlog, dropped, mut writes) = self.backlog().await?;
        let new: Vec<_> = backlog.iter().filter(|row| row.id > self.record.seen).collect();
        let Some(newest) = new.last().map(|row| row.id).or((!writes.is_empty()).then_some(self.record.seen)) else {
            return Ok(false);
        };
        let messages = new.iter().map(|row| decode("message", &row.body)).collect::<Result<Vec<Message>, _>>()?;
        (self.record.seen, self.record.dropped) = (newest, self.record.dropped + dropped);
        writes.push(self.record.write(true));
        self.hub.store.commit(writes).await?;

        let channel = &self.record.channel;
        let (owner, name) = {
            let state = self.hub.lock();
            (state.owner_of(&channel.server).cloned(), state.describe(channel))
        };
        let reader = owner.as_ref().and_then(|owner| owner.config.subconscious.clone());
        let owner = owner.filter(|owner| self.hub.allowance(owner) == Allowance::Everything);
        let (Some(owner), Some(reader), true) = (owner, reader, has_news(&messages)) else { return Ok(false) };
        let order = format!("The messages above are new in {name}, which is tuned out. Use your tools, or do nothing.");
        let adjust = |config: &mut crate::AgentConfig| {
            (config.system_prompt, config.routing) = (reader.system_prompt, Mode::Disabled);
            config.model = reader.model.unwrap_or_else(|| config.model.clone());
        };
        let task = Task { messages, ..Task::new("host", order) };
        // A run that fails has logged why, and its messages stay in the backlog.
        let _ = self.hub.run_ephemeral(&owner, Role::Reader(channel.clone()), adjust, task, RUN_TIMEOUT).await;
        Ok(true)
    }

    /// Moves the newest backlog to the agent's inbox, under a count.
    async fn end(&mut self, ender: Ender) -> Result<(), StoreError> {
        let (hub, channel) = (&self.hub, &self.record.channel);
        hub.decide(channel, self.record.earlier.clone()).await?;
        let (backlog, dropped, mut writes) = self.backlog().await?;
        let (owner, name, is_dm) = hub.update(|state| {
            let is_dm = state.registry.get(channel).is_some_and(|channel| channel.is_dm());
            (state.owner_of(&channel.server).cloned(), state.describe(channel), is_dm)
        });
        let Some(owner) = owner else { return Ok(()) };
        let count = Notice::tune_out_ended(&name, self.record.dropped + dropped + backlog.len(), backlog.len());
        let mut count = Message::wake(Reason::Notice, count, hub.clock.now());
        let messages = backlog.iter().map(|row| decode("message", &row.body)).collect::<Result<Vec<Message>, _>>()?;
        count.cause.reply_to = Some(Destination { channel: channel.clone(), thread: None });
        if is_dm || messages.iter().any(|message| message.cause.standing == Standing::Private) {
            count.cause.standing = Standing::Private;
        }
        // An agent that cancels is awake already, and reads the backlog in its next round, unless that is private.
        let needs_turn = ender != Ender::Agent || count.cause.standing == Standing::Private;
        count.wakes_at = count.wakes_at.filter(|_| needs_turn && has_news(&messages));
        // As one message, or another conversation's turn would read the backlog and answer it there.
        count.content.extend(messages.iter().flat_map(|message| message.render(&owner.config.timezone)));
        writes.push(owner.admit(&count, None));
        writes.extend(backlog.iter().map(|row| Write::Done(row.id)).chain([self.record.write(false)]));
        let stored = hub.store.commit(writes);
        owner.ring();
        stored.await.map(drop)
    }

    /// The newest messages, how many others there are, and the write that drops those.
    async fn backlog(&self) -> Result<(Vec<InboxRow>, usize, Vec<Write>), StoreError> {
        let most = self.record.terms.backlog_cap;
        // One row at least, which marks how far the count goes.
        let page = Page { lane: Lane::Quiet, after: MessageId::default(), most: most.max(1) };
        let pages = {
            // A mention is signalled under this lock, just before its write is queued.
            let _state = self.hub.lock();
            self.hub.store.inbox(&self.inbox, vec![page])
        };
        let Pages { mut rows, skipped } = pages.await?;
        let unwanted = rows.pop_if(|_| most == 0);
        let before = rows.first().map(|row| row.id).or(unwanted.as_ref().map(|row| MessageId(row.id.0 + 1)));
        let dropped = skipped + usize::from(unwanted.is_some());
        let drop = before.filter(|_| dropped > 0).map(|before| Write::Skip {
            agent: self.inbox.clone(),
            before,
            searchable_by: None,
        });
        Ok((rows, dropped, drop.into_iter().collect()))
    }
}

/// An echo of the agent's own post is no reason to wake it or its reader, or each could keep itself awake.
fn has_news(messages: &[Message]) -> bool {
    messages.iter().any(|message| !message.tags.contains("chat:from-self"))
}
