//! OpenAI's chat completions, and the many servers that copy them: their requests.

mod calls;
mod response;

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::BoxFuture;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use self::response::Reasoning;
use super::ProviderConfig;
use super::body::{Body, IMAGE_GAVE_WAY};
use super::caching::Marker;
use super::decode::Decoder;
use super::history::{CallResult, Dialect, History, UserContent, is_blank};
use super::http::{Endpoint, KeyStyle};
use super::images::ImageLimits;
use crate::model::{Block, Completion, Conversation, Model, ModelError, ModelInfo, Prompt};

/// A model behind `<base_url>/chat/completions`: OpenAI, OpenRouter, Gemini, llama.cpp, Ollama, vLLM and others.
#[derive(Clone)]
pub struct OpenAiCompatible {
    config: ProviderConfig,
    vendor: &'static str,
    endpoint: Arc<Endpoint>,
}

impl OpenAiCompatible {
    /// OpenAI's own address.
    pub const BASE_URL: &str = "https://api.openai.com/v1";
    /// The variable that errors name as the key's source. The caller reads it.
    pub const KEY_VARIABLE: &str = "OPENAI_API_KEY";
    /// OpenRouter's address.
    pub const OPENROUTER_BASE_URL: &str = "https://openrouter.ai/api/v1";
    /// The variable that errors name as the source of OpenRouter's key.
    pub const OPENROUTER_KEY_VARIABLE: &str = "OPENROUTER_API_KEY";

    /// Checks the URL and key for form. It does no I/O.
    pub fn new(config: ProviderConfig) -> Result<Self, ModelError> {
        Self::named(config, "openai-compatible", Self::KEY_VARIABLE)
    }

    /// As [`new`](Self::new), with OpenRouter as the vendor and its variable named in errors.
    pub fn openrouter(config: ProviderConfig) -> Result<Self, ModelError> {
        Self::named(config, "openrouter", Self::OPENROUTER_KEY_VARIABLE)
    }

    fn named(config: ProviderConfig, vendor: &'static str, variable: &'static str) -> Result<Self, ModelError> {
        let style = KeyStyle { variable, header: "authorization", prefix: "Bearer " };
        let endpoint = Arc::new(Endpoint::new(&config, "/chat/completions", style)?);
        Ok(Self { config, vendor, endpoint })
    }

    fn host(&self) -> &str {
        self.endpoint.url.host_str().unwrap_or_default()
    }

    /// OpenAI's reasoning models reject `max_tokens`, while some other servers know nothing else.
    fn takes_max_completion_tokens(&self) -> bool {
        let version = ["gpt-", "o"].iter().find_map(|family| self.config.model.strip_prefix(family));
        version.is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit()))
            || [".openai.com", ".openai.azure.com"].iter().any(|domain| self.host().ends_with(domain))
    }
}

impl Model for OpenAiCompatible {
    fn info(&self) -> ModelInfo {
        self.config.info(self.vendor)
    }

    fn endpoint(&self) -> String {
        self.config.base_url.trim_end_matches('/').to_owned()
    }

    fn binds_reasoning(&self) -> bool {
        self.config.is_model_of("claude")
    }

    fn open(&self, prompt: &Prompt) -> Box<dyn Conversation> {
        let limit = self.config.max_tokens_for(prompt);
        let tools = prompt.tools.iter().map(|tool| Tool {
            function: Definition { name: &tool.name, description: &tool.description, parameters: &tool.schema },
        });
        let settings = Settings {
            model: &self.config.model,
            limit: if self.takes_max_completion_tokens() {
                Limit::MaxCompletionTokens(limit)
            } else {
                Limit::MaxTokens(limit)
            },
            stream: true,
            stream_options: StreamOptions { include_usage: true },
            tools: tools.collect(),
        };
        let mut body = Body::new(&settings, "messages", ImageLimits::for_window(self.config.context_window));
        let needs_markers = self.vendor == "openrouter" && self.config.is_model_of("claude");
        let marker = self.config.marker().filter(|_| needs_markers);
        if !is_blank(&prompt.system) {
            let content = match marker {
                Some(_) => Content::Parts([Piece::Text { text: &prompt.system, cache_control: marker }]),
                None => Content::Text(&prompt.system),
            };
            body.item(&Message::System { content });
        }
        // One server rejects another's extra members, so they go back only to the host that sent them. The format is
        // stored, and the host's name may be private.
        let format = format!("openai:{}", BASE64_STANDARD.encode(&Sha256::digest(self.host())[..6]));
        let wire = Wire { format, marker, binds_reasoning: self.binds_reasoning() };
        Box::new(History::new(Arc::new(wire), self.endpoint.clone(), body))
    }

