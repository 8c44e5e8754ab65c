//! What starts, shapes and reports an inference: push events, context hooks, lifecycle and a server's own requests.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::lenient::{absent_if_invalid, wire_types};
use crate::{Capability, Coalesced, Content};

wire_types! {
    derive(PartialEq)

    /// The params of `push/event`.
    struct PushEvent {
        feature_set: String,
        event_id: String,
        timestamp: String,
        origin: Option<Value>,
        tags: Vec<String>,
        payload: PushPayload,
        /// For [`Coalesce::read`](crate::Coalesce::read).
        coalesce: Option<Value>,
    }

    /// What a push event says.
    struct PushPayload {
        content: Vec<Content>,
    }

    /// The answer to `push/event`.
    struct PushResult {
        accepted: bool,
        inference_id: Option<String>,
        reason: Option<String>,
        coalesce: Option<Coalesced>,
    }

    /// The answer to `context/beforeInference`.
    struct BeforeInferenceResult {
        feature_set: String,
        context_injections: Vec<Injection>,
    }

    /// Content that a server wants the model to see.
    struct Injection {
        namespace: String,
        /// `None` if missing or unknown, which no grant allows.
        position: Option<Position>,
        content: Vec<Content>,
        metadata: Option<Value>,
    }

    /// The params of `inference/lifecycle`.
    struct LifecycleParams {
        inference_id: String,
        conversation_id: String,
        turn_index: u64,
        phase: Phase,
        model: Option<ModelInfo>,
        usage: Option<Usage>,
    }

    /// The params of `inference/request`.
    struct InferenceRequest {
        feature_set: String,
        messages: Vec<InferenceMessage>,
        conversation_id: Option<String>,
        stream: bool,
        preferences: Preferences,
    }

    /// One message of a server's inference request.
    struct InferenceMessage {
        role: String,
        content: Vec<Content>,
    }

    /// A server's wishes for its inference.
    struct Preferences {
        max_tokens: Option<u64>,
        temperature: Option<f64>,
    }

    /// The answer to `inference/request`.
    struct InferenceResult {
        content: String,
        model: String,
        /// `end_turn`, `max_tokens` or `stop_sequence`.
        finish_reason: String,
        usage: Usage,
    }

    /// The params of `inference/chunk`.
    struct InferenceChunk {
        /// The JSON-RPC id of the `inference/request`.
        request_id: Value,
        index: u64,
        delta: String,
    }

    /// Tokens spent.
    struct Usage {
        input_tokens: u64,
        output_tokens: u64,
    }

    /// The answer to `model/info`.
    struct ModelInfo {
        id: String,
        vendor: String,
        context_window: u64,
        capabilities: Vec<String>,
    }
}

/// The params of `context/beforeInference`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BeforeInferenceParams {
    /// The inference that is about to start.
    pub inference_id: String,
    /// The conversation that it belongs to.
    pub conversation_id: String,
    /// The turn's place in that conversation.
    pub turn_index: u64,
    /// Sent as `null` when absent, as it must be without [`Capability::HookObserve`].
    pub user_message: Option<String>,
    /// The model that will run.
    pub model: ModelInfo,
    /// What the host says of the turn's channels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub channels: Option<Value>,
}

/// Where an injection goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Position {
    /// In the system prompt.
    System,
    /// Before the user's message.
    BeforeUser,
    /// After the user's message.
    AfterUser,
}

/// How far an inference has come.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Phase {
    /// It has begun.
    #[default]
    Started,
    /// It ended well.
    Completed,
    /// It was stopped.
    Aborted,
    /// It ended with an error.
    Failed,
}

absent_if_invalid!(Position, Phase);

impl PushEvent {
    /// A text member of `origin`, such as `mcplChannelId`, `threadId` or `channelName`.
    pub fn origin_text(&self, member: &str) -> Option<&str> {
        self.origin.as_ref()?.get(member)?.as_str()
    }
}

impl Position {
    /// What a server needs in order to inject here.
    pub fn capability(self) -> Capability {
        match self {
            Self::System => Capability::InjectSystem,
            Self::BeforeUser => Capability::InjectBeforeUser,
            Self::AfterUser => Capability::InjectAfterUser,
        }
    }
}
