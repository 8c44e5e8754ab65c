//! A model for trying a setup without a key.

use futures_util::stream::{self, BoxStream, StreamExt};

use super::ProviderConfig;
use super::history::is_blank;
use crate::model::{Conversation, Entry, Event, Model, ModelError, ModelInfo, Part, Prompt, Stop, Usage};

/// Answers with the latest message since its last answer, or else with the latest text from the user's side.
#[derive(Clone, Debug)]
pub struct Echo(ModelInfo);

impl Echo {
    /// Uses only the model's name and context window.
    pub fn new(config: ProviderConfig) -> Self {
        Self(config.info("mock"))
    }
}

impl Model for Echo {
    fn info(&self) -> ModelInfo {
        self.0.clone()
    }

    fn open(&self, _: &Prompt) -> Box<dyn Conversation> {
        Box::new(Latest::default())
    }
}

#[derive(Clone, Default)]
struct Latest {
    text: Option<String>,
    is_message: bool,
}

impl Conversation for Latest {
    fn push(&mut self, entry: &Entry) {
        let Entry::User(parts) = entry else { return self.is_message = false };
        let text = parts.iter().filter_map(text_of).filter(|text| !is_blank(text)).collect::<Vec<_>>().join("\n");
        match text.strip_prefix("[message ").and_then(|rest| rest.split_once('\n')) {
            Some((_header, words)) => (self.text, self.is_message) = (Some(words.into()), true),
            None if self.is_message || text.is_empty() => {}
            None => self.text = Some(text),
        }
    }

    fn branch(&self) -> Option<Box<dyn Conversation>> {
        Some(Box::new(self.clone()))
    }

    fn respond(&mut self) -> BoxStream<'static, Result<Event, ModelError>> {
        let text = self.text.clone().map(|text| Event::Text { block: 0, text });
        let finished = Event::Finished { stop: Stop::Complete, usage: Usage::default() };
        stream::iter(text.into_iter().chain([finished]).map(Ok)).boxed()
    }
}

fn text_of(part: &Part) -> Option<&str> {
    match part {
        Part::Text(text) => Some(text),
        Part::Image { .. } => None,
    }
}
