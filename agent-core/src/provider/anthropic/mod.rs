//! Anthropic's Messages API: its requests.

mod response;

use std::fmt;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::ProviderConfig;
use super::body::{Body, IMAGE_GAVE_WAY};
use super::caching::Marker;
use super::decode::Decoder;
use super::history::{CallResult, Dialect, History, UserContent, is_blank};
use super::http::{Endpoint, KeyStyle};
use super::images::ImageLimits;
use crate::model::{Block, Completion, Conversation, Model, ModelError, ModelInfo, Prompt};

/// Marks opaque data that is a whole content block of this API.
const FORMAT: &str = "anthropic";

/// Models that are served through this API and are not Claude. A gateway may give Claude any other name.
const OTHER_FAMILIES: [&str; 6] = ["deepseek", "glm", "kimi", "mimo", "minimax", "qwen"];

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

    fn binds_reasoning(&self) -> bool {
        !OTHER_FAMILIES.iter().any(|family| self.config.is_model_of(family))
    }

    fn open(&self, prompt: &Prompt) -> Box<dyn Conversation> {
        let config = &self.config;
        // A marker after the tools and system prompt keeps those cached when the history is replaced.
        let cache_control = config.marker();
        let system = (!is_blank(&prompt.system)).then(|| [Content::Text { text: &prompt.system, cache_control }]);
        let tools = prompt.tools.iter().enumerate().map(|(place, tool)| Tool {
            name: &tool.name,
            description: &tool.description,
            input_schema: &tool.schema,
            eager_input_streaming: tool.eager.then_some(true),
            cache_control: cache_control.filter(|_| system.is_none() && place + 1 == prompt.tools.len()),
        });
        let settings = Settings {
            model: &config.model,
            max_tokens: config.max_tokens_for(prompt),
            stream: true,
            thinking: config.thinking.as_deref(),
            tools: tools.collect(),
            system,
        };
        let body = Body::new(&settings, "messages", ImageLimits::for_window(config.context_window));
        let wire = Wire { marker: cache_control, binds_reasoning: self.binds_reasoning() };
        Box::new(History::new(Arc::new(wire), self.endpoint.clone(), body))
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

struct Wire {
    marker: Option<Marker>,
    binds_reasoning: bool,
}

impl Dialect for Wire {
    fn write_result(&self, result: &CallResult, body: &mut Body) {
        open_user_message(body);
        body.open_list(&Content::ToolResult { tool_use_id: &result.id, is_error: result.is_error }, "content");
        for content in &result.content {
            write_content(content, body);
        }
        body.close();
        body.allow_marker_before("}");
    }

    fn write_user(&self, content: &UserContent, body: &mut Body) {
        open_user_message(body);
        write_content(content, body);
        body.allow_marker_before("}");
    }

    fn write_assistant(&self, blocks: &[Block], body: &mut Body) {
        let content = blocks.iter().filter_map(|block| match block {
            Block::Text(text) => Some(Content::text(text)),
            Block::Call { id, name, arguments, .. } => Some(Content::ToolUse { id, name, input: arguments }),
            Block::Reasoning(opaque) => (opaque.format == FORMAT).then_some(Content::Thinking(&opaque.data)),
        });
        let mut content: Vec<_> = content.collect();
        // The API rejects a message that ends in thinking, as one does whose cut call was dropped.
        while content.pop_if(|last| last.is_thinking()).is_some() {}
        if self.binds_reasoning {
            let without_thinking = content.iter().filter(|block| !block.is_thinking()).copied().collect();
            body.bound_item(&Assistant { content }, &Assistant { content: without_thinking });
        } else {
            body.item(&Assistant { content });
        }
        body.allow_marker_before("}]}");
    }

    fn marker(&self) -> Option<Marker> {
        self.marker
    }

    fn result_holds_images(&self, is_error: bool) -> bool {
        !is_error
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::<response::Response>::default()
    }
}

fn open_user_message(body: &mut Body) {
    if !body.is_in_message() {
        body.open_list(&json!({"role": "user"}), "content");
    }
}

fn write_content(content: &UserContent, body: &mut Body) {
    match content {
        UserContent::Text(text) => body.item(&Content::text(text)),
        UserContent::Image(image) => {
            let source = Source::Base64 { media_type: image.media_type, data: &image.base64 };
            body.image(image, &Content::Image { source }, &Content::text(IMAGE_GAVE_WAY));
        }
    }
}

#[derive(Serialize)]
struct Settings<'a> {
    model: &'a str,
    max_tokens: u32,
    stream: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    thinking: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    system: Option<[Content<'a>; 1]>,
}

#[derive(Serialize)]
struct Tool<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    eager_input_streaming: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_control: Option<Marker>,
}

#[derive(Serialize)]
#[serde(tag = "role", rename = "assistant")]
struct Assistant<'a> {
    content: Vec<Content<'a>>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Content<'a> {
    Text {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Marker>,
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
        is_error: bool,
    },
    #[serde(untagged)]
    Thinking(&'a RawValue),
}

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Source<'a> {
    Base64 { media_type: &'a str, data: &'a str },
}

impl<'a> Content<'a> {
    fn text(text: &'a str) -> Self {
        Self::Text { text, cache_control: None }
    }

    fn is_thinking(&self) -> bool {
        matches!(self, Self::Thinking(_))
    }
}
