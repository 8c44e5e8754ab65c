//! A model's endpoint. It judges all that it is shown, and may be down, or refuse a word or a length.

use std::sync::Arc;

use agent_core::model::{Block, Entry, ErrorKind, Part};
use parking_lot::Mutex;
use system_tests::*;

use crate::actor::Knowledge;
use crate::places::Hearers;
use crate::words::{Word, words_in};

/// The provider refuses every request that holds this.
pub const FILTERED: &str = "poison";

pub struct Provider {
    pub model: TestModel,
    rules: Arc<Mutex<Rules>>,
}

struct Rules {
    outage: Option<ErrorKind>,
    most_bytes: usize,
    /// The host's checks, which are answered at once and judged later.
    checks: Vec<String>,
}

/// What a request has shown the model.
pub struct Shown {
    /// Those who may hear all of it.
    pub hearers: Hearers,
    /// The newest private message's word.
    pub secret: Option<Word>,
}

impl Provider {
    pub fn new(most_bytes: usize) -> Self {
        let rules = Arc::new(Mutex::new(Rules { outage: None, most_bytes, checks: Vec::new() }));
        let model = TestModel::default();
        let shared = rules.clone();
        model.takes_checks(move |entries| {
            let mut rules = shared.lock();
            let text = text_of(entries);
            let is_taken = rules.refusal(&text).is_none();
            rules.checks.push(text);
            is_taken
        });
        Self { model, rules }
    }

    /// Every request fails in this way from now on.
    pub fn set_outage(&self, outage: Option<ErrorKind>) {
        self.rules.lock().outage = outage;
    }

    pub fn judge_checks(&self, known: &mut Knowledge<'_>) {
        for check in std::mem::take(&mut self.rules.lock().checks) {
            known.words.judge_request(&check);
        }
    }

    /// An error is how the provider refuses it.
    pub fn weigh(&self, text: &str, known: &mut Knowledge<'_>) -> Result<Shown, ErrorKind> {
        let hearers = known.words.judge_request(text);
        if let Some(kind) = self.rules.lock().refusal(text) {
            known.log.saw("rejection", format_args!("{kind:?}"));
            return Err(kind);
        }
        Ok(Shown { hearers, secret: words_in(text).filter(|&word| known.words.is_secret_message(word)).last() })
    }
}

impl Rules {
    fn refusal(&self, text: &str) -> Option<ErrorKind> {
        let is_too_long = text.len() > self.most_bytes;
        self.outage
            .or(text.contains(FILTERED).then_some(ErrorKind::Rejected))
            .or(is_too_long.then_some(ErrorKind::TooLong))
    }
}

pub fn text_of(entries: &[Entry]) -> String {
    let mut lines = Vec::new();
    for entry in entries {
        match entry {
            Entry::User(parts) | Entry::ToolResult { content: parts, .. } => {
                lines.extend(parts.iter().filter_map(|part| match part {
                    Part::Text(text) => Some(text.as_str()),
                    Part::Image { .. } => None,
                }));
            }
            Entry::Assistant(blocks) => lines.extend(blocks.iter().filter_map(|block| match block {
                Block::Text(text) => Some(text.as_str()),
                Block::Call { arguments, .. } => Some(arguments.get()),
                Block::Reasoning(_) => None,
            })),
        }
    }
    lines.join("\n")
}
