//! Takes in a server's messages and events. Each is committed before it is acknowledged.

use channel_registry::{Author as Decider, ChannelRef, MAX_ID_BYTES};
use mcpl_proto::{Author, IncomingMessage, IncomingResult, MessageVerdict, PushEvent, PushResult, tag_closure};
use mcpl_transport::Responder;
use prose_routing::{Invitation, Notice};
use tokio::sync::mpsc;

use super::ServerTask;
use crate::agent::Port;
use crate::content::parts;
use crate::hub::State;
use crate::message::{Destination, Message, Source};
use crate::store::{Arrival, MessageId, Stored, digest, encode};
use crate::trace::Trace;

const NOT_STORED: &str = "the host could not store it";

/// Messages on their way to the disk, and who is waiting to hear of it.
pub(super) struct Batch {
    stored: Stored<Vec<Option<MessageId>>>,
    wakes: bool,
    owed: Owed,
}

enum Owed {
    Incoming(Responder, Vec<MessageVerdict>),
    Push(Responder),
    Nothing,
}

/// Answers each batch once it is durable. A duplicate is accepted like any other, and is not in the inbox twice.
pub(super) async fn acknowledge(mut batches: mpsc::Receiver<Batch>, agent: &Port) {
    while let Some(Batch { stored, wakes, owed }) = batches.recv().await {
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
        if wakes && accepted {
            agent.bell.notify_one();
        }
    }
}

impl ServerTask {
    pub(super) async fn incoming(&self, messages: Vec<IncomingMessage>, responder: Responder) {
        let mut admitted = Vec::new();
        let mut verdicts = Vec::new();
        for incoming in messages {
            let IncomingMessage { channel_id, message_id, author, content, thread_id, metadata, tags, .. } = incoming;
            let fingerprint =
                (!message_id.is_empty()).then(|| digest(&("message", &self.id, &channel_id, &message_id, &content)));
            let mut message = Message {
                reply_to: Some(Destination {
                    channel: ChannelRef::new(self.id.clone(), channel_id),
                    thread: thread_id,
                }),
                external_id: Some(message_id.clone()),
                author: Some(author),
                tags: tag_closure(tags),
                metadata,
                ..Message::new(Source::Channel { server: self.id.clone() }, parts(content), true)
            };
            let accepted = place(&self.hub.lock(), &mut message);
            let conversation_id = accepted.then(|| self.agent.name.to_string());
            let reason = (!accepted).then(|| "unknown channel".to_owned());
            verdicts.push(MessageVerdict { message_id, accepted, conversation_id, reason });
            admitted.extend(accepted.then_some((message, fingerprint)));
        }
        self.store(admitted, Owed::Incoming(responder, verdicts)).await;
    }

    pub(super) async fn push(&self, event: PushEvent, responder: Responder) {
        let text = |member| event.origin_text(member).filter(|text| !text.is_empty()).map(String::from);
        let author = text("authorName").map(|name| Author { id: text("authorId").unwrap_or_default(), name });
        let channel = text("mcplChannelId").map(|channel| ChannelRef::new(self.id.clone(), channel));
        let reply_to = channel.map(|channel| Destination { channel, thread: text("threadId") });
        let (external_id, label) = (text("messageId"), text("channelName"));
        let PushEvent { feature_set, event_id, origin, tags, payload, .. } = event;
        // Discord gives every edit of a message one id, so the content counts too.
        let fingerprint = (!event_id.is_empty()).then(|| digest(&("event", &self.id, &event_id, &payload.content)));
        let source = Source::Push { server: self.id.clone(), feature_set };
        let mut message = Message {
            reply_to,
            external_id,
            author,
            tags: tag_closure(tags),
            metadata: origin,
            ..Message::new(source, parts(payload.content), true)
        };
        self.hub.update(|state| {
            let dm_with = message.author.as_ref().filter(|_| message.tags.contains("chat:dm"));
            if let Some(Destination { channel, .. }) = &message.reply_to
                && state.registry.placeholder(channel, label.as_deref(), dm_with)
            {
                let ChannelRef { server: server_id, channel: channel_id } = channel.clone();
                self.hub.trace(Trace::ChannelLazyRegistered { server_id, channel_id });
            }
            place(state, &mut message);
        });
        self.store(vec![(message, fingerprint)], Owed::Push(responder)).await;
    }

    /// Leaves the host's notices for the agent's next turn, and stores the decisions that they tell of.
    pub(super) async fn announce(&self, notices: Vec<(Message, Option<[u8; 16]>)>) {
        if !notices.is_empty() {
            self.store(notices, Owed::Nothing).await;
            // If this fails, it is tried again before any open leaves.
            let _ = self.hub.save_decisions().await;
        }
    }

    async fn store(&self, messages: Vec<(Message, Option<[u8; 16]>)>, owed: Owed) {
        let Ok(room) = self.batches.reserve().await else { return };
        let wakes = messages.iter().any(|(message, _)| message.wakes);
        let arrival =
            |(message, fingerprint)| Arrival { agent: self.agent.name.clone(), fingerprint, body: encode(&message) };
        room.send(Batch { stored: self.hub.store.admit(messages.into_iter().map(arrival).collect()), wakes, owed });
    }
}

/// Fills in what the registry knows of the message's channel, and says whether it knows the channel at all.
fn place(state: &State, message: &mut Message) -> bool {
    message.wakes = !message.tags.contains("chat:from-self");
    let Some(channel) = message.reply_to.as_ref().and_then(|to| state.registry.get(&to.channel)) else { return false };
    let id = channel.id();
    // Answering one mention must not cost a turn for every later line of a busy room.
    let opened_by_reply =
        state.registry.decision(id).is_some_and(|decision| matches!(decision.author, Decider::Delivery(_)));
    message.wakes &= !(opened_by_reply && message.tags.contains("chat:ambient"));
    if channel.is_dm() {
        message.tags.insert("chat:private".into());
    }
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
    true
}
