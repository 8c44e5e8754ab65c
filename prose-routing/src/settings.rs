//! What the host says about an agent, and about a turn as it opens.

use serde::{Deserialize, Serialize};

/// How one agent's speech is routed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// The agent's name, for the notice that a turn continues.
    pub name: String,
    /// Where plain speech goes.
    pub mode: Mode,
    /// What kind of agent speaks.
    pub speaker: Speaker,
    /// Locked mode's target, or `drafts`, until the agent chooses its own.
    pub lock: Option<String>,
    /// How a turn gets and keeps its locus.
    pub locus_rule: LocusRule,
    /// The target for a turn that the agent's own timer began, under [`LocusRule::Delivery`].
    pub unprompted_channel: Option<String>,
    /// How many turns in a row may follow unasked. Zero is off.
    pub auto_continue: u32,
    /// Whether the agent is offered `skip_reply`. One with no way to skip is not continued.
    pub can_skip: bool,
    /// Whether a round that calls `think` keeps its text private.
    pub think_is_private: bool,
}

/// How an agent's plain speech is routed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// To the turn's [`Locus`].
    #[default]
    Locus,
    /// Only where a `>>` prefix says.
    Explicit,
    /// To the locus, unless a `>>>` prefix says otherwise.
    Hybrid,
    /// To one chosen destination.
    Locked,
    /// Nowhere. Send tools still work.
    Disabled,
}

/// What kind of agent speaks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Speaker {
    /// An agent that stays.
    Resident,
    /// One run, whose speech with no channel is its caller's result.
    Ephemeral,
}

/// How a turn gets and keeps its locus.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LocusRule {
    /// Each conversation gets its own turn, and no message moves the locus.
    #[default]
    Delivery,
    /// The latest message gives a locus to a turn with none, and one that addresses the agent moves it.
    LatestInbound,
}

/// Why and where a turn opens.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Opening<D> {
    /// What woke the agent. Of several causes, an outside one wins.
    pub cause: Cause,
    /// What kind of turn it is.
    pub kind: TurnKind,
    /// The channel of the waking delivery.
    pub locus: Locus<D>,
    /// The channel of the latest accepted message, which only [`LocusRule::LatestInbound`] uses.
    pub latest_inbound: Option<D>,
}

/// What woke the agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// Something that the model did not bring about: a message, a heartbeat, a nudge. It resets every count.
    Outside,
    /// The agent's own timer.
    Timer,
    /// The host tries an earlier turn again.
    Retry,
    /// The last turn's speech bounced.
    Bounce,
    /// The last turn asked, with `!`.
    Asked,
    /// The last turn ended without a skip.
    AutoContinue {
        /// Whether a send held its closing words.
        words_were_held: bool,
        /// Whether no other will follow this one.
        is_last: bool,
    },
}

/// What kind of turn it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TurnKind {
    /// None of the others.
    Ordinary,
    /// A direct message or the operator opened it. It takes no fallback locus, and no message moves it.
    Private,
    /// Only heartbeats opened it. It has no locus, and its plain speech is held as drafts.
    Heartbeat,
    /// A silent heartbeat opened it. All its speech is private.
    SilentTick,
}

/// Where a turn's plain speech goes by default.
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

impl Default for Settings {
    fn default() -> Self {
        Self {
            name: "agent".to_owned(),
            mode: Mode::Locus,
            speaker: Speaker::Resident,
            lock: None,
            locus_rule: LocusRule::Delivery,
            unprompted_channel: None,
            auto_continue: 0,
            can_skip: true,
            think_is_private: false,
        }
    }
}

impl Settings {
    /// An ephemeral run inherits no lock.
    pub(crate) fn mode_in_force(&self) -> Mode {
        match (self.mode, &self.speaker) {
            (Mode::Locked, Speaker::Ephemeral) => Mode::Locus,
            (mode, _) => mode,
        }
    }
}

impl Mode {
    pub(crate) fn has_prefixes(self) -> bool {
        matches!(self, Self::Explicit | Self::Hybrid)
    }

    /// Whether plain speech has a default destination. Only then do modules see it and sends hold it.
    pub(crate) fn has_default(self) -> bool {
        matches!(self, Self::Locus | Self::Hybrid | Self::Locked)
    }
}

impl<D> Opening<D> {
    /// An ordinary turn with an outside cause.
    pub fn at(locus: Locus<D>) -> Self {
        Self { cause: Cause::Outside, kind: TurnKind::Ordinary, locus, latest_inbound: None }
    }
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
