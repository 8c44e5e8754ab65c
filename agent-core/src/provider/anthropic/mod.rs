//! Anthropic's Messages API: its requests.

mod response;

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::decode::Decoder;
use super::history::{CallResult, Dialect, History, Messages, is_blank};
use super::http::{Endpoint, KeyStyle};
use super::{CacheTtl, ProviderConfig};
use crate::model::{Block, Completion, Conversation, Model, ModelError, ModelInfo, Part, Prompt};

/// Marks opaque data that is a whole content block of this API.
const FORMAT: &str = "anthropic";

/// A model behind `<base_url>/v1/messages`.
#[derive(Clone)]
pub struct Anthropic {
    config: ProviderConfig,
    endpoint: Arc<Endpoint>,
}

impl Anthropic {
    /// Anthropic's own address.
    pub const BASE_URL: &str = "https://api.anthropic.com";
    /// The variable that errors name as the key's source. The caller reads it.
    pub const KEY_VARIABLE: &str = "ANTHROPIC_API_KEY";

    /// Checks the URL, key and betas for form. It does no I/O.
    pub fn new(config: ProviderConfig) -> Result<Self, ModelError> {
        let style = KeyStyle { variable: Self::KEY_VARIABLE, header: "x-api-key", prefix: "" };
        let mut endpoint = Endpoint::new(&config, "/v1/messages", style)?;
        endpoint.set_header("anthropic-version", "2023-06-01", "the API version")?;
        if !config.anthropic_betas.is_empty() {
            endpoint.set_header("anthropic-beta", &config.anthropic_betas.join(","), "anthropicBetas")?;
        }
        Ok(Self { config, endpoint: Arc::new(endpoint) })
    }
}

impl Model for Anthropic {
    fn info(&self) -> ModelInfo {
        self.config.info("anthropic")
    }

    fn endpoint(&self) -> String {
        self.config.base_url.trim_end_matches('/').to_owned()
    }

    fn open(&self, prompt: &Prompt) -> Box<dyn Conversation> {
        let config = &self.config;
        // The top-level marker follows the end of the history by itself, so no message is ever rewritten. A second one
        // after the tools and system prompt keeps those cached when the history is replaced.
        let cache_control = config.prompt_caching.then_some(Cache::Ephemeral { ttl: config.cache_ttl });
        let system = (!is_blank(&prompt.system)).then(|| [Content::Text { text: &prompt.system, cache_control }]);
        let tools = prompt.tools.iter().enumerate().map(|(place, tool)| Tool {
            name: &tool.name,
            description: &tool.description,
            input_schema: &tool.schema,
            eager_input_streaming: tool.eager.then_some(true),
            cache_control: cache_control.filter(|_| system.is_none() && place + 1 == prompt.tools.len()),
        });
        let start = Messages::after(&Settings {
            model: &config.model,
            max_tokens: config.max_tokens_for(prompt),
            stream: true,
            thinking: config.thinking.as_deref(),
            cache_control,
            tools: tools.collect(),
            system,
        });
        Box::new(History::new(Wire, self.endpoint.clone(), start, config.context_window))
    }

    fn complete(&self, prompt: &Prompt, text: &str) -> BoxFuture<'static, Result<Completion, ModelError>> {
        let body = json!({
            "model": self.config.model,
            "max_tokens": self.config.max_tokens_for(prompt),
            "system": prompt.system,
            "messages": [{"role": "user", "content": [{"type": "text", "text": text}]}],
        });
        self.endpoint.clone().complete(&body, response::whole)
    }
}

impl fmt::Debug for Anthropic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Anthropic").field(&self.config).finish()
    }
}

struct Wire;

impl Dialect for Wire {
    fn write_user(&self, results: &[CallResult], parts: &[Part], messages: &mut Messages) {
        let results = results.iter().map(|result| Content::ToolResult {
            tool_use_id: &result.id,
            content: result.content.iter().map(Content::from).collect(),
            is_error: result.is_error,
        });
        messages.push(&Message { role: "user", content: results.chain(parts.iter().map(Content::from)).collect() });
    }

    fn write_assistant(&self, blocks: &[Block], messages: &mut Messages) {
        let content = blocks.iter().filter_map(|block| match block {
            Block::Text(text) => Some(Content::Text { text, cache_control: None }),
            Block::Call { id, name, arguments, .. } => Some(Content::ToolUse { id, name, input: arguments }),
            Block::Reasoning(opaque) => (opaque.format == FORMAT).then_some(Content::Verbatim(&opaque.data)),
        });
        let mut content: Vec<_> = content.collect();
        // The API rejects a message that ends in thinking, as one does whose cut call was dropped.
        while content.pop_if(|last| matches!(last, Content::Verbatim(_))).is_some() {}
        messages.push(&Message { role: "assistant", content });
    }

    fn result_holds_images(&self, is_error: bool) -> bool {
        !is_error
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<response::Response>::default()
    }
}

#[derive(Serialize)]
struct Settings<'a> {
    model: &'a str,
    max_tokens: u32,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Cache>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Content<'a>; 1]>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Cache {
    Ephemeral { ttl: CacheTtl },
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    eager_input_streaming: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Cache>,
}

#[derive(Serialize)]
struct Message<'a> {
    role: &'a str,
    content: Vec<Content<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Cache>,
    },
    Image {
        source: Source<'a>,
    },
    ToolUse {
        id: &'a str,
        name: &'a str,
        input: &'a RawValue,
    },
    ToolResult {
        tool_use_id: &'a str,
        content: Vec<Content<'a>>,
        is_error: bool,
    },
    #[serde(untagged)]
    Verbatim(&'a RawValue),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
}

impl<'a> From<&'a Part> for Content<'a> {
    fn from(part: &'a Part) -> Self {
        match part {
            Part::Text(text) => Self::Text { text, cache_control: None },
            Part::Image { media_type, data } => Self::Image { source: Source::Base64 { media_type, data } },
        }
    }
}
