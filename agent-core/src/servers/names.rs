//! Answers routing's questions about channels, from the registry and within the speaker's reach.

use channel_registry::{ChannelRef, NameError};
use prose_routing::Target;

use super::{Servers, State};
use crate::spec::Permissions;
use crate::types::Destination;

/// What channel names mean to one speaker in one turn.
pub(crate) struct Names<'a> {
    state: &'a State,
    speaker: &'a Permissions,
    /// The places that have been the turn's trigger or locus.
    own: &'a [Destination],
}

impl Servers {
    /// Nothing changes while `work` runs, so it must not call back into the servers.
    pub fn with_names<T>(&self, speaker: &Permissions, own: &[Destination], work: impl FnOnce(&Names<'_>) -> T) -> T {
        work(&Names { state: &self.state.lock(), speaker, own })
    }
}

impl Names<'_> {
    /// A tool's `channelId` and `serverId`.
    pub fn resolve_ids(&self, channel_id: &str, server_id: Option<&str>) -> Result<Destination, String> {
        let server_id = server_id.filter(|id| !id.is_empty());
        let resolved = self.state.registry.resolve(channel_id, server_id, &self.own_channels());
        let with_pairs = self.speaker.config().speculative_channel_chunks;
        self.destination(resolved.map_err(|error| self.explain(channel_id, &error, with_pairs))?)
    }

    /// In the turn's own channel, that is the turn's thread.
    fn destination(&self, channel: ChannelRef) -> Result<Destination, String> {
        self.speaker.reach(&channel)?;
        let own = self.own.iter().rfind(|own| own.channel == channel);
        Ok(own.cloned().unwrap_or_else(|| channel.into()))
    }

    fn own_channels(&self) -> Vec<ChannelRef> {
        self.own.iter().map(|own| own.channel.clone()).collect()
    }

    /// Names no channel that the speaker cannot reach.
    fn explain(&self, name: &str, error: &NameError, with_pairs: bool) -> String {
        let inbound = if let NameError::InboundOnly(channel) = error { Some(channel) } else { None };
        let mut named = error.candidates().iter().map(|candidate| &candidate.channel).chain(inbound);
        if named.any(|channel| self.speaker.reach(channel).is_err()) {
            format!("\"{name:.100}\" does not name one channel of yours; see channel_list")
        } else if with_pairs {
            error.with_pairs()
        } else {
            error.to_string()
        }
    }
}

impl prose_routing::Channels<Destination> for Names<'_> {
    fn name(&self, destination: &Destination) -> String {
        let channel = self.state.describe(&destination.channel);
        match &destination.thread {
            Some(thread) => format!("thread {thread:.100} of {channel}"),
            None => channel,
        }
    }

    fn declared_inbound_by(&self, Destination { channel, .. }: &Destination) -> Option<String> {
        self.state.registry.get(channel)?.is_inbound_only().then(|| channel.server.to_string())
    }

    fn resolve(&self, target: &str) -> Target<Destination> {
        match self.state.registry.resolve_speech(target, &self.own_channels()) {
            Ok(channel) => self.destination(channel).map_or_else(Target::NoMatch, Target::Found),
            Err(error @ NameError::InboundOnly(_)) => Target::InboundOnly(self.explain(target, &error, false)),
            Err(error) => Target::NoMatch(self.explain(target, &error, false)),
        }
    }
}
