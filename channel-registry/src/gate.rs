//! The one place that says whether something may be sent to a channel.

use std::marker::PhantomData;

use mcpl_proto::{Capability, Grant, code};

use crate::answer::Answer;
use crate::channel::{Channel, ChannelRef};
use crate::outcome::Thread;
use crate::registry::{Generation, Registry};
use crate::server::Server;

/// What the host means to send.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Use {
    /// A publish.
    Publish,
    /// A chunk of text that has not been published yet.
    EarlySpeech,
    /// A chunk of text that has been delivered.
    Stream,
    /// The end of a stream already begun, with no words that the server has not had. It passes even if the channel
    /// has since been removed or declared inbound-only, so that no stream is left hanging.
    Cancel,
    /// A typing indicator.
    Typing,
    /// An acknowledgement of a message.
    Acknowledge,
}

/// Why nothing may be sent. The text is for the agent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The channel is not registered.
    #[error("channel {:?} was removed by server {:?}", .0.channel, .0.server)]
    Removed(ChannelRef),
    /// The channel takes no speech.
    #[error(
        "server {:?} declared channel {:?} inbound-only, so the host posts nothing there; \
         to answer, use that server's own tools",
        .0.server, .0.channel
    )]
    InboundOnly(ChannelRef),
    /// The server has no connection, or one with no grant in force yet.
    #[error("server {:?} is not connected", .0.server)]
    Offline(ChannelRef),
    /// The server has connected anew, and has yet to register this remembered channel.
    #[error("server {:?} has reconnected, and has yet to register channel {:?} again", .0.server, .0.channel)]
    NotBack(ChannelRef),
    /// The connection on which the work began has been replaced.
    #[error("server {:?} reconnected meanwhile", .0.server)]
    Reconnected(ChannelRef),
    /// The grant lacks a capability.
    #[error("server {:?} is not granted {}", .0.server, .1)]
    NotGranted(ChannelRef, Capability),
    /// The channel did not ask for text ahead of its publish.
    #[error("channel {:?} does not take early speech", .0.channel)]
    NoEarlySpeech(ChannelRef),
    /// The channel is known only from a push, and its server opens channels by address.
    #[error("server {:?} gave no address to open channel {:?} by", .0.server, .0.channel)]
    NoAddress(ChannelRef),
}

/// Proof that the gate was passed. It borrows the registry, so nothing can change while it lives, and it is not
/// `Send`, so a spawned task cannot hold it across an `await`.
///
/// ```compile_fail
/// fn needs_send<T: Send>() {}
/// needs_send::<channel_registry::Permit<'static>>();
/// ```
#[derive(Debug)]
pub struct Permit<'a> {
    server: &'a Server,
    channel: Option<&'a Channel>,
    not_send: PhantomData<*const ()>,
}

impl Permit<'_> {
    /// The only connection on which the permit holds.
    pub fn generation(&self) -> Generation {
        self.server.generation
    }

    /// Where a publish meant for this thread, or for the root, will be addressed.
    pub fn thread(&self, wanted: Option<&str>) -> Thread {
        if !self.channel.is_some_and(|channel| channel.descriptor.is_thread_exact()) {
            return Thread::Unspecified;
        }
        wanted.map_or(Thread::Root, |id| Thread::Within(id.to_owned()))
    }

    /// Whether a publish goes as a notification. See [`Registry::fall_back_to_notifications`].
    pub fn publishes_by_notification(&self) -> bool {
        self.server.publishes_by_notification
    }
}

impl Registry {
    /// Judges a send against the registration and the grant as they now stand. Ask again after every wait.
    pub fn permit(&self, id: &ChannelRef, purpose: Use) -> Result<Permit<'_>, Refusal> {
        use Capability::{ChannelsAcknowledge, ChannelsPublish, ChannelsStreaming, ChannelsTyping};

        let server = self.servers.get(&id.server).ok_or_else(|| Refusal::Offline(id.clone()))?;
        let channel = match server.registered(id) {
            Err(refusal) if purpose != Use::Cancel => return Err(refusal),
            found => found.ok(),
        };
        let (has_words, needs): (_, &[_]) = match purpose {
            Use::Publish => (true, &[ChannelsPublish]),
            Use::EarlySpeech => (true, &[ChannelsPublish, ChannelsStreaming]),
            Use::Stream => (true, &[ChannelsStreaming]),
            Use::Cancel => (false, &[ChannelsStreaming]),
            Use::Typing => (false, &[ChannelsTyping]),
            Use::Acknowledge => (false, &[ChannelsAcknowledge]),
        };
        if has_words && channel.is_some_and(Channel::is_inbound_only) {
            return Err(Refusal::InboundOnly(id.clone()));
        }
        // A legacy grant never includes streaming, so such servers need no check of their own.
        for &capability in needs {
            server.granted(id, capability)?;
        }
        // A server that may no longer change its channels could not declare this one inbound-only, or remove it.
        if has_words && channel.is_some_and(|channel| !channel.placeholder) {
            server.granted(id, Capability::ChannelsRegister)?;
        }
        if purpose == Use::EarlySpeech && !channel.is_some_and(|channel| channel.descriptor.takes_early_speech()) {
            return Err(Refusal::NoEarlySpeech(id.clone()));
        }
        Ok(Permit { server, channel, not_send: PhantomData })
    }

    /// As [`Registry::permit`], for work that began on a known connection and must not move to another.
    pub fn permit_on(&self, generation: Generation, id: &ChannelRef, purpose: Use) -> Result<Permit<'_>, Refusal> {
        if self.generation(&id.server).is_some_and(|current| current != generation) {
            return Err(Refusal::Reconnected(id.clone()));
        }
        self.permit(id, purpose)
    }

    /// Looks at the answer to a publish, and says whether to send it once more as a notification: some legacy
    /// servers take no other form. That form is then kept for the connection.
    pub fn fall_back_to_notifications(&mut self, server: &str, generation: Generation, answer: &Answer<'_>) -> bool {
        let Some(server) = self.servers.get_mut(server).filter(|server| server.generation == generation) else {
            return false;
        };
        let unknown_method = matches!(answer, Answer::Error(error) if error.code == Some(code::METHOD_NOT_FOUND));
        let fall_back = unknown_method && server.grant.as_ref().is_some_and(Grant::is_legacy);
        server.publishes_by_notification |= fall_back;
        fall_back
    }
}

impl Server {
    pub(crate) fn registered(&self, id: &ChannelRef) -> Result<&Channel, Refusal> {
        self.channels.get(&id.channel).ok_or_else(|| match self.grant {
            // A server that is still connecting has not removed anything.
            None => Refusal::Offline(id.clone()),
            Some(_) if self.holds_names(&id.channel) => Refusal::NotBack(id.clone()),
            Some(_) => Refusal::Removed(id.clone()),
        })
    }

    pub(crate) fn granted(&self, id: &ChannelRef, capability: Capability) -> Result<&Grant, Refusal> {
        let grant = self.grant.as_ref().ok_or_else(|| Refusal::Offline(id.clone()))?;
        if grant.allows(capability) { Ok(grant) } else { Err(Refusal::NotGranted(id.clone(), capability)) }
    }
}
