//! Takes in a server's messages and events. Each is committed before it is acknowledged.

use std::sync::Arc;

use channel_registry::ChannelRef;
use futures_util::future::BoxFuture;
use mcpl_proto::{Author, IncomingMessage, IncomingResult, MessageVerdict, PushEvent, PushResult, tag_closure};
use mcpl_transport::Responder;
use tokio::sync::mpsc;

use super::dispatcher::Placed;
use super::{Agent, Dispatcher};
use crate::servers::{ChannelFacts, Connected};
use crate::store::StoreError;
use crate::types::{Audience, Cause, Destination, Message, Reason, Source, Standing, Tag, digest, notice, parts};

const NOT_STORED: &str = "the host could not store it";
/// How many batches of messages may wait for the disk before the server is read more slowly.
const BATCHES_IN_FLIGHT: usize = 1024;
/// More channels than this, opened by policy at once, share one notice.
const MAX_POLICY_NOTICES: usize = 20;

/// One server's way into the store.
pub(crate) struct Intake {
    server: Arc<str>,
    dispatcher: Arc<Dispatcher>,
    batches: mpsc::Sender<Unacknowledged>,
}

/// Messages on their way to the disk, and who is waiting to hear of it.
pub(crate) struct Unacknowledged {
    stored: BoxFuture<'static, Result<(), StoreError>>,
    requester: Requester,
}

/// The request that brought some messages, and awaits its answer.
enum Requester {
    Incoming(Responder, Vec<MessageVerdict>),
    Push(Responder),
    Nobody,
}

/// Answers each batch once it is durable. A duplicate is accepted like any other, and is not in the inbox twice.
pub(crate) async fn acknowledge(mut batches: mpsc::Receiver<Unacknowledged>) {
    while let Some(Unacknowledged { stored, requester }) = batches.recv().await {
        let stored =
            stored.await.inspect_err(|error| tracing::error!("cannot store messages, so they are refused: {error}"));
        let accepted = stored.is_ok();
        let reason = || (!accepted).then(|| NOT_STORED.to_owned());
        match requester {
            Requester::Incoming(responder, mut results) => {
                for verdict in results.iter_mut().filter(|verdict| verdict.accepted) {
                    verdict.accepted = accepted;
                    verdict.reason = reason();
                }
                responder.ok(&IncomingResult { results });
            }
            Requester::Push(responder) => responder.ok(&PushResult { accepted, inference_id: None, reason: reason() }),
            Requester::Nobody => {}
        }
    }
}

impl Intake {
    /// Give the receiver to [`acknowledge`].
    pub fn new(server: Arc<str>, dispatcher: Arc<Dispatcher>) -> (Self, mpsc::Receiver<Unacknowledged>) {
        let (batches, committing) = mpsc::channel(BATCHES_IN_FLIGHT);
        (Self { server, dispatcher, batches }, committing)
    }

    pub async fn incoming(&self, connected: &Connected, messages: Vec<IncomingMessage>, responder: Responder) {
        let Some(agent) = self.dispatcher.owner_of(&self.server) else { return };
        let resources = &agent.resources;
        let now = resources.runtime.clock.now();
        let mut placed = Vec::new();
        let mut verdicts = Vec::new();
        for incoming in messages {
            let IncomingMessage { channel_id, message_id, author, timestamp, content, thread_id, metadata, tags } =
                incoming;
            let channel = ChannelRef::new(self.server.clone(), channel_id);
            let accepted = connected.has_channel(&channel);
            if accepted {
                let fingerprint =
                    (!message_id.is_empty()).then(|| digest(&("message", &channel, &message_id, &content)));
                let interrupted = resources.servers.barge_in(&channel, metadata.as_ref());
                let mut cause = Cause::new(Reason::Message, Source::Channel { server: self.server.clone() }, now);
                cause.reply_to = Some(Destination { channel, thread: thread_id });
                let mut message = Message {
                    external_id: Some(message_id.clone()),
                    author: Some(author),
                    tags: tag_closure(tags),
                    metadata,
                    barges_in: interrupted.is_some(),
                    ..Message::new(cause, parts(content))
                };
                message.note_sent(&timestamp);
                placed.push(Placed { interrupted, ..place(connected, &agent, message, fingerprint) });
            }
            let reason = (!accepted).then(|| "unknown channel".to_owned());
            let conversation_id = accepted.then(|| agent.name().to_owned());
            verdicts.push(MessageVerdict { message_id, accepted, conversation_id, reason });
        }
        self.store(connected, &agent, placed, Requester::Incoming(responder, verdicts)).await;
    }