    fn complete(&self, prompt: &Prompt, text: &str) -> BoxFuture<'static, Result<Completion, ModelError>> {
        let limit = if self.takes_max_completion_tokens() { "max_completion_tokens" } else { "max_tokens" };
        let body = json!({
            "model": self.config.model,
            limit: self.config.max_tokens_for(prompt),
            "messages": [{"role": "system", "content": prompt.system}, {"role": "user", "content": text}],
        });
        self.endpoint.clone().complete(&body, response::whole)
    }
}

impl fmt::Debug for OpenAiCompatible {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OpenAiCompatible").field(&self.config).finish()
    }
}

struct Wire {
    format: String,
    marker: Option<Marker>,
    binds_reasoning: bool,
}

impl Dialect for Wire {
    fn write_result(&self, result: &CallResult, body: &mut Body) {
        let tool_call_id = &result.id;
        let text = &result.flagged_text();
        if self.marker.is_some() {
            body.item(&Message::Tool { tool_call_id, content: Content::Parts([Piece::text(text)]) });
            body.allow_marker_before("}]}");
        } else {
            body.item(&Message::Tool { tool_call_id, content: Content::Text(text) });
        }
    }

    fn write_user(&self, content: &UserContent, body: &mut Body) {
        match content {
            UserContent::Text(text) if body.is_in_text() => {
                body.text("\n\n");
                body.text(text);
            }
            // Text alone goes as one string, which every server and chat template takes. A marker needs a list.
            UserContent::Text(text) if !body.is_in_message() && self.marker.is_none() => {
                body.open_text(&Message::User, "content");
                body.text(text);
            }
            UserContent::Text(text) => {
                open_user_list(body);
                body.item(&Piece::text(text));
                body.allow_marker_before("}");
            }
            UserContent::Image(image) => {
                open_user_list(body);
                let piece = Piece::ImageUrl { image_url: Link { url: image.data_url() } };
                body.image(image, &piece, &Piece::text(IMAGE_GAVE_WAY));
            }
        }
    }

    fn write_assistant(&self, blocks: &[Block], body: &mut Body) {
        let (mut texts, mut tool_calls, mut reasoning) = (Vec::new(), Vec::new(), None);
        for block in blocks {
            match block {
                Block::Text(text) => texts.push(text.as_str()),
                Block::Call { id, name, arguments, attached } => tool_calls.push(Call {
                    id,
                    function: Function { name, arguments: arguments.get() },
                    extra_content: attached.as_ref().filter(|opaque| opaque.format == self.format).map(|o| &*o.data),
                }),
                Block::Reasoning(opaque) if opaque.format == self.format => {
                    reasoning = serde_json::from_str(opaque.data.get()).ok();
                }
                Block::Reasoning(_) => {}
            }
        }
        let content = (!texts.is_empty()).then(|| texts.join("\n\n"));
        let message =
            |reasoning| Message::Assistant { reasoning, content: content.as_deref(), tool_calls: &tool_calls };
        if self.binds_reasoning {
            body.bound_item(&message(reasoning), &message(None));
        } else {
            body.item(&message(reasoning));
        }
    }

    fn marker(&self) -> Option<Marker> {
        self.marker
    }

    fn result_holds_images(&self, _: bool) -> bool {
        false
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(response::Response::new(self.format.clone()))
    }
}

fn open_user_list(body: &mut Body) {
    if body.is_in_message() {
        body.turn_text_into_list();
    } else {
        body.open_list(&Message::User, "content");
    }
}

#[derive(Serialize)]
struct Settings<'a> {
    model: &'a str,
    #[serde(flatten)]
    limit: Limit,
    stream: bool,
    stream_options: StreamOptions,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Tool<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Limit {
    MaxTokens(u32),
    MaxCompletionTokens(u32),
}

#[derive(Serialize)]
struct StreamOptions {
    include_usage: bool,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Tool<'a> {
    function: Definition<'a>,
}

#[derive(Serialize)]
struct Definition<'a> {
    name: &'a str,
    description: &'a str,
    parameters: &'a RawValue,
}

#[derive(Serialize)]
#[serde(tag = "role", rename_all = "snake_case")]
enum Message<'a> {
    System {
        content: Content<'a>,
    },
    /// Its content is written after it, part by part.
    User,
    Tool {
        tool_call_id: &'a str,
        content: Content<'a>,
    },
    Assistant {
        #[serde(flatten)]
        reasoning: Option<Reasoning>,
        content: Option<&'a str>,
        #[serde(skip_serializing_if = "<[_]>::is_empty")]
        tool_calls: &'a [Call<'a>],
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(&'a str),
    Parts([Piece<'a>; 1]),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Piece<'a> {
    Text {
        text: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        cache_control: Option<Marker>,
    },
    ImageUrl {
        image_url: Link,
    },
}

#[derive(Serialize)]
struct Link {
    url: String,
}

impl<'a> Piece<'a> {
    fn text(text: &'a str) -> Self {
        Self::Text { text, cache_control: None }
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "function")]
struct Call<'a> {
    id: &'a str,
    function: Function<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    extra_content: Option<&'a RawValue>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    arguments: &'a str,
}
