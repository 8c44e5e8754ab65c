//! The paths that a server advertises and a host grants.

use std::fmt;

/// One thing that a server may do or receive.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Capability {
    /// Offer MCP tools.
    Tools,
    /// Send events that may wake an agent.
    PushEvents,
    /// Ask which model runs.
    ModelInfo,
    /// Be told when inferences start and end.
    InferenceLifecycle,
    /// Have the host's model answer a prompt.
    InferenceRequest,
    /// Receive that answer in chunks.
    InferenceStreaming,
    /// Read the user's message before an inference.
    HookObserve,
    /// Add to the system prompt.
    InjectSystem,
    /// Add context before the user's message.
    InjectBeforeUser,
    /// Add context after the user's message.
    InjectAfterUser,
    /// Declare and change channels.
    ChannelsRegister,
    /// Be asked to open and close them.
    ChannelsLifecycle,
    /// Receive an agent's messages.
    ChannelsPublish,
    /// Pass on what people write.
    ChannelsIncoming,
    /// Receive an agent's text in chunks.
    ChannelsStreaming,
    /// Be told that a message was seen.
    ChannelsAcknowledge,
    /// Be told that an agent is writing.
    ChannelsTyping,
}

impl Capability {
    /// Every capability, sorted by path.
    pub const ALL: [Self; 17] = [
        Self::ChannelsAcknowledge,
        Self::ChannelsIncoming,
        Self::ChannelsLifecycle,
        Self::ChannelsPublish,
        Self::ChannelsRegister,
        Self::ChannelsStreaming,
        Self::ChannelsTyping,
        Self::InjectAfterUser,
        Self::InjectBeforeUser,
        Self::InjectSystem,
        Self::HookObserve,
        Self::InferenceLifecycle,
        Self::InferenceRequest,
        Self::InferenceStreaming,
        Self::ModelInfo,
        Self::PushEvents,
        Self::Tools,
    ];

    /// Its name on the wire.
    pub fn path(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::PushEvents => "pushEvents",
            Self::ModelInfo => "modelInfo",
            Self::InferenceLifecycle => "inferenceLifecycle",
            Self::InferenceRequest => "inferenceRequest",
            Self::InferenceStreaming => "inferenceRequest.streaming",
            Self::HookObserve => "contextHooks.beforeInference.observe",
            Self::InjectSystem => "contextHooks.beforeInference.inject.system",
            Self::InjectBeforeUser => "contextHooks.beforeInference.inject.beforeUser",
            Self::InjectAfterUser => "contextHooks.beforeInference.inject.afterUser",
            Self::ChannelsRegister => "channels.register",
            Self::ChannelsLifecycle => "channels.lifecycle",
            Self::ChannelsPublish => "channels.publish",
            Self::ChannelsIncoming => "channels.incoming",
            Self::ChannelsStreaming => "channels.streaming",
            Self::ChannelsAcknowledge => "channels.acknowledge",
            Self::ChannelsTyping => "channels.typing",
        }
    }

    /// The capability with exactly this path.
    pub fn from_path(path: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|capability| capability.path() == path)
    }

    /// Whether the operator must name it: it rewrites the system prompt, reads every conversation or spends money.
    pub fn is_opt_in(self) -> bool {
        matches!(self, Self::InjectSystem | Self::HookObserve | Self::InferenceRequest)
    }

    /// Whether `pattern` names it, with `*` standing for exactly one segment.
    pub fn matches(self, pattern: &str) -> bool {
        self.is_within(pattern) && pattern.split('.').count() == self.path().split('.').count()
    }

    /// Whether `pattern` names it or a node above it.
    pub fn is_within(self, pattern: &str) -> bool {
        let mut segments = self.path().split('.');
        pattern.split('.').all(|wanted| segments.next().is_some_and(|segment| wanted == "*" || wanted == segment))
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.path())
    }
}
