//! One incarnation of an agent as the rest of the host sees it: what it may do, and how to reach it.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use channel_registry::ChannelRef;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::sync::watch;

use crate::config::AgentConfig;
use crate::message::{Destination, Message};
use crate::store::{Store, Write};
use crate::wake::Attention;

/// All that a reader may call, and no other agent.
pub(crate) const READER_TOOLS: [&str; 3] = ["deliver_summary", "cancel_tuneout", SPEAK_TOOL];
pub(crate) const SPEAK_TOOL: &str = "speak_in_channel";

pub(crate) struct Port {
    pub config: AgentConfig,
    pub role: Role,
    /// The agent that this one derives from, and whose permissions bound it.
    pub parent: Option<Arc<Port>>,
    pub store: Arc<dyn Store>,
    /// Owns its history and state in the store. No other incarnation has it.
    pub key: Arc<str>,
    /// Where its messages wait. A replacement takes this over.
    pub inbox: Arc<str>,
    pub signals: watch::Sender<Signals>,
    pub activity: watch::Sender<Activity>,
    pub latest_inbound: Mutex<Option<Destination>>,
    pub attention: Arc<Attention>,
    pub quiet_arrivals: AtomicUsize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Resident,
    /// A conversation fork, with its home.
    Fork(ChannelRef),
    /// One turn on a task.
    Ephemeral,
    /// One turn on what a tune-out holds.
    Reader(ChannelRef),
}

/// What the host asks of an agent.
#[derive(Clone, Copy, Default)]
pub(crate) struct Signals {
    /// Rises after each write to its inbox is queued, so that a read that follows sees the write.
    pub rings: u64,
    /// End the running turn.
    pub interrupt: bool,
    /// Counts the turns that have begun.
    pub turns: u64,
    /// A person spoke over the latest turn, which ends it.
    pub barged_in: bool,
    /// End for good, once the running turn has.
    pub retire: bool,
}

impl Signals {
    pub fn ends_turn(&self) -> bool {
        self.interrupt || self.barged_in
    }
}

/// What an agent is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    /// The id of the running turn.
    pub turn: Option<String>,
    /// Wakes that wait for a turn or a time. Of a flood, only the few hundred that are next are counted.
    pub waiting: usize,
    /// Wakes whose turns failed for good. A new message there, an unstick or a restart takes them up.
    pub parked: usize,
    /// When its sleep ends, if it sleeps.
    pub asleep_until: Option<jiff::Timestamp>,
    /// Drafts that are held or unconfirmed.
    pub open_drafts: usize,
    /// The last ring that left nothing to do.
    #[serde(skip)]
    pub(crate) idle_at: Option<u64>,
    #[serde(skip)]
    pub(crate) has_ended: bool,
}

impl Port {
    pub fn new(config: AgentConfig, store: Arc<dyn Store>, key: Arc<str>) -> Self {
        let (inbox, latest_inbound) = (config.name.as_str().into(), Mutex::default());
        let (signals, activity, attention, quiet_arrivals) = Default::default();
        Self {
            config,
            role: Role::Resident,
            parent: None,
            store,
            key,
            inbox,
            signals,
            activity,
            attention,
            quiet_arrivals,
            latest_inbound,
        }
    }

    /// A new agent with this one's configuration, as `adjust` changes it.
    pub fn derive(
        self: &Arc<Self>,
        role: Role,
        store: Arc<dyn Store>,
        key: Arc<str>,
        adjust: impl FnOnce(&mut AgentConfig),
    ) -> Arc<Self> {
        let mut config = self.config.clone();
        adjust(&mut config);
        Arc::new(Self {
            role,
            parent: Some(self.clone()),
            attention: self.attention.clone(),
            inbox: key.clone(),
            ..Self::new(config, store, key)
        })
    }

    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn is_ephemeral(&self) -> bool {
        matches!(self.role, Role::Ephemeral | Role::Reader(_))
    }

    /// The write that puts a message in its inbox. [`ring`](Self::ring) once that is queued.
    pub fn admit(&self, message: &Message, fingerprint: Option<[u8; 16]>) -> Write {
        message.admit(self.inbox.clone(), message.lane(), fingerprint)
    }

    pub fn ring(&self) {
        self.signals.send_modify(|signals| signals.rings += 1);
    }

    /// Waits until every turn that is due has run.
    pub async fn idle(&self) {
        self.ring();
        let rings = Some(self.signals.borrow().rings);
        let _ = self.activity.subscribe().wait_for(|activity| activity.idle_at >= rings || activity.has_ended).await;
    }

    pub async fn retire(&self) {
        self.signals.send_modify(|signals| signals.retire = true);
        let _ = self.activity.subscribe().wait_for(|activity| activity.has_ended).await;
    }

    pub fn mark_ended(&self) {
        self.activity.send_modify(|activity| (activity.turn, activity.has_ended) = (None, true));
    }

    pub fn is_shown(&self, tool: &str) -> bool {
        match self.role {
            Role::Reader(_) if tool == SPEAK_TOOL => {
                self.config.subconscious.as_ref().is_some_and(|reader| reader.allow_channel_speech)
            }
            Role::Reader(_) => READER_TOOLS.contains(&tool),
            _ => !READER_TOOLS.contains(&tool) && self.lineage().all(|port| port.config.tools.allows(tool)),
        }
    }

    pub fn may_call(&self, tool: &str) -> bool {
        self.is_shown(tool) && !self.lineage().any(|port| port.config.denies_at_dispatch(tool))
    }

    pub fn may_use(&self, server: &str) -> bool {
        self.lineage().all(|port| port.config.servers.is_none() || port.config.lists(server))
    }

    /// The one channel that it may reach, if it is a fork or a reader, or derives from one.
    pub fn home(&self) -> Option<&ChannelRef> {
        self.lineage().find_map(|port| match &port.role {
            Role::Fork(home) | Role::Reader(home) => Some(home),
            Role::Resident | Role::Ephemeral => None,
        })
    }

    pub fn reach(&self, channel: &ChannelRef) -> Result<(), String> {
        match self.home() {
            Some(home) if home != channel => Err(format!("this conversation reaches only channel {:?}", home.channel)),
            _ if !self.may_use(&channel.server) => Err(format!("server {:?} is not one of yours", channel.server)),
            _ => Ok(()),
        }
    }

    /// The configured agent that this one derives from, or itself.
    pub fn root(&self) -> &Self {
        self.lineage().last().unwrap_or(self)
    }

    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |port| port.parent.as_deref())
    }
}
