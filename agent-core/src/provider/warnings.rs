//! Limits of an endpoint that cost the agent something without failing its request. The operator is told of each once.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use crate::model::{ToolDefinition, Usage};

/// OpenAI's limit, which Groq and DeepSeek share.
const MAX_TOOLS: usize = 128;
/// No tokeniser gets this many characters of ordinary text into a token.
const TOO_MANY_CHARS_A_TOKEN: u64 = 6;
/// No server cuts a prompt to less. One that reports less counts in some other way.
const SMALLEST_CUT_PROMPT: u64 = 1000;

pub(super) struct Warnings {
    model: String,
    tools_left_out: AtomicUsize,
    has_cut_a_prompt: AtomicBool,
}

impl Warnings {
    pub fn new(model: &str) -> Self {
        Self { model: model.into(), tools_left_out: AtomicUsize::new(0), has_cut_a_prompt: AtomicBool::new(false) }
    }

    /// The first tools, as many as the endpoint takes.
    pub fn within_tool_limit<'a>(&self, tools: &'a [ToolDefinition]) -> &'a [ToolDefinition] {
        let (offered, left_out) = tools.split_at(tools.len().min(MAX_TOOLS));
        if !left_out.is_empty() && self.tools_left_out.swap(left_out.len(), Ordering::Relaxed) != left_out.len() {
            let names: Vec<&str> = left_out.iter().map(|tool| tool.name.as_str()).collect();
            tracing::warn!(
                model = self.model,
                left_out = names.join(", "),
                "the model takes {MAX_TOOLS} tools at most; choose which with allowedTools or a server's disabledTools"
            );
        }
        offered
    }

    /// Ollama drops what does not fit its window, and only the count of tokens shows it.
    pub fn check_all_was_read(&self, chars_sent: u64, usage: Usage) {
        let tokens_read = usage.input_tokens;
        let was_cut = tokens_read >= SMALLEST_CUT_PROMPT && chars_sent / TOO_MANY_CHARS_A_TOKEN > tokens_read;
        if was_cut && !self.has_cut_a_prompt.swap(true, Ordering::Relaxed) {
            tracing::warn!(
                model = self.model,
                tokens_read,
                chars_sent,
                "the server seems to truncate the prompt; raise its context length (OLLAMA_CONTEXT_LENGTH for Ollama), \
                 and set contextWindow to the same"
            );
        }
    }
}
