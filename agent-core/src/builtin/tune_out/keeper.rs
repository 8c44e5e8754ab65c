//! Watches over a tune-out: has a reader look at its backlog, and hands that to the agent at the end.

use std::time::Duration;

use prose_routing::{Notice, count};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::{Ender, Record, Signals, TuneOuts, reader, shelf};
use crate::extension::{Changes, ModuleAgent, ModuleHost, Note, Shelved};
use crate::store::StoreError;
use crate::types::{Message, MessageId, Tag};

/// The least time between two looks of a reader.
const READER_REST: Duration = Duration::from_secs(60);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// The task of one tune-out.
pub(super) struct Keeper {
    pub tune_outs: TuneOuts,
    pub host: ModuleHost,
    pub record: Record,
    pub signals: watch::Sender<Signals>,
    /// Dropped at the very end, which is what [`TuneOuts::end`] waits for.
    pub listening: watch::Receiver<Signals>,
}

impl Keeper {
    pub async fn run(mut self) {
        let host = self.host.clone();
        let terms = &self.record.terms;
        let at_latest = terms.length.map(|length| host.clock().after(length));
        let ends_at = terms.ends_at.into_iter().chain(at_latest).min().map(|time| host.clock().instant(time));
        let mut listening = self.listening.clone();
        let ender = tokio::select! {
            biased;
            _ = listening.wait_for(|signals| signals.ender == Some(Ender::Agent)) => Ender::Agent,
            () = host.stopping() => return,
            () = async { sleep_until(ends_at.unwrap_or_else(Instant::now)).await }, if ends_at.is_some() => Ender::Time,
            () = self.watch() => Ender::Reader,
        };
        // From here on, new messages go to the agent, so the backlog that is read next is whole.
        self.signals.send_modify(|signals| signals.has_let_go = true);
        while let Err(error) = self.end(ender).await {
            tracing::error!("cannot store the end of a tune-out: {error}");
            if timeout(RETRY_AFTER, host.stopping()).await.is_ok() {
                return;
            }
        }
        self.tune_outs.0.by_channel.lock().remove(&self.record.channel);
    }

    /// Looks at the cadence and on a mention, until a reader ends the tune-out.
    async fn watch(&mut self) {
        let mut rested_at = Instant::now();
        while self.signals.borrow().ender.is_none() {
            let _ = timeout(self.record.terms.cadence, self.listening.wait_for(|signals| signals.is_mentioned)).await;
            sleep_until(rested_at).await;
            self.host.running().await;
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
        let Some(owner) = self.host.agent_of(&self.record.channel.server) else { return Ok(false) };
        let (mut backlog, dropped, mut changes) = self.backlog(&owner).await?;
        backlog.retain(|(id, _)| *id > self.record.seen);
        if backlog.is_empty() && dropped == 0 {
            return Ok(false);
        }
        self.record.seen = backlog.last().map_or(self.record.seen, |(id, _)| *id);
        self.record.dropped += dropped;
        changes.set_value(shelf(&self.record.channel), Some(&self.record));
        owner.commit(changes).await?;

        let messages: Vec<Message> = backlog.into_iter().map(|(_, message)| message).collect();
        let is_worth_a_look = owner.has_budget() && has_news(messages.iter());
        Ok(is_worth_a_look && reader::read(&self.tune_outs, &owner, &self.record.channel, messages).await)
    }

    /// Hands the newest backlog to the agent, under a count.
    async fn end(&mut self, ender: Ender) -> Result<(), String> {
        let channel = &self.record.channel;
        let Some(owner) = self.host.agent_of(&channel.server) else { return Ok(()) };
        let channels = owner.channels();
        channels.decide(channel, self.record.earlier.clone()).await?;
        let (backlog, dropped, mut changes) = self.backlog(&owner).await.map_err(|error| error.to_string())?;
        let name = channels.describe(channel);
        let audience = channels.audience_of(channel);
        let note = |text: String, wakes| Note {
            notice: Notice::new("tune-out", text),
            audience: audience.clone(),
            place: Some(channel.clone().into()),
            wakes,
        };
        let held = count(self.record.dropped + dropped + backlog.len(), "message");
        let shown =
            if backlog.is_empty() { String::new() } else { format!(" Shown now: the newest {}.", backlog.len()) };
        changes.tell(note(format!("Your tune-out of {name} ended. It held {held}.{shown}"), false));
        // An agent that cancels is awake already, and reads the backlog in its next round, unless that is private.
        let needs_turn =
            (ender != Ender::Agent || audience.is_private()) && has_news(backlog.iter().map(|(_, message)| message));
        backlog.into_iter().for_each(|(id, message)| changes.release(id, message));
        if needs_turn {
            changes.tell(note(format!("This turn is for what you missed in {name}."), true));
        }
        changes.set_value(shelf(channel), None::<&Record>);
        if let Err(error) = owner.commit(changes).await {
            tracing::error!("the end of a tune-out waits for the store: {error}");
        }
        Ok(())
    }

    /// The newest messages, how many others there are, and the change that takes those off the shelf.
    async fn backlog(&self, owner: &ModuleAgent) -> Result<(Vec<(MessageId, Message)>, usize, Changes), StoreError> {
        let Record { channel, terms, audience, .. } = &self.record;
        // One message at least, which marks how far the count goes.
        let Shelved { mut messages, older } = owner.shelved(&shelf(channel), terms.backlog_cap.max(1)).await?;
        let unwanted = messages.pop_if(|_| terms.backlog_cap == 0);
        let before = messages.first().map(|(id, _)| *id).or(unwanted.as_ref().map(|(id, _)| MessageId(id.0 + 1)));
        let dropped = older + usize::from(unwanted.is_some());
        let mut changes = Changes::default();
        if let Some(before) = before.filter(|_| dropped > 0) {
            // If the channel has changed audience, some of them may belong to the earlier one.
            let now = owner.channels().audience_of(channel);
            let is_safe = audience.as_ref().map_or(now.is_private(), |then| now.reads(then));
            changes.trim(shelf(channel), before, is_safe.then_some(now));
        }
        Ok((messages, dropped, changes))
    }
}

/// An echo of the agent's own post is no reason to wake it or its reader, or each could keep itself awake.
fn has_news<'a>(mut messages: impl Iterator<Item = &'a Message>) -> bool {
    messages.any(|message| !message.has(Tag::FromSelf))
}
