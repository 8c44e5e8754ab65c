//! The record of why a message does or does not wake its agent.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What was decided for a server's message as it arrived. Its `Display` is a sentence for the operator.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Decision {
    /// What the message does.
    pub effect: Effect,
    /// Why.
    pub by: Ground,
}

/// Whether and when a message wakes its agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// It wakes the agent now.
    Wakes,
    /// It wakes the agent with the rest of its rule's batch.
    Debounced,
    /// It is read in the next turn that something else opens.
    Deferred,
}

/// The rule or built-in reason behind a [`Decision`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ground {
    /// No rule matched.
    Default,
    /// The wake rule of this name.
    Rule(String),
    /// This rule's rate limit had run out.
    RateLimit(String),
    /// This rule wakes for one message in several, and this was not that one.
    Sample(String),
    /// Its author spoke over the agent, which no rule overrides.
    BargeIn,
    /// The agent wrote it.
    OwnMessage,
    /// An ambient message in a channel that only the agent's reply opened.
    OpenedByReply,
    /// Its channel is tuned out.
    TunedOut,
    /// Bots have opened too many turns in a row there.
    BotLoop,
    /// The day's tokens are nearly or wholly spent.
    Budget,
}

impl Decision {
    pub(crate) fn deferred(by: Ground) -> Self {
        Self { effect: Effect::Deferred, by }
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.effect {
            Effect::Wakes => "wakes the agent: ",
            Effect::Debounced => "wakes the agent with its batch: ",
            Effect::Deferred => "does not wake the agent: ",
        })?;
        match &self.by {
            Ground::Default => f.write_str("no wake rule matched, so the default applies"),
            Ground::Rule(name) => write!(f, "wake rule {name:?} matched"),
            Ground::RateLimit(name) => write!(f, "wake rule {name:?} had reached its rate limit"),
            Ground::Sample(name) => write!(f, "wake rule {name:?} wakes for only a sample of its messages"),
            Ground::BargeIn => f.write_str("it interrupted the agent's speech"),
            Ground::OwnMessage => f.write_str("it is the agent's own message"),
            Ground::OpenedByReply => f.write_str("it is ambient, in a channel that only the agent's reply opened"),
            Ground::TunedOut => f.write_str("the agent had tuned the channel out"),
            Ground::BotLoop => f.write_str("too many turns in a row there had answered only bots"),
            Ground::Budget => f.write_str("too little of the daily token budget was left"),
        }
    }
}
