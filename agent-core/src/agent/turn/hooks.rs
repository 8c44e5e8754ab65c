//! Asks servers for context before a turn.

use std::sync::Arc;
use std::time::Duration;

use channel_registry::Use;
use futures_util::future::join_all;
use mcpl_proto::{BeforeInferenceParams, BeforeInferenceResult, Capability, Injection, Position, from_raw, method};
use mcpl_transport::{Pending, RequestError, Why};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Turn;
use crate::content::{header, parts, shown, text_of};
use crate::hub::{Hub, State};
use crate::json::hex_digest;
use crate::model::Entry;

const HOOK_TIMEOUT: Duration = Duration::from_secs(5);
/// So that a hung server does not hold up every turn.
const REST_AFTER_TIMEOUT: Duration = Duration::from_secs(60);
const HOOK_PATHS: [Capability; 4] =
    [Capability::HookObserve, Capability::InjectSystem, Capability::InjectBeforeUser, Capability::InjectAfterUser];

impl Turn<'_> {
    /// The rows to put before and after the turn's messages. History only grows, so an injection becomes a row of it
    /// when it differs from what its server gave last time.
    pub async fn run_hooks(&mut self) -> (Vec<Entry>, Vec<Entry>) {
        let hub = self.agent.hub.clone();
        let answers = join_all(self.ask_hooks().into_iter().map(|(server, pending)| admitted(&hub, server, pending)));
        let answers = tokio::select! {
            answers = answers => answers,
            () = self.agent.gate.halted() => Vec::new(),
        };
        let mut rows = Vec::new();
        for (server, injections) in answers.into_iter().flatten() {
            let given = self.agent.memory.injected.entry(server.to_string()).or_default();
            let earlier = std::mem::take(given);
            for Injection { namespace, position, content, .. } in injections {
                let header = header("context", [("serverId", Some(&*server)), ("namespace", Some(&namespace))]);
                let row = Entry::User(shown(Some(header), &parts(content)));
                let digest = hex_digest(&row);
                if !earlier.contains(&digest) {
                    rows.push((position, row));
                }
                given.push(digest);
            }
        }
        rows.sort_by_key(|(position, _)| *position != Some(Position::System));
        let (after, before): (Vec<_>, _) =
            rows.into_iter().partition(|(position, _)| *position == Some(Position::AfterUser));
        let entries = |rows: Vec<(_, Entry)>| rows.into_iter().map(|(_, row)| row).collect();
        (entries(before), entries(after))
    }

    fn ask_hooks(&self) -> Vec<(Arc<str>, Pending)> {
        let state = self.agent.hub.lock();
        let cause = self.latest_message();
        let mut asked = Vec::new();
        for (id, link) in state.links(&self.agent.port) {
            let is_resting = link.hooks_rest_until.is_some_and(|until| Instant::now() < until);
            if is_resting || !HOOK_PATHS.into_iter().any(|path| link.grant.allows(path)) {
                continue;
            }
            let observed = cause.filter(|_| link.grant.allows(Capability::HookObserve));
            let params = BeforeInferenceParams {
                inference_id: self.state.context.turn_id.clone(),
                conversation_id: self.agent.port.config.name.clone(),
                turn_index: self.state.routing.id(),
                user_message: observed.map(|message| text_of(&message.content)),
                model: self.agent.port.config.model.info().into(),
                channels: self.channel_context(&state, id, cause.and_then(|message| message.external_id.as_deref())),
            };
            if let Ok(slot) = link.peer.try_reserve() {
                asked.push((id.clone(), slot.request(method::BEFORE_INFERENCE, &params, HOOK_TIMEOUT)));
            }
        }
        asked
    }

    /// A channel id means something only to its own server, and is no other's business.
    fn channel_context(&self, state: &State, server: &str, message_id: Option<&str>) -> Option<Value> {
        let locus = self.state.routing.locus().channel().filter(|locus| *locus.channel.server == *server)?;
        let channel_id = &locus.channel.channel;
        let mut context = json!({ "incoming": { "channelId": channel_id } });
        for (key, value) in [("messageId", message_id), ("threadId", locus.thread.as_deref())] {
            value.into_iter().for_each(|value| context["incoming"][key] = value.into());
        }
        if state.registry.permit(&locus.channel, Use::Publish).is_ok() {
            context["defaultOutgoing"] = json!({ "channelId": channel_id });
        }
        Some(context)
    }
}

/// The injections that the grant allows as the answer arrives. `None` if the hook failed or was late.
async fn admitted(hub: &Hub, server: Arc<str>, pending: Pending) -> Option<(Arc<str>, Vec<Injection>)> {
    let answer = pending.await;
    let mut state = hub.lock();
    let link = state.link_mut(&server)?;
    if let Err(RequestError::Unanswered(Why::TimedOut) | RequestError::NotSent(Why::TimedOut)) = answer {
        tracing::warn!(%server, "its context hook did not answer in 5 s, and is skipped for a minute");
        link.hooks_rest_until = Some(Instant::now() + REST_AFTER_TIMEOUT);
    }
    let mut injections = from_raw::<BeforeInferenceResult>(&answer.ok()?)?.context_injections;
    injections.retain(|injection| {
        !injection.content.is_empty()
            && injection.position.is_some_and(|position| link.grant.allows(position.capability()))
    });
    Some((server, injections))
}
