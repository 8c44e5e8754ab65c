//! The keys of an agent that choose its model.

use std::sync::Arc;

use agent_core::model::Model;
use agent_core::provider::{Anthropic, CacheTtl, Connections, Echo, OpenAiCompatible, ProviderConfig};
use anyhow::{Result, ensure};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::Environment;
use super::document::{Node, Table};
use crate::secrets::redact;

const DEFAULT_ANTHROPIC_MODEL: &str = "claude-opus-4-6";

/// A model as the recipe describes it, not yet checked for completeness.
#[derive(Clone)]
pub struct ModelChoice {
    provider: Provider,
    pub(super) config: ProviderConfig,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Provider {
    Anthropic,
    OpenAiCompatible,
    OpenRouter,
    Mock,
}

const PROVIDERS: [(&str, Provider); 4] = [
    ("anthropic", Provider::Anthropic),
    ("openai-compatible", Provider::OpenAiCompatible),
    ("openrouter", Provider::OpenRouter),
    ("mock", Provider::Mock),
];

impl ModelChoice {
    pub fn read(table: &mut Table, environment: &Environment, connections: &Connections) -> Result<Self> {
        let provider = table.read("provider", |name| name.one_of(&PROVIDERS))?.unwrap_or(Provider::Anthropic);
        let model = table.read("model", Node::name)?;
        let model = environment.setting("MODEL").or(model).unwrap_or_default();
        let mut config = ProviderConfig::new(model, table.read("baseUrl", Node::name)?.unwrap_or_default());
        config.connections = connections.clone();
        config.max_tokens = table.read("maxTokens", Node::positive)?.unwrap_or(config.max_tokens);
        config.stall_timeout = table.read("stallTimeoutMs", Node::milliseconds)?.unwrap_or(config.stall_timeout);
        // With another provider these stay in the table, and so are listed as having no effect.
        if provider == Provider::Anthropic {
            let lifetimes = [("5m", CacheTtl::FiveMinutes), ("1h", CacheTtl::OneHour)];
            config.prompt_caching = table.read("promptCaching", Node::boolean)?.unwrap_or(config.prompt_caching);
            config.cache_ttl = table.read("cacheTtl", |ttl| ttl.one_of(&lifetimes))?.unwrap_or(config.cache_ttl);
            config.thinking = table.read("thinking", |node| thinking(node, config.max_tokens))?.flatten();
            config.anthropic_betas = table.read("anthropicBetas", Node::strings)?.unwrap_or_default();
        }
        Ok(Self { provider, config })
    }

    /// The model that `name` names, from the same provider.
    pub fn sibling(&self, name: &Node) -> Result<Arc<dyn Model>> {
        let mut choice = self.clone();
        choice.config.model = name.name()?;
        choice.build(name)
    }

    /// Fills in the provider's defaults and key. Errors point at `agent`.
    pub fn build(self, agent: &Node) -> Result<Arc<dyn Model>> {
        let Self { provider, mut config } = self;
        let environment = agent.environment();
        let (base_url, key_variable) = match provider {
            Provider::Anthropic => (Anthropic::BASE_URL, Anthropic::KEY_VARIABLE),
            Provider::OpenAiCompatible => (OpenAiCompatible::BASE_URL, OpenAiCompatible::KEY_VARIABLE),
            Provider::OpenRouter => (OpenAiCompatible::OPENROUTER_BASE_URL, OpenAiCompatible::OPENROUTER_KEY_VARIABLE),
            Provider::Mock => return Ok(mock()),
        };
        let may_be_local = provider == Provider::OpenAiCompatible && !config.base_url.is_empty();
        if config.base_url.is_empty() {
            let moved = environment.setting("ANTHROPIC_BASE_URL").filter(|_| provider == Provider::Anthropic);
            config.base_url = moved.unwrap_or_else(|| base_url.into());
        }
        if config.model.is_empty() {
            ensure!(provider == Provider::Anthropic, agent.error("this provider has no default model; add a `model`"));
            config.model = DEFAULT_ANTHROPIC_MODEL.into();
        }
        config.shown_url = shown_url(&config.base_url);
        config.api_key = environment.secret(key_variable);
        let advice = "set it to your API key, or try the recipe without a model by using \"provider\": \"mock\"";
        ensure!(
            config.api_key.is_some()
                || may_be_local
                || environment.skips(format_args!("the API key; `run` needs {key_variable}, which is not set")),
            agent.error(format_args!("{key_variable} is not set; {advice}"))
        );

        let model = match provider {
            Provider::Anthropic => Anthropic::new(config).map(shared),
            Provider::OpenRouter => OpenAiCompatible::openrouter(config).map(shared),
            _ => OpenAiCompatible::new(config).map(shared),
        };
        model.map_err(|error| agent.error(error))
    }
}

pub fn mock() -> Arc<dyn Model> {
    shared(Echo::new(ProviderConfig::new("mock", "")))
}

/// If a variable's value is in the address, the address with the variable's name in its place.
fn shown_url(address: &str) -> Option<String> {
    let shown = redact(address);
    // A user name, password or query may be written out, and is never shown.
    let without_query = shown.split('?').next()?;
    (shown != address).then(|| without_query.rsplit('@').next().unwrap_or_default().to_owned())
}

fn shared(model: impl Model) -> Arc<dyn Model> {
    Arc::new(model)
}

/// The request's `thinking` member. Recent models reject a budget, so one is sent only if the recipe has it.
fn thinking(node: &Node, max_tokens: u32) -> Result<Option<Box<RawValue>>> {
    let mut table = node.table()?;
    let enabled = table.read("enabled", Node::boolean)?;
    let budget = table.read("budgetTokens", Node::positive)?;
    let is_adaptive = table.read("type", |kind| kind.one_of(&[("adaptive", true), ("enabled", false)]))?;
    let display = table.read("display", Node::name)?;
    table.finish(&[])?;
    if enabled == Some(false) {
        return Ok(None);
    }
    let mut member = match (is_adaptive, budget) {
        (Some(true), _) | (None, None) => json!({"type": "adaptive"}),
        (_, Some(budget)) if budget < max_tokens => json!({"type": "enabled", "budget_tokens": budget}),
        _ => return Err(node.error(format_args!("give a `budgetTokens` below `maxTokens`, which is {max_tokens}"))),
    };
    if let Some(display) = display {
        member["display"] = display.into();
    }
    Ok(Some(to_raw_value(&member)?))
}
