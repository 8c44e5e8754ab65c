//! The models that this host speaks to.
//!
//! A provider is a wire format: how to write a request, and how to read the events of its response. They share the
//! rest: `history` keeps requests valid, `http` sends them, and `failure` says what went wrong.
//!
//! ```
//! use agent_core::model::Model;
//! use agent_core::provider::{OpenAiCompatible, ProviderConfig};
//!
//! let model = OpenAiCompatible::new(ProviderConfig::new("smollm2", "http://127.0.0.1:8080/v1"))?;
//! assert_eq!(model.info().id, "smollm2");
//! # Ok::<(), agent_core::model::ModelError>(())
//! ```

mod anthropic;
mod body;
mod caching;
mod connections;
mod decode;
mod echo;
mod failure;
mod history;
mod http;
mod ids;
mod images;
mod openai;
mod rope;
mod secrets;

use std::fmt;
use std::time::Duration;

use serde_json::value::RawValue;

pub use self::anthropic::Anthropic;
pub use self::caching::CacheTtl;
use self::caching::Marker;
pub use self::connections::Connections;
pub use self::echo::Echo;
pub use self::images::fit_image;
pub use self::openai::OpenAiCompatible;
use crate::model::{ModelInfo, Prompt};

/// Which model to use, where, and how.
#[derive(Clone)]
pub struct ProviderConfig {
    /// The provider's id for the model.
    pub model: String,
    /// The provider's path is appended to this. A user name, password or query is sent, and never shown.
    pub base_url: String,
    /// What errors call the address, if it is private. They are stored, and shown to the model.
    pub shown_url: Option<String>,
    /// Local servers need none.
    pub api_key: Option<String>,
    /// The most that one response may hold.
    pub max_tokens: u32,
    /// The most tokens that the model takes.
    pub context_window: u64,
    /// How long a response may go without progress. Pings are none. A model that thinks unseen gets three times as long.
    pub stall_timeout: Duration,
    /// Give every model of a host a clone of the same.
    pub connections: Connections,
    /// Whether to send cache markers, which Claude needs on any route.
    pub prompt_caching: bool,
    /// How long a cached prompt lasts.
    pub cache_ttl: CacheTtl,
    /// The request's `thinking` member, sent as it is. Anthropic only, as is the field below.
    pub thinking: Option<Box<RawValue>>,
    /// The beta features to ask for.
    pub anthropic_betas: Vec<String>,
}

impl ProviderConfig {
    /// The defaults: no key, 16,384 tokens a response, a window of 200,000, and caching for an hour.
    pub fn new(model: impl Into<String>, base_url: impl Into<String>) -> Self {
        Self {
            model: model.into(),
            base_url: base_url.into(),
            shown_url: None,
            api_key: None,
            max_tokens: 16_384,
            context_window: 200_000,
            // Long, because a local model says nothing while it reads the prompt.
            stall_timeout: Duration::from_secs(300),
            connections: Connections::default(),
            prompt_caching: true,
            cache_ttl: CacheTtl::default(),
            thinking: None,
            anthropic_betas: Vec::new(),
        }
    }

    fn info(&self, vendor: &str) -> ModelInfo {
        ModelInfo { id: self.model.clone(), vendor: vendor.into(), context_window: self.context_window }
    }

    fn marker(&self) -> Option<Marker> {
        self.prompt_caching.then_some(Marker { ttl: self.cache_ttl })
    }

    /// Whether the model's id holds `family`, as ids do with any vendor's prefix.
    fn is_model_of(&self, family: &str) -> bool {
        self.model.to_lowercase().contains(family)
    }

    fn max_tokens_for(&self, prompt: &Prompt) -> u32 {
        prompt.max_tokens.map_or(self.max_tokens, |ceiling| ceiling.min(self.max_tokens))
    }
}

/// Leaves out the key and the URL, which may hold one.
impl fmt::Debug for ProviderConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ProviderConfig")
            .field("model", &self.model)
            .field("max_tokens", &self.max_tokens)
            .field("context_window", &self.context_window)
            .finish_non_exhaustive()
    }
}
