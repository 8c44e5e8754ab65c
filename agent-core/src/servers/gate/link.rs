//! A live connection, and the proofs that it asks for before it carries words.

use std::time::Duration;

use channel_registry::{ChannelRef, Generation, Permit, Refusal, Thread, Use};
use mcpl_proto::{Content, PublishParams, method};
use mcpl_transport::{Peer, Pending, Slot};
use tokio::time::Instant;

use super::barge_in::Streams;
use crate::servers::State;
use crate::store::Committed;
use crate::types::Destination;

pub(in crate::servers) struct Link {
    pub(super) peer: Peer,
    pub(super) generation: Generation,
    pub(super) timeout: Duration,
    pub(super) streams: Streams,
    /// After a hook times out, turns leave this server's hooks alone until then.
    pub(super) hooks_rest_until: Option<Instant>,
}

/// Room for one frame on one connection, and what is left of the request's time.
pub(super) struct Reservation {
    pub slot: Slot,
    pub generation: Generation,
    pub time_left: Duration,
}

/// A channel on one particular connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Recipient {
    pub(super) channel: ChannelRef,
    pub(super) generation: Generation,
}

/// The words of one publish.
pub(super) struct Words<'a> {
    pub speaker: &'a str,
    pub to: &'a Destination,
    pub text: &'a str,
    pub stream_id: Option<String>,
}

impl Link {
    pub fn new(peer: Peer, generation: Generation, timeout: Duration) -> Self {
        Self { peer, generation, timeout, streams: Streams::default(), hooks_rest_until: None }
    }

    /// The registry may not know of it yet.
    pub fn is_closed(&self) -> bool {
        self.peer.is_closed()
    }
}

impl Reservation {
    /// The one place where a publish is sent. It takes the registry's permit, and proof that the attempt is stored.
    /// `None` if it went as a notification.
    pub fn publish(self, permit: Permit<'_>, _attempt: &Committed, words: Words<'_>) -> Option<(Pending, Thread)> {
        let thread = permit.thread(words.to.thread.as_deref());
        let params = PublishParams {
            conversation_id: words.speaker.to_owned(),
            channel_id: words.to.channel.channel.to_string(),
            content: vec![Content::text(words.text)],
            thread_id: thread.to_param(),
            stream_id: words.stream_id,
        };
        if permit.publishes_by_notification() {
            self.slot.notify(method::CHANNELS_PUBLISH, &params);
            return None;
        }
        Some((self.slot.request(method::CHANNELS_PUBLISH, &params, self.time_left), thread))
    }
}

impl Recipient {
    pub(super) fn streams<'a>(&self, state: &'a mut State) -> Option<&'a mut Streams> {
        let link = state.link_mut(&self.channel.server).filter(|link| link.generation == self.generation)?;
        Some(&mut link.streams)
    }

    pub(super) fn permit<'a>(&self, state: &'a State, purpose: Use) -> Result<(Permit<'a>, &'a Link), Refusal> {
        let permit = state.registry.permit_on(self.generation, &self.channel, purpose)?;
        let link = state.link(&self.channel.server).ok_or_else(|| Refusal::Offline(self.channel.clone()))?;
        Ok((permit, link))
    }
}
