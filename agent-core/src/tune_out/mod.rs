//! Tune-outs: a channel's messages wait in an inbox of their own, which only a reader looks at.

mod keeper;

use std::sync::Arc;
use std::time::Duration;

use channel_registry::{Author, ChannelRef, Decision, Desired};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::keeper::Keeper;
use crate::hub::{Hub, State};
use crate::json::{decode, encode};
use crate::keys;
use crate::store::{MessageId, StoreError, Write};

/// What the agent asked for.
#[derive(Serialize, Deserialize)]
pub(crate) struct Terms {
    pub ends_at: Option<Timestamp>,
    pub cadence: Duration,
    pub backlog_cap: usize,
}

/// A tune-out as the rest of the host sees it.
pub(crate) struct TuneOut {
    pub inbox: Arc<str>,
    signals: watch::Sender<Signals>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ender {
    Agent,
    Reader,
    Time,
}

#[derive(Clone, Copy, Default)]
struct Signals {
    is_mentioned: bool,
    end: Option<Ender>,
}

#[derive(Serialize, Deserialize)]
struct Record {
    channel: ChannelRef,
    terms: Terms,
    /// What the channel goes back to.
    earlier: Decision,
    /// Messages that have fallen off the backlog.
    dropped: usize,
    /// The newest message that a reader has seen.
    seen: MessageId,
}

impl TuneOut {
    pub fn mentioned(&self) {
        self.signals.send_modify(|signals| signals.is_mentioned = true);
    }

    /// Whether it is in force, and nobody has asked for its end.
    pub fn holds(&self) -> bool {
        self.signals.borrow().end.is_none()
    }
}

impl Hub {
    /// Takes up the tune-out of one key of the host's stored state, if that is one.
    pub(crate) fn restore_tune_out(self: &Arc<Self>, key: &str, value: &str) -> Result<(), StoreError> {
        if key.starts_with(keys::TUNE_OUT) {
            self.keep_tune_out(&mut self.lock(), decode("tune-out", value)?);
        }
        Ok(())
    }

    pub(crate) async fn begin_tune_out(self: &Arc<Self>, channel: ChannelRef, terms: Terms) -> Result<(), String> {
        let (record, author) = {
            let state = self.lock();
            state.refuse_if_tuned_out(&channel)?;
            // The backlog would bring the fork's conversation into this agent's history.
            if state.forks.contains_key(&channel) {
                return Err("That channel's messages go to a conversation fork, and do not reach you.".into());
            }
            let author =
                Author::Agent(state.owner_of(&channel.server).map(|owner| owner.name().into()).unwrap_or_default());
            let desired = state.registry.get(&channel).map_or(Desired::Closed, |channel| channel.desired());
            let earlier =
                state.registry.decision(&channel).cloned().unwrap_or(Decision { desired, author: author.clone() });
            (Record { channel: channel.clone(), terms, earlier, dropped: 0, seen: MessageId::default() }, author)
        };
        let unstored = |error| format!("The host could not store that: {error}");
        self.store.commit(vec![record.write(true)]).await.map_err(unstored)?;
        self.keep_tune_out(&mut self.lock(), record);
        self.decide(&channel, Decision { desired: Desired::TunedOut, author }).await.map_err(unstored)?;
        self.settle(&channel).await.map_err(|why| format!("The channel is tuned out, but opening it failed: {why}"))
    }

    /// Asks a tune-out to end. The future is ready once its backlog is in the agent's inbox.
    pub(crate) fn end_tune_out(&self, channel: &ChannelRef, ender: Ender) -> Option<impl Future<Output = ()> + use<>> {
        let signals = self.lock().tune_outs.get(channel)?.signals.clone();
        signals.send_modify(|signals| signals.end = Some(ender));
        Some(async move { signals.closed().await })
    }

    fn keep_tune_out(self: &Arc<Self>, state: &mut State, record: Record) {
        if state.owner_of(&record.channel.server).is_none() {
            return;
        }
        let (signals, listening) = watch::channel(Signals::default());
        let inbox: Arc<str> = record.key().into();
        state.tune_outs.insert(record.channel.clone(), TuneOut { inbox: inbox.clone(), signals: signals.clone() });
        self.spawn(Keeper { hub: self.clone(), record, inbox, signals, listening }.run());
    }
}

impl State {
    pub fn refuse_if_tuned_out(&self, channel: &ChannelRef) -> Result<(), String> {
        match self.tune_outs.contains_key(channel) || self.ending_tune_outs.contains(channel) {
            true => Err("That channel is tuned out. To end that, call tune_out with mode \"cancel\".".into()),
            false => Ok(()),
        }
    }
}

impl Record {
    fn key(&self) -> String {
        keys::TUNE_OUT.to_owned() + &encode(&self.channel)
    }

    fn write(&self, is_kept: bool) -> Write {
        Write::set(&keys::HOST.into(), self.key(), is_kept.then_some(self))
    }
}
