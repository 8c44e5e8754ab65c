//! The only code that sends an agent's words to a server.
//!
//! Every send ends the same way: lock the registry, get a permit, enqueue, unlock. There is no `await` in between, and
//! the permit is not `Send`, so one cannot be added.

mod barge_in;
mod early;
mod outgoing;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use channel_registry::{ChannelRef, Generation, Outcome, Permit, Refusal, Thread, Use};
use mcpl_proto::{Content, PublishParams, method};
use mcpl_transport::Pending;
use prose_routing::Notice;

pub(crate) use barge_in::{Streams, barge_in};
pub(super) use early::{EarlySpeech, notice_after_crash, stream_ending};
pub(super) use outgoing::Outgoing;

use crate::agent::history::journal::Journal;
use crate::agent::tools::PUBLISH_TOOL;
use crate::agent::turn::recording::Stopwatch;
use crate::hub::{Hub, Link, State};
use crate::message::Destination;
use crate::port::{Port, SPEAK_TOOL, Signals};
use crate::record::Timings;
use crate::server::request::{Reply, Room};
use crate::trace::{Logged, Trace};

/// Each post is preceded by a commit of the whole turn, so without a limit the cost would grow as their square.
const MAX_POSTS: usize = 500;

/// One agent's way out.
#[derive(Clone)]
pub struct Gate {
    hub: Arc<Hub>,
    speaker: Arc<Port>,
    pub stopwatch: Stopwatch,
    /// The running turn's attempts to publish, once each has ended.
    posts: Arc<AtomicUsize>,
}

/// How the agent said the words.
pub(super) enum Via<'a> {
    /// As plain speech, which opens a closed channel and leaves a notice of that here. It may have streamed already.
    Speech(&'a mut Vec<String>, Option<&'a mut EarlySpeech>),
    /// In a `channel_publish` call, some of which may have streamed already.
    Call(&'a mut EarlySpeech),
    /// In a reader's `speak_in_channel` call.
    Reader,
}

/// A channel on one particular connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipient {
    channel: ChannelRef,
    generation: Generation,
}

impl Gate {
    pub fn new(hub: Arc<Hub>, speaker: Arc<Port>) -> Self {
        Self { stopwatch: Stopwatch::new(hub.clock), hub, speaker, posts: Arc::default() }
    }

    pub fn begin_turn(&self, timings: Timings) {
        self.stopwatch.set(timings);
        self.posts.store(0, Relaxed);
    }

    pub fn has_posts_left(&self) -> bool {
        self.posts.load(Relaxed) < MAX_POSTS
    }

    pub fn is_interrupted(&self) -> bool {
        self.speaker.signals.borrow().ends_turn()
    }

    /// Whether the turn is to end: it has been interrupted, or the host is stopping.
    pub fn is_halted(&self) -> bool {
        self.is_interrupted() || self.hub.is_stopping()
    }

    /// Waits for an order to stop. A person who speaks over the agent gives none: a tool under way may finish.
    pub async fn interrupted(&self) {
        let _ = self.speaker.signals.subscribe().wait_for(|signals| signals.interrupt).await;
    }

    pub async fn halted(&self) {
        let mut signals = self.speaker.signals.subscribe();
        tokio::select! { biased; () = self.hub.stopping() => {}, _ = signals.wait_for(Signals::ends_turn) => {} }
    }

    /// Publishes `text`, once the journal's staged writes, which must record the attempt, are committed.
    pub async fn publish(&self, to: &Destination, text: &str, via: Via<'_>, journal: &mut Journal) -> Outcome {
        let names_post = !matches!(via, Via::Reader);
        let outcome = self
            .try_publish(to, text, via, journal)
            .await
            .unwrap_or_else(|reason| Outcome::Failed { reason, detail: None });
        self.posts.fetch_add(1, Relaxed);
        self.report(&to.channel, text, &outcome, names_post);
        outcome
    }

    /// An error is why nothing was sent.
    async fn try_publish(
        &self,
        to: &Destination,
        text: &str,
        mut via: Via<'_>,
        journal: &mut Journal,
    ) -> Result<Outcome, String> {
        let id = &to.channel;
        let tool = via.tool();
        self.authorize(&self.hub.lock(), id, tool)?;
        let generation = self.hub.lock().registry.permit(id, Use::Publish).map_err(reason)?.generation();
        let recipient = Recipient { channel: id.clone(), generation };
        if let Some(early) = via.early() {
            early.aim(&recipient, text)?;
            early.store_record().await;
        }
        journal.commit().await.map_err(|error| format!("the host could not store the attempt: {error}"))?;
        if let Via::Speech(notices, _) = &mut via {
            let agent = self.speaker.name();
            if self.hub.open_for_words(id, |registry| registry.open_for_speech(id, agent).map_err(reason)).await? {
                notices.push(Notice::opened_by_speech(&self.hub.lock().describe(id)).into());
            }
        }
        // Twice only for a legacy server that turns out to take a publish as a notification alone.
        loop {
            let room = self
                .hub
                .room(&id.server)
                .await
                .map_err(|why| format!("nothing was sent to server {:?}: {why}", id.server));
            let stream_id = match via.early() {
                Some(early) if room.is_ok() => early.release()?,
                _ => None,
            };
            let Some((pending, thread)) = self.enqueue(&recipient, room, tool, to, text, stream_id)? else {
                return Ok(Outcome::notified());
            };
            if let Some(early) = via.early() {
                early.store_record().await;
            }
            let reply = Reply::of(&self.hub, &id.server, method::CHANNELS_PUBLISH, pending).await;
            self.stopwatch.mark(|at| &mut at.answer);
            let answer = reply.answer();
            if !self.hub.lock().registry.fall_back_to_notifications(&id.server, generation, &answer) {
                return Ok(Outcome::classify(&id.server, &thread, &answer));
            }
        }
    }

