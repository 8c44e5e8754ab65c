//! How agents and servers are set up.

use std::sync::Arc;

use channel_registry::Subscription;
use jiff::tz::TimeZone;
use mcpl_transport::ServerSpec;
use prose_routing::Mode;
use wildmatch::WildMatch;

use crate::model::Model;

/// One agent. Its name keys its history in the store.
#[derive(Clone)]
pub struct AgentConfig {
    pub name: String,
    pub model: Arc<dyn Model>,
    pub system_prompt: String,
    /// Where text outside tool calls goes.
    pub routing: Mode,
    /// Streams the text of `channel_publish` calls to channels that ask for it.
    pub speculative_channel_chunks: bool,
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

impl AgentConfig {
    pub fn new(name: impl Into<String>, model: Arc<dyn Model>) -> Self {
        Self {
            name: name.into(),
            model,
            system_prompt: String::new(),
            routing: Mode::Locus,
            speculative_channel_chunks: false,
            tools: ToolFilter::default(),
            deny_tools_at_dispatch: Vec::new(),
            servers: None,
            timezone: TimeZone::UTC,
        }
    }

    pub(crate) fn may_call(&self, tool: &str) -> bool {
        self.tools.allows(tool) && !any_matches(&self.deny_tools_at_dispatch, tool)
    }

    pub(crate) fn lists(&self, server: &str) -> bool {
        self.servers.iter().flatten().any(|id| id == server)
    }

    pub(crate) fn may_use(&self, server: &str) -> bool {
        self.servers.is_none() || self.lists(server)
    }

    pub(crate) fn reach(&self, server: &str) -> Result<(), String> {
        if self.may_use(server) { Ok(()) } else { Err(format!("server {server:?} is not one of yours")) }
    }
}

/// One MCPL or MCP server.
pub struct ServerConfig {
    pub spec: ServerSpec,
    /// The model sees the server's tools as `<tool_prefix>--<tool>`.
    pub tool_prefix: String,
    /// Matched against the server's own tool names.
    pub tools: ToolFilter,
    /// Which new channels start open.
    pub subscription: Subscription,
}

impl ServerConfig {
    pub fn new(spec: ServerSpec) -> Self {
        let tool_prefix = format!("mcpl--{}", spec.id);
        Self { spec, tool_prefix, tools: ToolFilter::default(), subscription: Subscription::Manual }
    }
}

/// Tool name patterns, in which `*` matches anything. Denial wins.
#[derive(Clone, Debug, Default)]
pub struct ToolFilter {
    /// `None` allows every tool; an empty list allows none.
    pub allow: Option<Vec<String>>,
    pub deny: Vec<String>,
}

impl ToolFilter {
    pub fn allows(&self, tool: &str) -> bool {
        self.allow.as_ref().is_none_or(|allow| any_matches(allow, tool)) && !any_matches(&self.deny, tool)
    }
}

fn any_matches(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| WildMatch::new(pattern).matches(name))
}
