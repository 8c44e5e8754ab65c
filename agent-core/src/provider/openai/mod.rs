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
use super::decode::Decoder;
use super::history::{CallResult, Dialect, History, Messages, is_blank, text_of};
use super::http::{Endpoint, KeyStyle};
use crate::model::{Block, Completion, Conversation, Model, ModelError, ModelInfo, Part, Prompt};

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

    fn open(&self, prompt: &Prompt) -> Box<dyn Conversation> {
        let limit = self.config.max_tokens_for(prompt);
        let tools = prompt.tools.iter().map(|tool| Tool {
            function: Definition { name: &tool.name, description: &tool.description, parameters: &tool.schema },
        });
        let mut start = Messages::after(&Settings {
            model: &self.config.model,
            limit: if self.takes_max_completion_tokens() {
                Limit::MaxCompletionTokens(limit)
            } else {
                Limit::MaxTokens(limit)
            },
            stream: true,
            stream_options: StreamOptions { include_usage: true },
            tools: tools.collect(),
        });
        if !is_blank(&prompt.system) {
            start.push(&Message::System { content: &prompt.system });
        }
        // One server rejects another's extra members, so they go back only to the host that sent them. The format is
        // stored, and the host's name may be private.
        let format = format!("openai:{}", BASE64_STANDARD.encode(&Sha256::digest(self.host())[..6]));
        Box::new(History::new(Wire { format }, self.endpoint.clone(), start, self.config.context_window))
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
}

impl Dialect for Wire {
    fn write_user(&self, results: &[CallResult], parts: &[Part], messages: &mut Messages) {
        for result in results {
            let content = format!("{}{}", if result.is_error { "[error] " } else { "" }, joined(&result.content));
            messages.push(&Message::Tool { tool_call_id: &result.id, content });
        }
        // Text alone goes as one string, which every server and chat template takes.
        if parts.iter().any(|part| matches!(part, Part::Image { .. })) {
            messages.push(&Message::User { content: Content::Parts(parts.iter().map(Piece::from).collect()) });
        } else if !parts.is_empty() {
            messages.push(&Message::User { content: Content::Text(joined(parts)) });
        }
    }

    fn write_assistant(&self, blocks: &[Block], messages: &mut Messages) {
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
        messages.push(&Message::Assistant { content, tool_calls, reasoning });
    }

    fn result_holds_images(&self, _: bool) -> bool {
        false
    }

    fn decoder(&self) -> Box<dyn Decoder> {
        Box::new(response::Response::new(self.format.clone()))
    }
}

fn joined(parts: &[Part]) -> String {
    parts.iter().filter_map(text_of).collect::<Vec<_>>().join("\n\n")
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
        content: &'a str,
    },
    User {
        content: Content<'a>,
    },
    Tool {
        tool_call_id: &'a str,
        content: String,
    },
    Assistant {
        content: Option<String>,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        tool_calls: Vec<Call<'a>>,
        #[serde(flatten)]
        reasoning: Option<Reasoning>,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
enum Content<'a> {
    Text(String),
    Parts(Vec<Piece<'a>>),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Piece<'a> {
    Text { text: &'a str },
    ImageUrl { image_url: Link },
}

#[derive(Serialize)]
struct Link {
    url: String,
}

impl<'a> From<&'a Part> for Piece<'a> {
    fn from(part: &'a Part) -> Self {
        match part {
            Part::Text(text) => Self::Text { text },
            Part::Image { media_type, data } => {
                Self::ImageUrl { image_url: Link { url: format!("data:{media_type};base64,{data}") } }
            }
        }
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
