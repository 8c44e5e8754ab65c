//! Choosing whether a channel is open, outright or by sending words to it.

use crate::channel::{Author, ChannelRef, Decision, Desired, Wire};
use crate::gate::{Refusal, Use};
use crate::registry::Registry;

/// What must happen before words go to a channel.
#[derive(Debug)]
#[must_use]
pub enum Opening {
    /// Nothing: it is open, or its server cannot open it and takes the words as it is.
    NotNeeded,
    /// It was already decided open or tuned out. Poll [`Registry::next_step`] to have that confirmed.
    Reconfirm,
    /// It has just been decided open. Store [`Registry::decision`], then poll [`Registry::next_step`].
    /// Announce it if the channel opens, even if the words are then refused. Otherwise call [`Registry::undo`].
    Decided(Tentative),
}

/// A decision to open that can be taken back if the open fails.
#[derive(Debug)]
pub struct Tentative {
    channel: ChannelRef,
    tick: u64,
    earlier: Option<(Decision, u64)>,
}

impl Registry {
    /// Loads a stored decision, normally before its server connects.
    pub fn restore(&mut self, id: &ChannelRef, decision: Decision) {
        self.decide(id, decision);
        let Some(server) = self.servers.get_mut(&id.server) else { return };
        if let Some(channel) = server.channels.get_mut(&id.channel).filter(|channel| channel.wire == Wire::Closed) {
            channel.wire = Wire::Unknown;
            server.review(&id.channel);
        }
    }

    /// Records a decision and returns the earlier one. A channel that had failed to open or close is tried afresh.
    pub fn decide(&mut self, id: &ChannelRef, decision: Decision) -> Option<Decision> {
        self.decide_tentatively(id, decision).earlier.map(|(decision, _)| decision)
    }

    /// The newest decision about a channel, registered or not.
    pub fn decision(&self, id: &ChannelRef) -> Option<&Decision> {
        self.servers.get(&id.server)?.decisions.get(&id.channel).map(|(decision, _)| decision)
    }

    /// Readies a channel for an agent's speech. Speech that is refused opens nothing.
    ///
    /// Call it once [`Registry::next_step`] has no work left for the channel. The publish still needs its own
    /// [`Registry::permit`], after the last wait.
    ///
    /// A server may be unable to open a placeholder, such as a Discord thread, so publish there even if the open
    /// fails. After one failure this asks for no more opens, until the server describes the channel or reconnects.
    pub fn open_for_speech(&mut self, id: &ChannelRef, agent: &str) -> Result<Opening, Refusal> {
        self.permit(id, Use::Publish)?;
        Ok(self.open_after_send(id, agent))
    }

    /// Opens a channel that an agent has reached with its server's own send tool, inbound-only or not.
    pub fn open_after_send(&mut self, id: &ChannelRef, agent: &str) -> Opening {
        let Some(server) = self.servers.get_mut(&id.server) else { return Opening::NotNeeded };
        if server.may_open(id).is_err() {
            return Opening::NotNeeded;
        }
        match server.channels.get_mut(&id.channel).filter(|channel| !channel.is_open() && !channel.is_unopenable) {
            None => Opening::NotNeeded,
            Some(channel) if channel.desired.is_open_on_wire() => {
                channel.forget_failures();
                server.review(&id.channel);
                Opening::Reconfirm
            }
            Some(_) => {
                let decision = Decision { desired: Desired::Open, author: Author::Delivery(agent.to_owned()) };
                Opening::Decided(self.decide_tentatively(id, decision))
            }
        }
    }

    /// Brings back what was decided before a failed open, unless a newer decision came or the channel opened after
    /// all. If it returns true, store [`Registry::decision`], which may now be none.
    pub fn undo(&mut self, Tentative { channel: id, tick, earlier }: Tentative) -> bool {
        let opened = self.get(&id).is_some_and(|channel| channel.is_open());
        let Some(server) = self.servers.get_mut(&id.server) else { return false };
        let undone = !opened && server.decisions.get(&id.channel).is_some_and(|(_, newest)| *newest == tick);
        if undone {
            server.set_decision(&id.channel, earlier);
        }
        undone
    }

    fn decide_tentatively(&mut self, id: &ChannelRef, decision: Decision) -> Tentative {
        let server = self.servers.entry(id.server.clone()).or_default();
        let tick = server.tick();
        Tentative { channel: id.clone(), tick, earlier: server.set_decision(&id.channel, Some((decision, tick))) }
    }
}
