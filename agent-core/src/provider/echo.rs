//! A model for trying a setup without a key.

use futures_util::stream::{self, BoxStream, StreamExt};

use super::ProviderConfig;
use super::history::{is_blank, text_of};
use crate::model::{Conversation, Entry, Event, Model, ModelError, ModelInfo, Prompt, Stop, Usage};

/// Answers with the latest text from the user's side.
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
        Box::new(Latest(None))
    }
}

struct Latest(Option<String>);

impl Conversation for Latest {
    fn push(&mut self, entry: &Entry) {
        let Entry::User(parts) = entry else { return };
        let texts: Vec<_> = parts.iter().filter_map(text_of).filter(|text| !is_blank(text)).collect();
        if !texts.is_empty() {
            self.0 = Some(texts.join("\n"));
        }
    }

    fn respond(&mut self) -> BoxStream<'static, Result<Event, ModelError>> {
        let text = self.0.clone().map(|text| Event::Text { block: 0, text });
        let finished = Event::Finished { stop: Stop::Complete, usage: Usage::default() };
        stream::iter(text.into_iter().chain([finished]).map(Ok)).boxed()
    }
}
