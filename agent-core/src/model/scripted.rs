//! A model for unit tests, which answers as a function says and keeps what it was asked.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;

use super::{Conversation, Entry, ErrorKind, Event, Model, ModelError, ModelInfo, Prompt, Stop, Usage};

#[derive(Clone, Debug)]
pub(crate) enum Answer {
    Say(String),
    /// Calls this tool, with no arguments.
    Call(&'static str),
    Fail(ErrorKind),
    Hang,
}

type Script = dyn FnMut(&[Entry]) -> Answer + Send;

#[derive(Clone)]
pub(crate) struct Scripted {
    script: Arc<Mutex<Script>>,
    requests: Arc<Mutex<Vec<Vec<Entry>>>>,
}

struct Open {
    model: Scripted,
    entries: Vec<Entry>,
}

impl Scripted {
    pub fn new(script: impl FnMut(&[Entry]) -> Answer + Send + 'static) -> Arc<Self> {
        Arc::new(Self { script: Arc::new(Mutex::new(script)), requests: Arc::default() })
    }

    /// Oldest first.
    pub fn requests(&self) -> Vec<Vec<Entry>> {
        self.requests.lock().clone()
    }
}

impl Model for Scripted {
    fn info(&self) -> ModelInfo {
        ModelInfo { id: "scripted".into(), vendor: "tests".into(), context_window: 1_000_000 }
    }

    fn open(&self, _prompt: &Prompt) -> Box<dyn Conversation> {
        Box::new(Open { model: self.clone(), entries: Vec::new() })
    }
}

impl Conversation for Open {
    fn push(&mut self, entry: &Entry) {
        self.entries.push(entry.clone());
    }

    fn respond(&mut self) -> BoxStream<'static, Result<Event, ModelError>> {
        let mut requests = self.model.requests.lock();
        requests.push(self.entries.clone());
        let mut events = match (self.model.script.lock())(&self.entries) {
            Answer::Say(text) => vec![Event::Text { block: 0, text }],
            Answer::Call(name) => vec![
                Event::CallStarted { block: 0, id: format!("call_{}", requests.len()), name: name.into() },
                Event::Arguments { block: 0, fragment: "{}".into() },
            ],
            Answer::Fail(kind) => {
                let error = ModelError { kind, message: "the script says no".into(), retry_after: None };
                return stream::iter([Err(error)]).boxed();
            }
            Answer::Hang => return stream::pending().boxed(),
        };
        events.push(Event::Finished { stop: Stop::Complete, usage: Usage::default() });
        stream::iter(events).map(Ok).boxed()
    }
}
