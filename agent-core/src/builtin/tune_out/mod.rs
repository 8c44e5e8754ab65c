//! Tune-outs: a channel's messages wait on a shelf, which only a reader looks at.

mod keeper;
mod reader;
mod tool;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use channel_registry::{ChannelRef, Decision};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::{Semaphore, watch};

use self::keeper::Keeper;
use crate::extension::{AnyTool, Module, ModuleHost};
use crate::types::{Audience, Message, MessageId, encode};

/// An acknowledgement is a courtesy, so a flood of mentions goes without it.
const MOST_ACKNOWLEDGING: usize = 64;

#[derive(Clone, Default)]
pub(super) struct TuneOuts(Arc<Shared>);

struct Shared {
    host: OnceLock<ModuleHost>,
    /// A tune-out stays here until its end is stored, though it stops holding messages before that.
    by_channel: Mutex<HashMap<ChannelRef, watch::Sender<Signals>>>,
    acknowledging: Arc<Semaphore>,
}

/// What the rest of the module tells a tune-out's keeper.
#[derive(Clone, Copy, Default)]
struct Signals {
    is_mentioned: bool,
    /// Who has asked for its end.
    ender: Option<Ender>,
    /// Whether new messages go to the agent again.
    has_let_go: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ender {
    Agent,
    Reader,
    Time,
}

/// A tune-out as it is stored.
#[derive(Serialize, Deserialize)]
struct Record {
    channel: ChannelRef,
    terms: Terms,
    /// What the channel goes back to.
    earlier: Decision,
    /// The channel's audience when it began.
    #[serde(default)]
    audience: Option<Audience>,
    /// Messages that have fallen off the backlog.
    dropped: usize,
    /// The newest message that a reader has seen.
    seen: MessageId,
}

/// What the agent asked for.
#[derive(Serialize, Deserialize)]
struct Terms {
    ends_at: Option<Timestamp>,
    /// Bounds the wait for `ends_at`, however far the clock is set back.
    #[serde(default)]
    length: Option<Duration>,
    cadence: Duration,
    backlog_cap: usize,
}

impl Default for Shared {
    fn default() -> Self {
        Self {
            host: OnceLock::new(),
            by_channel: Mutex::default(),
            acknowledging: Semaphore::new(MOST_ACKNOWLEDGING).into(),
        }
    }
}

impl Module for TuneOuts {
    fn name(&self) -> &str {
        "tune-out"
    }

    fn start(&self, host: &ModuleHost, values: Vec<(String, Value)>) {
        self.0.host.get_or_init(|| host.clone());
        for (key, value) in values {
            match Record::deserialize(value) {
                Ok(record) if host.agent_of(&record.channel.server).is_some() => _ = self.keep(record),
                Ok(_) => {}
                Err(error) => tracing::error!(?key, "the store holds a tune-out that cannot be read: {error}"),
            }
        }
    }

    fn divert(&self, message: &Message) -> Option<String> {
        let channel = &message.cause.reply_to()?.channel;
        let signals = self.signals(channel).filter(|signals| !signals.borrow().has_let_go)?;
        if message.calls_for_answer() {
            signals.send_modify(|signals| signals.is_mentioned = true);
            self.show_as_set_aside(channel, message);
        }
        Some(shelf(channel))
    }

    fn tools(&self) -> Vec<AnyTool> {
        vec![AnyTool::new(tool::TuneOut(self.clone()))]
    }

    fn prefixes_tools(&self) -> bool {
        false
    }
}

impl TuneOuts {
    fn signals(&self, channel: &ChannelRef) -> Option<watch::Sender<Signals>> {
        self.0.by_channel.lock().get(channel).cloned()
    }

    /// Starts a tune-out's keeper, unless its channel has one. Says whether it did.
    fn keep(&self, record: Record) -> bool {
        let mut by_channel = self.0.by_channel.lock();
        let Some(host) = self.0.host.get().filter(|_| !by_channel.contains_key(&record.channel)) else { return false };
        let (signals, listening) = watch::channel(Signals::default());
        by_channel.insert(record.channel.clone(), signals.clone());
        host.spawn(Keeper { tune_outs: self.clone(), host: host.clone(), record, signals, listening }.run());
        true
    }

    /// Asks a tune-out to end. The future is ready once its backlog is on its way to the agent.
    fn end(&self, channel: &ChannelRef, ender: Ender) -> Result<impl Future<Output = ()> + use<>, String> {
        let signals = self.signals(channel).ok_or("That channel is not tuned out.")?;
        signals.send_modify(|signals| signals.ender = Some(ender));
        Ok(async move { signals.closed().await })
    }

    fn show_as_set_aside(&self, channel: &ChannelRef, message: &Message) -> Option<()> {
        let room = self.0.acknowledging.clone().try_acquire_owned().ok()?;
        let host = self.0.host.get()?;
        let channels = host.agent_of(&channel.server)?.channels();
        let message_id = message.external_id.clone()?;
        let channel = channel.clone();
        host.spawn(async move {
            let _ = channels.acknowledge(&channel, message_id, "suppressed-tuned-out", None).await;
            drop(room);
        });
        Some(())
    }
}

/// Names a tune-out's shelf, and its stored value.
fn shelf(channel: &ChannelRef) -> String {
    encode(channel)
}
