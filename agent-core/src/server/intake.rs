//! Takes in a server's messages and events. Each is committed before it is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use channel_registry::{Author as Decider, ChannelRef, MAX_ID_BYTES};
use mcpl_proto::{
    AcknowledgeParams, Author, IncomingMessage, IncomingResult, MessageVerdict, PushEvent, PushResult, tag_closure,
};
use mcpl_transport::Responder;
use prose_routing::{Invitation, Notice};
use tokio::sync::mpsc;

use super::ServerTask;
use crate::agent::barge_in;
use crate::cause::{Cause, Reason, Source, Standing};
use crate::content::parts;
use crate::hub::{Hub, State};
use crate::json::digest;
use crate::message::{Destination, Message};
use crate::port::Port;
use crate::store::{MessageId, Stored, Write};
use crate::trace::Trace;
use crate::wake::{Decision, Ground};

const NOT_STORED: &str = "the host could not store it";
const MAX_ACKNOWLEDGING: usize = 64;

/// A message, and what tells it from a second delivery of itself.
pub(super) type Fingerprinted = (Message, Option<[u8; 16]>);

/// Messages on their way to the disk, and who is waiting to hear of it.
pub(super) struct Batch {
    stored: Stored<Vec<Option<MessageId>>>,
    owed: Owed,
}

enum Owed {
    Incoming(Responder, Vec<MessageVerdict>),
    Push(Responder),
    Nothing,
}

/// Answers each batch once it is durable. A duplicate is accepted like any other, and is not in the inbox twice.
pub(super) async fn acknowledge(mut batches: mpsc::Receiver<Batch>) {
    while let Some(Batch { stored, owed }) = batches.recv().await {
        let stored =
            stored.await.inspect_err(|error| tracing::error!("cannot store messages, so they are refused: {error}"));
        let accepted = stored.is_ok();
        let reason = || (!accepted).then(|| NOT_STORED.to_owned());
        match owed {
            Owed::Incoming(responder, mut results) => {
                for verdict in results.iter_mut().filter(|verdict| verdict.accepted) {
                    (verdict.accepted, verdict.reason) = (accepted, reason());
                }
                responder.ok(&IncomingResult { results });
            }
            Owed::Push(responder) => responder.ok(&PushResult { accepted, inference_id: None, reason: reason() }),
            Owed::Nothing => {}
        }
    }
}

impl ServerTask {
    pub(super) async fn incoming(&mut self, messages: Vec<IncomingMessage>, responder: Responder) {
        let (mut admitted, mut verdicts, now) = (Vec::new(), Vec::new(), self.hub.clock.now());
        for incoming in messages {
            let IncomingMessage { channel_id, message_id, author, content, thread_id, metadata, tags, .. } = incoming;
            let channel = ChannelRef::new(self.id.clone(), channel_id);
            let accepted = self.hub.lock().registry.get(&channel).is_some();
            if accepted {
                let fingerprint =
                    (!message_id.is_empty()).then(|| digest(&("message", &channel, &message_id, &content)));
                let barges_in = barge_in(&mut self.hub.lock(), &channel, metadata.as_ref(), now);
                let mut cause = Cause::new(Reason::Message, Source::Channel { server: self.id.clone() }, now);
                cause.reply_to = Some(Destination { channel, thread: thread_id });
                let (external_id, author, tags) = (Some(message_id.clone()), Some(author), tag_closure(tags));
                admitted.push((
                    Message { external_id, author, tags, metadata, barges_in, ..Message::new(cause, parts(content)) },
                    fingerprint,
                ));
            }
            let reason = (!accepted).then(|| "unknown channel".to_owned());
            let conversation_id = accepted.then(|| self.agent.to_string());
            verdicts.push(MessageVerdict { message_id, accepted, conversation_id, reason });
        }
        self.store(admitted, Owed::Incoming(responder, verdicts)).await;
    }

    pub(super) async fn push(&mut self, event: PushEvent, responder: Responder) {
        let text = |member| event.origin_text(member).filter(|text| !text.is_empty()).map(String::from);
        let author = text("authorName").map(|name| Author { id: text("authorId").unwrap_or_default(), name });
        let (reason, external_id, label) = (reason_for(&event), text("messageId"), text("channelName"));
        let channel = text("mcplChannelId").filter(|_| !reason.is_heartbeat());
        let reply_to =
            channel.map(|id| Destination { channel: ChannelRef::new(self.id.clone(), id), thread: text("threadId") });
        let PushEvent { feature_set, event_id, origin, tags, payload, .. } = event;
        let tags = tag_closure(tags);
        if let Some(Destination { channel, .. }) = &reply_to {
            let dm_with = author.as_ref().filter(|_| tags.contains("chat:dm"));
            if self.hub.update(|state| state.registry.placeholder(channel, label.as_deref(), dm_with)) {
                let ChannelRef { server: server_id, channel: channel_id } = channel.clone();
                self.hub.trace(Trace::ChannelLazyRegistered { server_id, channel_id });
            }
        }
        // Discord gives every edit of a message one id, so the content counts too.
        let fingerprint =
            (!event_id.is_empty()).then(|| digest(&("event", &self.id, &event_id, &external_id, &payload.content)));
        let source = Source::Push { server: self.id.clone(), feature_set };
        let cause = Cause { reply_to, ..Cause::new(reason, source, self.hub.clock.now()) };
        let message =
            Message { external_id, author, tags, metadata: origin, ..Message::new(cause, parts(payload.content)) };
        self.store(vec![(message, fingerprint)], Owed::Push(responder)).await;
    }