    /// The last check and the send. `None` if the publish went as a notification.
    fn enqueue(
        &self,
        recipient: &Recipient,
        room: Result<Room, String>,
        tool: Option<&str>,
        to: &Destination,
        text: &str,
        stream_id: Option<String>,
    ) -> Result<Option<(Pending, Thread)>, String> {
        let mut state = self.hub.lock();
        self.authorize(&state, &to.channel, tool)?;
        if let (Some(id), Some(streams)) = (&stream_id, recipient.streams(&mut state)) {
            streams.close(id);
        }
        // The registry's refusal says more than a lack of room does, so it comes first.
        let (permit, _) = recipient.permit(&state, Use::Publish).map_err(reason)?;
        let Room { slot, time_left, .. } = room?;
        let thread = permit.thread(to.thread.as_deref());
        let params = PublishParams {
            conversation_id: self.speaker.name().to_owned(),
            channel_id: to.channel.channel.to_string(),
            content: vec![Content::text(text)],
            thread_id: thread.to_param(),
            stream_id,
        };
        self.stopwatch.mark(|at| &mut at.publish);
        if permit.publishes_by_notification() {
            slot.notify(method::CHANNELS_PUBLISH, &params);
            return Ok(None);
        }
        Ok(Some((slot.request(method::CHANNELS_PUBLISH, &params, time_left), thread)))
    }

    /// The agent's own authority, which judges a publish and its early chunks alike.
    fn authorize(&self, state: &State, id: &ChannelRef, tool: Option<&str>) -> Result<(), String> {
        match tool {
            _ if self.is_interrupted() => Err("the turn was stopped".into()),
            _ if !self.has_posts_left() => Err(format!("a turn makes at most {MAX_POSTS} attempts to post")),
            Some(tool) if !self.speaker.may_call(tool) => Err(format!("you may not call {tool}")),
            Some(SPEAK_TOOL) if !state.tune_outs.get(id).is_some_and(|tune_out| tune_out.holds()) => {
                Err("that channel is no longer tuned out".into())
            }
            _ => self.speaker.reach(id),
        }
    }

    /// A reader's post is traced without its id, so that a relay that follows traces cannot edit it.
    fn report(&self, id: &ChannelRef, text: &str, outcome: &Outcome, names_post: bool) {
        let (conversation_id, server_id, channel_id) =
            (self.speaker.name().to_owned(), id.server.clone(), id.channel.clone());
        let (kind, reason, detail) = match outcome.clone() {
            Outcome::Delivered { message_id, .. } => {
                let (delivered, text_len, message_id) = (true, text.chars().count(), message_id.filter(|_| names_post));
                let routed =
                    Trace::SpeechRouted { conversation_id, server_id, channel_id, delivered, text_len, message_id };
                return self.hub.trace(routed);
            }
            Outcome::Failed { reason, detail } => ("failed", reason, detail),
            Outcome::Unknown { reason, detail } => ("unknown", reason, detail),
        };
        if !outcome.is_notified() {
            let channel = Logged(&channel_id);
            tracing::warn!(agent = %conversation_id, server = %server_id, %channel, ?reason, "a post's outcome is {kind}");
        }
        self.hub.trace(Trace::SpeechRouteFailed {
            conversation_id,
            server_id,
            channel_id,
            outcome: kind,
            reason,
            detail,
        });
    }
}

impl Via<'_> {
    fn early(&mut self) -> Option<&mut EarlySpeech> {
        match self {
            Self::Speech(_, early) => early.as_deref_mut(),
            Self::Call(early) => Some(early),
            Self::Reader => None,
        }
    }

    fn tool(&self) -> Option<&'static str> {
        match self {
            Self::Speech(..) => None,
            Self::Call(_) => Some(PUBLISH_TOOL),
            Self::Reader => Some(SPEAK_TOOL),
        }
    }
}

impl Recipient {
    fn streams<'a>(&self, state: &'a mut State) -> Option<&'a mut Streams> {
        let link = state.link_mut(&self.channel.server).filter(|link| link.generation == self.generation)?;
        Some(&mut link.streams)
    }

    fn permit<'a>(&self, state: &'a State, purpose: Use) -> Result<(Permit<'a>, &'a Link), Refusal> {
        let permit = state.registry.permit_on(self.generation, &self.channel, purpose)?;
        Ok((permit, state.link(&self.channel.server).ok_or_else(|| Refusal::Offline(self.channel.clone()))?))
    }
}

fn reason(refusal: Refusal) -> String {
    refusal.to_string()
}
