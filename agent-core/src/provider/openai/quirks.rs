//! Where a server or a model departs from plain chat completions.

use crate::provider::family::ModelId;

/// Each is false for a server and a model that nothing is known of.
#[derive(Clone, Copy)]
pub(super) struct Quirks {
    /// OpenAI's reasoning models reject `max_tokens`, while some other servers know nothing else.
    pub takes_max_completion_tokens: bool,
    pub limits_tools: bool,
    /// Nothing is cached without markers, or only whole requests.
    pub needs_cache_markers: bool,
    pub binds_reasoning: bool,
    pub effort_style: EffortStyle,
    /// A response with calls is rejected unless it has reasoning, which another model's has not.
    pub needs_reasoning_content: bool,
    /// A response with calls is rejected unless it has Gemini's signature, which another model's has not.
    pub needs_thought_signature: bool,
    /// Mistral's: a call id is nine letters or digits, and the user's message cannot directly follow a result.
    pub has_mistral_template: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum EffortStyle {
    Plain,
    OpenRouter,
    /// Thinking is turned off with a member of its own.
    DeepSeek,
}

impl Quirks {
    pub fn new(id: &ModelId, host: &str, is_openrouter: bool) -> Self {
        let is_at = |domains: &[&str]| domains.iter().any(|domain| host.ends_with(domain));
        let is_openai = id.is_openai() || is_at(&[".openai.com", ".openai.azure.com"]);
        let effort_style = if is_openrouter {
            EffortStyle::OpenRouter
        } else if id.contains("deepseek-v4") || is_at(&[".deepseek.com"]) {
            EffortStyle::DeepSeek
        } else {
            EffortStyle::Plain
        };
        Self {
            takes_max_completion_tokens: is_openai && !is_openrouter,
            limits_tools: is_openai || is_at(&[".groq.com", ".deepseek.com"]),
            needs_cache_markers: is_openrouter && (id.contains("claude") || id.is_gpt_with_markers()),
            binds_reasoning: id.contains("claude"),
            effort_style,
            needs_reasoning_content: effort_style == EffortStyle::DeepSeek || is_at(&[".moonshot.ai"]),
            needs_thought_signature: id.contains("gemini") && !is_openrouter,
            // Ministral, Devstral, Pixtral and the rest of the family.
            has_mistral_template: id.contains_any(&["stral", "xtral"]) || is_at(&[".mistral.ai"]),
        }
    }
}