    /// Leaves the host's notices for the agent's next turn, and stores the decisions that they tell of.
    pub(super) async fn announce(&mut self, notices: Vec<Fingerprinted>) {
        if !notices.is_empty() {
            self.store(notices, Owed::Nothing).await;
            // If this fails, it is tried again before any open leaves.
            let _ = self.hub.save_decisions().await;
        }
    }

    /// Each message's inbox is chosen and its write queued under one lock, so that none can reach the inbox of a fork
    /// or a tune-out that has ended.
    async fn store(&mut self, messages: Vec<Fingerprinted>, owed: Owed) {
        let Ok(room) = self.batches.clone().reserve_owned().await else { return };
        let hub = self.hub.clone();
        let mut state = hub.lock();
        let (mut writes, mut to_ring) = (Vec::new(), Vec::new());
        for (mut message, fingerprint) in messages {
            place(&hub, &state, &self.id, &mut message);
            let Some((inbox, port)) = self.inbox_for(&mut state, &mut message, &mut writes) else { continue };
            to_ring.extend(port.filter(|port| port.rings_for(&message)));
            writes.push(message.admit(inbox, message.lane(), fingerprint));
        }
        room.send(Batch { stored: hub.store.commit(writes), owed });
        to_ring.dedup_by(|a, b| Arc::ptr_eq(a, b));
        to_ring.iter().for_each(|port| port.ring());
    }

    /// The inbox of a tune-out, or else that of a fork or of the server's own agent, with its port.
    fn inbox_for(
        &mut self,
        state: &mut State,
        message: &mut Message,
        writes: &mut Vec<Write>,
    ) -> Option<(Arc<str>, Option<Arc<Port>>)> {
        let mut port = state.owner_of(&self.id)?.clone();
        if let Some(to) = &message.cause.reply_to.clone() {
            let calls_for_answer = message.cause.standing >= Standing::Addressed && message.wakes_at.is_some();
            if let Some(tune_out) = state.tune_outs.get(&to.channel) {
                if calls_for_answer {
                    tune_out.mentioned();
                    self.show_as_set_aside(&to.channel, message);
                }
                message.decide(Decision::deferred(Ground::TunedOut), Duration::ZERO);
                return Some((tune_out.inbox.clone(), None));
            }
            port = self.hub.fork_for(state, &port, &to.channel, calls_for_answer, writes).unwrap_or(port);
            let is_remark = ["chat:reaction", "chat:reaction-remove", "chat:edited", "chat:deleted"];
            if message.cause.standing > Standing::System && !is_remark.iter().any(|tag| message.tags.contains(*tag)) {
                *port.latest_inbound.lock() = Some(to.clone());
            }
        }
        Some((port.inbox.clone(), Some(port)))
    }

    /// A courtesy, so a flood of mentions goes without it.
    fn show_as_set_aside(&mut self, channel: &ChannelRef, message: &Message) {
        while self.acknowledging.try_join_next().is_some() {}
        let Some(message_id) = message.external_id.clone().filter(|_| self.acknowledging.len() < MAX_ACKNOWLEDGING)
        else {
            return;
        };
        let (hub, channel, intent) = (self.hub.clone(), channel.clone(), "suppressed-tuned-out".into());
        let params = AcknowledgeParams { channel_id: channel.channel.to_string(), message_id, intent, value: None };
        self.acknowledging.spawn(async move { drop(hub.acknowledge(&channel, &params).await) });
    }
}

/// A reminder comes from the same feature set, under another source.
fn reason_for(event: &PushEvent) -> Reason {
    let is_heartbeat = event.feature_set == "heartbeat" && event.origin_text("source") == Some("heartbeat");
    match event.origin.as_ref().filter(|_| is_heartbeat) {
        Some(origin) if origin["silent"] == true => Reason::SilentTick,
        Some(_) => Reason::Heartbeat,
        None => Reason::Message,
    }
}

/// Fills in what follows from the message's tags, and from what the registry knows of its channel.
fn place(hub: &Hub, state: &State, server: &str, message: &mut Message) {
    let channel = message.cause.reply_to.as_ref().and_then(|to| state.registry.get(&to.channel));
    let has = |tag| message.tags.contains(tag);
    message.cause.standing = match () {
        () if has("chat:private") || channel.is_some_and(|channel| channel.is_dm()) => Standing::Private,
        () if has("chat:system") => Standing::System,
        () if has("chat:addressed") => Standing::Addressed,
        () => Standing::Unaddressed,
    };
    // Answering one mention must not cost a turn for every later line of a busy room.
    let decision = channel.and_then(|channel| state.registry.decision(channel.id()));
    let opened_by_reply = decision.is_some_and(|decision| matches!(decision.author, Decider::Delivery(_)));
    if let Some(owner) = state.owner_of(server).filter(|_| message.is_outside()) {
        hub.decide_wake(owner, message, opened_by_reply);
    }
    let Some(channel) = channel else { return };
    let id = channel.id();
    message.in_placeholder = channel.is_placeholder();
    message.label = Some(channel.descriptor().label.clone());
    if message.is_addressed() && !channel.desired().is_open_on_wire() && state.registry.can_open(id) {
        let invitation = Invitation {
            author: &format!("{:.100}", message.author_name()),
            channel: &state.describe(id),
            channel_id: &id.channel,
            server_id: &id.server,
            message_id: &format!("{:.MAX_ID_BYTES$}", message.external_id.as_deref().unwrap_or_default()),
            inbound_only: channel.is_inbound_only(),
        };
        message.invitation = Some(Notice::invitation(invitation).into());
    }
}
