//! Inference that a server asks for. It sees only the server's own messages: no history, prompt or tools.

use std::sync::Arc;

use futures_util::StreamExt;
use mcpl_proto::{Capability, InferenceChunk, InferenceRequest, InferenceResult, RpcError, code, method};
use mcpl_transport::Responder;
use serde_json::Value;

use super::ServerTask;
use crate::content::{parts, text_of};
use crate::hub::Hub;
use crate::model::{Block, Conversation, Entry, Event, Model, Prompt, Stop};
use crate::port::Port;
use crate::retry::Attempts;
use crate::wake::Allowance;

const MAX_AT_ONCE: usize = 16;

struct Inference {
    hub: Arc<Hub>,
    server: Arc<str>,
    /// The agent whose budget it draws on.
    payer: Arc<Port>,
    model: Arc<dyn Model>,
    /// The request's id, if the server wants chunks.
    stream_to: Option<Value>,
    chunks: u64,
}

impl ServerTask {
    pub(super) fn infer(&mut self, request: InferenceRequest, responder: Responder) {
        while self.inferences.try_join_next().is_some() {}
        let (Some(id), Some(model)) = (responder.id(), self.model()) else { return };
        if self.inferences.len() >= MAX_AT_ONCE {
            return responder
                .err(RpcError::new(code::INTERNAL_ERROR, format!("At the limit of {MAX_AT_ONCE} inferences at once")));
        }
        let Some(payer) = self.hub.lock().owner_of(&self.id).cloned() else { return };
        if self.hub.allowance(&payer) == Allowance::Operator {
            return responder.err(failure("The daily token budget is used up"));
        }
        let stream_to = serde_json::from_str(id.get()).ok().filter(|_| request.stream);
        let (hub, server) = (self.hub.clone(), self.id.clone());
        self.inferences.spawn(async move {
            match (Inference { hub, server, payer, model, stream_to, chunks: 0 }).run(request).await {
                Ok(result) => responder.ok(&result),
                Err(error) => responder.err(error),
            }
        });
    }
}

impl Inference {
    async fn run(mut self, request: InferenceRequest) -> Result<InferenceResult, RpcError> {
        let mut conversation = self.conversation(request)?;
        let (hub, info) = (self.hub.clone(), self.model.info());
        let mut attempts = Attempts::new(&hub.holds, self.model.endpoint());
        loop {
            attempts.ready().await;
            let (mut events, mut content) = (conversation.respond(), String::new());
            let error = loop {
                match events.next().await {
                    Some(Ok(Event::Text { text, .. })) => {
                        content.push_str(&text);
                        self.stream(text).await;
                    }
                    Some(Ok(Event::Finished { stop, usage })) => {
                        hub.spend(&self.payer, usage);
                        if stop == Stop::Refused {
                            return Err(failure("The model refused"));
                        }
                        let finish_reason = if stop == Stop::Truncated { "max_tokens" } else { "end_turn" }.into();
                        return Ok(InferenceResult { content, model: info.id, finish_reason, usage: usage.into() });
                    }
                    Some(Ok(_)) => {}
                    Some(Err(error)) => break error,
                    None => return Err(failure("The model's response broke off")),
                }
            };
            // Chunks cannot be taken back, so a retry would repeat them.
            if !attempts.retry_after(&error) || self.chunks > 0 {
                // The details are the operator's: they can name the endpoint.
                tracing::error!(server = %self.server, error = ?error.message, "an inference that it asked for failed");
                return Err(failure("The model request failed"));
            }
        }
    }

    fn conversation(&self, request: InferenceRequest) -> Result<Box<dyn Conversation>, RpcError> {
        let (mut system, mut entries) = (Vec::new(), Vec::new());
        for message in request.messages {
            let content = parts(message.content);
            match message.role.as_str() {
                "system" => system.extend(content),
                "assistant" => entries.push(Entry::Assistant(vec![Block::Text(text_of(&content))])),
                _ => entries.push(Entry::User(content)),
            }
        }
        if !matches!(entries.last(), Some(Entry::User(content)) if !content.is_empty()) {
            return Err(RpcError::new(
                code::INVALID_PARAMS,
                "The last message must be from the user, and have content",
            ));
        }
        let max_tokens = request.preferences.max_tokens.and_then(|most| most.try_into().ok()).filter(|&most| most > 0);
        let mut conversation = self.model.open(&Prompt { system: text_of(&system), tools: Vec::new(), max_tokens });
        entries.iter().for_each(|entry| conversation.push(entry));
        Ok(conversation)
    }

    async fn stream(&mut self, delta: String) {
        let Some(request_id) = self.stream_to.clone() else { return };
        let room = self.hub.room(&self.server).await;
        let state = self.hub.lock();
        match room
            .ok()
            .filter(|_| state.link(&self.server).is_some_and(|link| link.grant.allows(Capability::InferenceStreaming)))
        {
            Some(room) => {
                room.slot.notify(method::INFERENCE_CHUNK, &InferenceChunk { request_id, index: self.chunks, delta });
                self.chunks += 1;
            }
            // No later chunk may follow a gap. The result still holds the whole text.
            None => self.stream_to = None,
        }
    }
}

fn failure(message: &str) -> RpcError {
    RpcError::new(code::INTERNAL_ERROR, message)
}
