//! Turns any history into a valid request body, kept as bytes that are ready to send.

use std::collections::{HashMap, VecDeque};
use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::stream::BoxStream;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::decode::Decoder;
use super::http::Endpoint;
use super::ids::{CallIds, tool_name};
use super::images::ImageBudget;
use crate::model::{Block, Conversation, Entry, Event, ModelError, Part};

/// A provider's wire format. What it is given is already valid: it has only to spell it.
pub(super) trait Dialect: Send + Sync + 'static {
    /// Writes the results of the last response's calls, then `parts`. At least one of the two is not empty.
    fn write_user(&self, results: &[CallResult], parts: &[Part], messages: &mut Messages);

    /// Writes a response that holds text or a call.
    fn write_assistant(&self, blocks: &[Block], messages: &mut Messages);

    /// Whether a result may hold images. If not, they follow the results.
    fn result_holds_images(&self, is_error: bool) -> bool;

    fn decoder(&self) -> Box<dyn Decoder>;
}

pub(super) struct CallResult {
    pub id: String,
    /// Never empty.
    pub content: Vec<Part>,
    pub is_error: bool,
}

/// A request body that ends inside its list of messages.
pub(super) struct Messages(Vec<u8>);

impl Messages {
    /// `settings` is a struct of the request's other members.
    pub fn after(settings: &impl Serialize) -> Self {
        let mut body = serde_json::to_vec(settings).expect("request types serialise");
        body.pop();
        body.extend_from_slice(br#","messages":["#);
        Self(body)
    }

    pub fn push(&mut self, message: &impl Serialize) {
        if !self.0.ends_with(b"[") {
            self.0.push(b',');
        }
        serde_json::to_writer(&mut self.0, message).expect("request types serialise");
    }
}

/// The conversation of every HTTP provider.
pub(super) struct History<D> {
    dialect: D,
    endpoint: Arc<Endpoint>,
    body: Bytes,
    /// Where the last response ends in `body`. Nothing before it changes again.
    settled: usize,
    /// Where the user's side ends in `body`, if all of it has been written.
    written: Option<usize>,
    /// The user's side since the last response.
    results: Vec<CallResult>,
    parts: Vec<Part>,
    /// Whether a user message is due even if there is nothing to put in it.
    user_is_due: bool,
    /// The stored id of each call that has no result yet, and its place in `results`.
    owed: HashMap<String, VecDeque<usize>>,
    ids: CallIds,
    images: ImageBudget,
}

impl<D: Dialect> History<D> {
    pub fn new(dialect: D, endpoint: Arc<Endpoint>, start: Messages, context_window: u64) -> Self {
        Self {
            dialect,
            endpoint,
            settled: start.0.len(),
            body: start.0.into(),
            written: None,
            results: Vec::new(),
            parts: Vec::new(),
            user_is_due: true,
            owed: HashMap::new(),
            ids: CallIds::default(),
            images: ImageBudget::new(context_window),
        }
    }

    fn push_user(&mut self, parts: &[Part]) {
        let parts = self.clean(parts);
        self.parts.extend(parts);
        self.user_is_due = true;
        self.written = None;
    }

    fn push_result(&mut self, call_id: &str, content: &[Part], is_error: bool) {
        let Some(place) = self.owed.get_mut(call_id).and_then(|places| places.pop_front()) else {
            self.parts.push(Part::Text("[result of an earlier tool call]".into()));
            return self.push_user(content);
        };
        let mut content = self.clean(content);
        let result = &mut self.results[place];
        if !self.dialect.result_holds_images(is_error) {
            for image in content.iter_mut().filter(|part| matches!(part, Part::Image { .. })) {
                self.parts.push(Part::Text(format!("[image from tool call {}]", result.id)));
                self.parts.push(mem::replace(image, Part::Text("[image follows]".into())));
            }
        }
        if content.is_empty() {
            content.push(Part::Text("[no output]".into()));
        }
        (result.content, result.is_error) = (content, is_error);
        self.written = None;
    }

    fn push_assistant(&mut self, blocks: &[Block]) {
        let mut blocks = blocks.to_vec();
        blocks.retain(|block| !matches!(block, Block::Text(text) if is_blank(text)));
        if blocks.iter().all(|block| matches!(block, Block::Reasoning(_))) {
            return;
        }
        let mut messages = self.take_messages();
        self.results.clear();
        self.parts.clear();
        self.owed.clear();
        for block in &mut blocks {
            let Block::Call { id, name, arguments, .. } = block else { continue };
            *name = tool_name(name);
            if serde_json::from_str::<Map<String, Value>>(arguments.get()).is_err() {
                *arguments = RawValue::from_string("{}".into()).expect("an empty object is JSON");
            }
            let wire_id = self.ids.claim(id);
            self.owed.entry(mem::replace(id, wire_id)).or_default().push_back(self.results.len());
            let content = vec![Part::Text("[no result was recorded; the outcome is unknown]".into())];
            self.results.push(CallResult { id: id.clone(), content, is_error: true });
        }
        self.dialect.write_assistant(&blocks, &mut messages);
        (self.settled, self.written, self.user_is_due) = (messages.0.len(), None, false);
        self.body = messages.0.into();
    }

    fn clean(&mut self, parts: &[Part]) -> Vec<Part> {
        let clean = |part: &Part| match part {
            Part::Text(text) => (!is_blank(text)).then(|| part.clone()),
            Part::Image { data, .. } => Some(self.images.admit(data)),
        };
        parts.iter().filter_map(clean).collect()
    }

    /// Takes the body, up to the end of the user's side. It is copied only if a request still holds it.
    fn take_messages(&mut self) -> Messages {
        let mut messages = Messages(mem::take(&mut self.body).into());
        messages.0.truncate(self.written.unwrap_or(self.settled));
        if self.written.is_none() {
            if !self.results.is_empty() || !self.parts.is_empty() {
                self.dialect.write_user(&self.results, &self.parts, &mut messages);
            } else if self.user_is_due {
                self.dialect.write_user(&[], &[Part::Text("[empty message]".into())], &mut messages);
            }
            self.written = Some(messages.0.len());
        }
        messages
    }
}

impl<D: Dialect> Conversation for History<D> {
    fn push(&mut self, entry: &Entry) {
        match entry {
            Entry::User(parts) => self.push_user(parts),
            Entry::Assistant(blocks) => self.push_assistant(blocks),
            Entry::ToolResult { call_id, content, is_error } => self.push_result(call_id, content, *is_error),
        }
    }

    fn respond(&mut self) -> BoxStream<'static, Result<Event, ModelError>> {
        let Messages(mut body) = self.take_messages();
        body.extend_from_slice(b"]}");
        self.body = body.into();
        self.endpoint.clone().stream(self.body.clone(), self.dialect.decoder())
    }
}

/// The part's text, if it is one.
pub(super) fn text_of(part: &Part) -> Option<&str> {
    match part {
        Part::Text(text) => Some(text),
        Part::Image { .. } => None,
    }
}

/// Wider than `trim`, because providers differ on what counts as white space.
pub(super) fn is_blank(text: &str) -> bool {
    text.chars().all(|c| c.is_whitespace() || c.is_control() || c == '\u{feff}')
}