    pub async fn push(&self, connected: &Connected, event: PushEvent, responder: Responder) {
        let Some(agent) = self.dispatcher.owner_of(&self.server) else { return };
        let text = |member| event.origin_text(member).filter(|text| !text.is_empty()).map(String::from);
        let reason = reason_for(&event);
        let author = text("authorName").map(|name| Author { id: text("authorId").unwrap_or_default(), name });
        let external_id = text("messageId");
        let label = text("channelName");
        let parent = text("parentMcplChannelId").or_else(|| text("parentChannelId"));
        let channel = text("mcplChannelId").filter(|_| !reason.is_heartbeat());
        let reply_to = channel
            .map(|id| Destination { channel: ChannelRef::new(self.server.clone(), id), thread: text("threadId") });

        let PushEvent { feature_set, event_id, timestamp, origin, tags, payload, .. } = event;
        // Discord gives every edit of a message one id, so the content counts too.
        let fingerprint =
            (!event_id.is_empty()).then(|| digest(&("event", &self.server, &event_id, &external_id, &payload.content)));
        let source = Source::Push { server: self.server.clone(), feature_set };
        let cause = Cause { reply_to, ..Cause::new(reason, source, agent.resources.runtime.clock.now()) };
        let mut message = Message {
            external_id,
            author,
            tags: tag_closure(tags),
            metadata: origin,
            ..Message::new(cause, parts(payload.content))
        };
        message.note_sent(&timestamp);
        if let Some(to) = &message.cause.reply_to {
            let dm_with = message.author.as_ref().filter(|_| message.has(Tag::Dm));
            connected.pushed_in(&to.channel, label.as_deref(), dm_with, parent.as_deref(), agent.config());
        }
        self.store(connected, &agent, vec![place(connected, &agent, message, fingerprint)], Requester::Push(responder))
            .await;
    }

    /// Leaves word of channels that the subscription policy has opened. A fingerprint keeps it from being told twice.
    pub async fn opened_by_policy(&self, connected: &Connected, channels: Vec<ChannelRef>) {
        let Some(agent) = self.dispatcher.owner_of(&self.server).filter(|_| !channels.is_empty()) else { return };
        let resources = &agent.resources;
        let tell = |name: &str, audience: Audience, fingerprint| {
            let mut message = Message::notice(notice::opened_by_policy(name), resources.runtime.clock.now());
            message.cause.audience = audience;
            Placed { message, channel: ChannelFacts::default(), fingerprint: Some(fingerprint), interrupted: None }
        };
        let notices = if channels.len() <= MAX_POLICY_NOTICES {
            let servers = &resources.servers;
            channels
                .iter()
                .map(|id| tell(&servers.describe(id), servers.audience_of(id, agent.config()), digest(&("policy", id))))
                .collect()
        } else {
            let many = format!("each of {} channels (see channel_list)", channels.len());
            vec![tell(&many, Audience::Shared, digest(&("policy", &channels)))]
        };
        self.store(connected, &agent, notices, Requester::Nobody).await;
    }

    async fn store(&self, connected: &Connected, agent: &Arc<Agent>, messages: Vec<Placed>, requester: Requester) {
        let Ok(room) = self.batches.reserve().await else { return };
        // A channel that one of these has made private must stay so after a crash.
        let channels_stored =
            messages.iter().any(|placed| placed.message.cause.audience.is_private()).then(|| connected.stored());
        // Its agent may have been replaced during the wait.
        let agent = self.dispatcher.owner_of(&self.server).unwrap_or_else(|| agent.clone());
        let stored = self.dispatcher.admit(&agent, messages);
        let stored = Box::pin(async move {
            stored.await?;
            if let Some(channels_stored) = channels_stored { channels_stored.await } else { Ok(()) }
        });
        room.send(Unacknowledged { stored, requester });
    }
}

/// Fills in what follows from the message's tags, and from what the host knows of its channel.
fn place(connected: &Connected, agent: &Agent, mut message: Message, fingerprint: Option<[u8; 16]>) -> Placed {
    let channel = connected.place(&mut message, agent.config());
    message.cause.standing = if message.has(Tag::Private) || channel.is_direct {
        Standing::Private
    } else if message.has(Tag::System) {
        Standing::System
    } else if message.has(Tag::Addressed) {
        Standing::Addressed
    } else {
        Standing::Unaddressed
    };
    Placed { message, channel, fingerprint, interrupted: None }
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
