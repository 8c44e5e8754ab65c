//! A turn's default channel, and what the agent was last told about it.

use serde::{Deserialize, Serialize};

use crate::{Channels, Mode, Notice, Turn};

/// Where a turn's plain speech goes by default. The host fixes it as the turn opens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Locus<D> {
    /// The channel of the message that woke the agent, or one that it has opened since.
    Channel(D),
    /// Nowhere: the turn was opened by messages in these channels, none of which addressed the agent.
    Ambient(Vec<D>),
    /// Nowhere: no channel opened the turn.
    None,
}

impl<D> Locus<D> {
    /// The channel, if there is one.
    pub fn channel(&self) -> Option<&D> {
        match self {
            Self::Channel(channel) => Some(channel),
            Self::Ambient(_) | Self::None => None,
        }
    }
}

/// Where one agent was last told that its speech goes. Keep it across turns and restarts, and start afresh when the
/// agent's context loses its notices.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Told<D> {
    channel: Option<D>,
    declared_inbound_by: Option<String>,
}

impl<D> Default for Told<D> {
    fn default() -> Self {
        Self { channel: None, declared_inbound_by: None }
    }
}

impl<D: Clone + Eq> Told<D> {
    /// The `[routing]` notice, if the locus or its direction is not what the agent was last told.
    ///
    /// Ask before every model request: that covers a turn's start, a re-pin and a change of direction.
    pub fn announce(&mut self, turn: &Turn<D>, channels: &impl Channels<D>) -> Option<Notice> {
        let changed = self.learn(turn, channels);
        changed.then(|| Notice::routing(turn, channels))
    }

    /// The `routing` field of a `channel_open` result, after [`Turn::move_locus`]. It counts as an announcement.
    pub fn routing_field(&mut self, turn: &Turn<D>, channels: &impl Channels<D>) -> Notice {
        self.learn(turn, channels);
        Notice::routing_field(turn, channels)
    }

    fn learn(&mut self, turn: &Turn<D>, channels: &impl Channels<D>) -> bool {
        let channel = match turn.mode() {
            Mode::Locus => turn.locus().channel(),
            Mode::Disabled => None,
        };
        let declared_inbound_by = channel.and_then(|channel| channels.declared_inbound_by(channel));
        let now = Self { channel: channel.cloned(), declared_inbound_by };
        std::mem::replace(self, now) != *self
    }
}
