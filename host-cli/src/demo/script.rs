//! A stand-in for a language model: fixed words at a fixed pace.

use std::time::Duration;

use agent_core::model::{Conversation, Entry, Event, Model, ModelError, ModelInfo, Part, Prompt, Stop, Usage};
use futures_util::stream::{self, BoxStream, StreamExt};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use crate::room::Channel;

/// When the first word is written, counted from the request.
pub const FIRST_TEXT: Duration = Duration::from_millis(940);
/// When the last word of a long answer is written.
pub const LAST_TEXT: Duration = Duration::from_millis(3200);

/// Answers a message with one `channel_publish` call, and the call's result with silence.
#[derive(Clone)]
pub struct Script {
    pub server: &'static str,
    pub channel: Channel,
    pub answer: &'static str,
    pub last_text: Duration,
    /// The call's result, once a request has carried it.
    pub told: watch::Sender<Option<String>>,
}

struct Reading {
    script: Script,
    result: Option<String>,
}

impl Model for Script {
    fn info(&self) -> ModelInfo {
        ModelInfo { id: "scripted".to_owned(), vendor: "mcpl-host demo".to_owned(), context_window: 100_000 }
    }

    fn open(&self, _: &Prompt) -> Box<dyn Conversation> {
        Box::new(Reading { script: self.clone(), result: None })
    }
}

impl Conversation for Reading {
    fn push(&mut self, entry: &Entry) {
        if let Entry::ToolResult { content, .. } = entry {
            let texts = content.iter().filter_map(|part| match part {
                Part::Text(text) => Some(text.as_str()),
                Part::Image { .. } => None,
            });
            self.result = Some(texts.collect());
        }
    }

    fn respond(&mut self) -> BoxStream<'static, Result<Event, ModelError>> {
        let finished = Event::Finished { stop: Stop::Complete, usage: Usage::default() };
        let mut steps = if self.result.is_none() { self.script.call() } else { Vec::new() };
        steps.push((Duration::ZERO, finished));
        self.script.told.send_replace(self.result.clone());

        let start = Instant::now();
        let play = move |(at, event)| async move {
            sleep_until(start + at).await;
            Ok(event)
        };
        stream::iter(steps).then(play).boxed()
    }
}

impl Script {
    /// The call's events, each with its time. The words are evenly spaced.
    fn call(&self) -> Vec<(Duration, Event)> {
        let Self { server, channel, .. } = self;
        let arguments = |fragment| Event::Arguments { block: 0, fragment };
        let started = Event::CallStarted { block: 0, id: "scripted".to_owned(), name: "channel_publish".to_owned() };
        let head = format!(r#"{{"channelId":"{channel}","serverId":"{server}","content":""#);
        let mut steps = vec![(FIRST_TEXT, started), (FIRST_TEXT, arguments(head))];

        let words: Vec<&str> = self.answer.split_inclusive([' ', '\n']).collect();
        let gaps = words.len().saturating_sub(1).max(1) as f64;
        for (index, word) in words.into_iter().enumerate() {
            let at = FIRST_TEXT + self.last_text.saturating_sub(FIRST_TEXT).mul_f64(index as f64 / gaps);
            let quoted = Value::from(word).to_string();
            steps.push((at, arguments(quoted[1..quoted.len() - 1].to_owned())));
        }
        steps.push((self.last_text, arguments(r#""}"#.to_owned())));
        steps
    }
}
