//! A server's channels, and what the present host knows of them.

use std::collections::HashMap;

use indexmap::IndexMap;
use mcpl_proto::{ChannelDescriptor, Grant};
use tokio::sync::watch;

use crate::Peer;

/// Takes a server's channels and messages to whichever host is being [served](super::serve). It can be used before a
/// host connects and between hosts, and its clones share everything.
#[derive(Clone, Default)]
pub struct HostHandle {
    pub(super) state: watch::Sender<State>,
}

#[derive(Default)]
pub(super) struct State {
    /// In the order in which they were added.
    pub channels: IndexMap<String, ChannelDescriptor>,
    /// `None` until a host has sent a grant, and after it has left.
    pub host: Option<ConnectedHost>,
}

pub(super) struct ConnectedHost {
    pub peer: Peer,
    pub grant: Grant,
    /// `None` until the host has answered the registration that follows this grant.
    pub known: Option<HashMap<String, KnownChannel>>,
}

/// A channel as the host was last told of it.
pub(super) struct KnownChannel {
    /// `None` if a change to the channel failed, and the host may or may not have applied it.
    pub descriptor: Option<ChannelDescriptor>,
    /// The host's reason, if it did not take the channel.
    pub refusal: Option<String>,
}

impl HostHandle {
    /// A handle with these channels, and no host yet.
    pub fn new(channels: impl IntoIterator<Item = ChannelDescriptor>) -> Self {
        let channels = channels.into_iter().map(|channel| (channel.id.clone(), channel)).collect();
        Self { state: watch::Sender::new(State { channels, host: None }) }
    }

    /// Adds a channel, or replaces the one with its id. The host is told only of a change, so this may be called for
    /// every message.
    pub fn set_channel(&self, channel: ChannelDescriptor) {
        self.state.send_if_modified(|state| {
            let is_change = state.channels.get(&channel.id) != Some(&channel);
            state.channels.insert(channel.id.clone(), channel);
            is_change
        });
    }

    /// Removes a channel, and tells the host.
    pub fn remove_channel(&self, id: &str) {
        self.state.send_if_modified(|state| state.channels.shift_remove(id).is_some());
    }

    /// The channel with this id.
    pub fn channel(&self, id: &str) -> Option<ChannelDescriptor> {
        self.state.borrow().channels.get(id).cloned()
    }

    /// Every channel, in the order in which they were added.
    pub fn channels(&self) -> Vec<ChannelDescriptor> {
        self.state.borrow().channels.values().cloned().collect()
    }

    /// Waits until a host is connected and has answered the registration of the channels.
    pub async fn ready(&self) {
        let is_ready = |state: &State| state.host.as_ref().is_some_and(|host| host.known.is_some());
        let _ = self.state.subscribe().wait_for(is_ready).await;
    }

    pub(super) fn connect(&self, peer: Peer, grant: Grant) {
        self.state.send_modify(|state| state.host = Some(ConnectedHost { peer, grant, known: None }));
    }

    pub(super) fn disconnect(&self) {
        self.state.send_if_modified(|state| state.host.take().is_some());
    }
}

impl KnownChannel {
    pub fn is_current(&self, channel: &ChannelDescriptor) -> bool {
        self.descriptor.as_ref() == Some(channel)
    }
}

impl std::fmt::Debug for HostHandle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("HostHandle").finish_non_exhaustive()
    }
}
