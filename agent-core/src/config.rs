//! How agents and servers are set up.

use std::sync::Arc;
use std::time::Duration;

use channel_registry::Subscription;
use jiff::tz::TimeZone;
use mcpl_transport::ServerSpec;
use prose_routing::{LocusRule, Mode};
use wildmatch::WildMatch;

use crate::model::Model;
use crate::wake::Rules;

/// One agent. Its name keys its history in the store.
#[derive(Clone)]
pub struct AgentConfig {
    /// Unique in the host.
    pub name: String,
    /// The model that writes its responses.
    pub model: Arc<dyn Model>,
    /// Its standing instructions.
    pub system_prompt: String,
    /// Where text outside tool calls goes.
    pub routing: Mode,
    /// Where speech goes in [`Mode::Locked`], until the agent chooses: a channel's name, or `drafts`.
    pub prose_lock: Option<String>,
    /// How a turn's default channel is chosen.
    pub locus_rule: LocusRule,
    /// The name of the channel for a turn that the agent's own timer began.
    pub unprompted_channel: Option<String>,
    /// How many turns in a row may follow unasked.
    pub auto_continue: u32,
    /// Whether a round that calls `think` keeps its text private.
    pub think_is_private: bool,
    /// How many times a turn may answer a refusal by rewinding and asking again.
    pub max_rewinds: u32,
    /// Gives each channel that addresses the agent a conversation fork, which ends once it has been idle this long.
    pub conversations: Option<Duration>,
    /// Looks at what tune-outs hold.
    pub subconscious: Option<Subconscious>,
    /// Offers `subagent_spawn`.
    pub subagents: bool,
    /// What keeps it from running on by itself.
    pub limits: Limits,
    /// How much history it is shown.
    pub context: ContextBudget,
    /// Which messages wake the agent.
    pub wake: Arc<Rules>,
    /// Streams the text of `channel_publish` calls to channels that ask for it.
    pub speculative_channel_chunks: bool,
    /// Streams plain speech to channels that ask for it, in the locus and locked modes.
    pub speculative_plain_speech: bool,
    /// Tools outside this filter are hidden and refused.
    pub tools: ToolFilter,
    /// Tools that match one of these patterns are shown, but refused.
    pub deny_tools_at_dispatch: Vec<String>,
    /// The servers that the agent may use; `None` is all. A server's messages go to the first agent that lists it,
    /// else to the first agent, which may then use it too.
    pub servers: Option<Vec<String>>,
    /// The zone in which the agent is shown times.
    pub timezone: TimeZone,
}

/// The reader of tuned-out channels: an ephemeral run with a prompt of its own, and three tools at most.
#[derive(Clone, Default)]
pub struct Subconscious {
    /// Its standing instructions.
    pub system_prompt: String,
    /// `None` is the agent's own.
    pub model: Option<Arc<dyn Model>>,
    /// Whether it may post in the channel that it reads.
    pub allow_channel_speech: bool,
}

/// What keeps an agent from running on by itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The most responses in one turn.
    pub tool_rounds: usize,
    /// After this many turns with no outside cause, each further one waits at least `slow_self_wake`. After ten times
    /// as many, no timer is set.
    pub self_wakes: u32,
    /// The least wait once `self_wakes` is reached.
    pub slow_self_wake: Duration,
    /// After this many turns in a row in one channel that only bots opened, bots stop waking the agent there, until
    /// a person writes or `bot_rest` has passed.
    pub bot_turns: u32,
    /// How long bots cannot wake it once `bot_turns` is reached.
    pub bot_rest: Duration,
    /// Input and output tokens in one day of the agent's time zone. From 80% of it only addressed messages and the
    /// operator wake the agent, and from 100% only the operator.
    pub daily_tokens: Option<u64>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            tool_rounds: 100,
            self_wakes: 20,
            slow_self_wake: Duration::from_secs(600),
            bot_turns: 20,
            bot_rest: Duration::from_secs(3600),
            daily_tokens: None,
        }
    }
}

impl AgentConfig {
    /// The defaults for everything else.
    pub fn new(name: impl Into<String>, model: Arc<dyn Model>) -> Self {
        Self {
            name: name.into(),
            model,
            system_prompt: String::new(),
            routing: Mode::Locus,
            prose_lock: None,
            locus_rule: LocusRule::Delivery,
            unprompted_channel: None,
            auto_continue: 0,
            think_is_private: false,
            max_rewinds: 0,
            conversations: None,
            subconscious: None,
            subagents: false,
            limits: Limits::default(),
            context: ContextBudget::default(),
            wake: Arc::default(),
            speculative_channel_chunks: false,
            speculative_plain_speech: false,
            tools: ToolFilter::default(),
            deny_tools_at_dispatch: Vec::new(),
            servers: None,
            timezone: TimeZone::UTC,
        }
    }

    pub(crate) fn denies_at_dispatch(&self, tool: &str) -> bool {
        any_matches(&self.deny_tools_at_dispatch, tool)
    }

    pub(crate) fn lists(&self, server: &str) -> bool {
        self.servers.iter().flatten().any(|id| id == server)
    }
}

/// How much of its history an agent is shown.
#[derive(Clone)]
pub struct ContextBudget {
    /// The most input in one request, the system prompt and tools included.
    pub tokens: u32,
    /// How much of the newest history a summary leaves as it is, up to a third of the budget.
    pub recent_tokens: u32,
    /// Where one message or tool result is cut, up to a quarter of the budget.
    pub message_tokens: u32,
    /// The model that writes summaries. `None` is the agent's own.
    pub summariser: Option<Arc<dyn Model>>,
}

impl Default for ContextBudget {
    fn default() -> Self {
        Self { tokens: 100_000, recent_tokens: 12_000, message_tokens: 25_000, summariser: None }
    }
}

/// One MCPL or MCP server.
pub struct ServerConfig {
    /// How to reach it, and what it may do.
    pub spec: ServerSpec,
    /// The model sees the server's tools as `<tool_prefix>--<tool>`.
    pub tool_prefix: String,
    /// Matched against the server's own tool names.
    pub tools: ToolFilter,
    /// Which new channels start open.
    pub subscription: Subscription,
    /// Taken out of the server's errors, which the model reads and the store keeps.
    pub secrets: Vec<String>,
}

impl ServerConfig {
    /// The defaults for everything else.
    pub fn new(spec: ServerSpec) -> Self {
        let tool_prefix = format!("mcpl--{}", spec.id);
        Self {
            spec,
            tool_prefix,
            tools: ToolFilter::default(),
            subscription: Subscription::Manual,
            secrets: Vec::new(),
        }
    }
}

/// Tool name patterns, in which `*` matches anything. Denial wins.
#[derive(Clone, Debug, Default)]
pub struct ToolFilter {
    /// `None` allows every tool; an empty list allows none.
    pub allow: Option<Vec<String>>,
    /// Tools that are refused even if allowed.
    pub deny: Vec<String>,
}

impl ToolFilter {
    /// Whether the tool passes.
    pub fn allows(&self, tool: &str) -> bool {
        self.allow.as_ref().is_none_or(|allow| any_matches(allow, tool)) && !any_matches(&self.deny, tool)
    }
}

fn any_matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(name))
}
