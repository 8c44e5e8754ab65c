//! Bringing a server to the desired state, one request per channel at a time.

use mcpl_proto::{Capability, Direction, HistoryRequest, OpenParams, OpenResult};

use crate::answer::{Answer, clip, read, server_words};
use crate::channel::{Channel, ChannelRef, Wire};
use crate::gate::Refusal;
use crate::registry::{Generation, MAX_ID_BYTES, Registry};
use crate::server::Server;

/// What to do next about one channel.
#[derive(Debug)]
#[must_use]
pub enum Step {
    /// Nothing. The channel is as desired, or its server offers no way to change it.
    Settled,
    /// An open or close is unanswered. Ask again after the next [`Registry::finish`] or disconnect.
    Busy,
    /// Send `channels/open` with these params.
    Open(Ticket, OpenParams),
    /// Send `channels/close`.
    Close(Ticket),
    /// The desired state cannot be reached, for this reason, until a new decision or registration.
    Failed(String),
}

/// The right to send one open or close. Its channel is busy until it goes to [`Registry::finish`], sent or not.
#[derive(Debug)]
#[must_use]
pub struct Ticket {
    channel: ChannelRef,
    generation: Generation,
    epoch: u64,
    opens: bool,
    stale_answers: u8,
}

impl Ticket {
    /// The channel to open or close.
    pub fn channel(&self) -> &ChannelRef {
        &self.channel
    }

    /// The only connection on which the request may be sent.
    pub fn generation(&self) -> Generation {
        self.generation
    }
}

/// What an answer to an open or close amounted to. [`Registry::next_step`] says what follows.
#[derive(Debug, PartialEq)]
pub enum Finished {
    /// The server opened it. The result holds any history, and its descriptor is for information only.
    Opened(Box<OpenResult>),
    /// The server closed it.
    Closed,
    /// The answer concerns an earlier connection, registration or target, and confirms nothing.
    Stale,
    /// The server opened another channel. None of the answer was used.
    Substituted {
        /// The id that the server answered with.
        opened: String,
        /// Why the open failed, for the agent.
        reason: String,
    },
    /// The request failed, for this reason.
    Failed(String),
}

impl Registry {
    /// The next step towards a channel's desired state, read afresh from its decision and descriptor.
    pub fn next_step(&mut self, id: &ChannelRef) -> Step {
        let Some(server) = self.servers.get_mut(&id.server) else { return failed(Refusal::Offline(id.clone())) };
        server.step(id, None)
    }

    /// As [`Registry::next_step`], but a channel that is wanted open gets one more open even if it is settled or has
    /// failed. Repeat it while it is busy, and after a stale answer if the history is still wanted.
    ///
    /// Where the server cannot open channels, this fails and says why.
    pub fn force_open(&mut self, id: &ChannelRef, history: Option<HistoryRequest>) -> Step {
        let Some(server) = self.servers.get_mut(&id.server) else { return failed(Refusal::Offline(id.clone())) };
        server.step(id, Some(Forced { history }))
    }

    /// Whether the channel's server could be asked to open it now. Not so for a placeholder that it failed to open.
    pub fn can_open(&self, id: &ChannelRef) -> bool {
        let is_unopenable = self.get(id).is_some_and(|channel| channel.is_unopenable);
        !is_unopenable && self.servers.get(&id.server).is_some_and(|server| server.may_open(id).is_ok())
    }

    /// Hands out a channel of this server that needs a request, each once until it changes or a request finishes.
    pub fn next_unsettled(&mut self, server: &str) -> Option<ChannelRef> {
        let server = self.servers.get_mut(server)?;
        loop {
            let id = server.to_review.pop_first()?;
            let Some(channel) = server.channels.get(&id) else { continue };
            let waiting = !channel.is_settled() && channel.failure.is_none() && !server.in_flight.contains(&id);
            if waiting && server.may_open(&channel.id).is_ok() {
                return Some(channel.id.clone());
            }
        }
    }

    /// Applies the answer to an open or close.
    pub fn finish(&mut self, ticket: Ticket, answer: Answer<'_>) -> Finished {
        let current = |server: &&mut Server| server.online && server.generation == ticket.generation;
        let Some(server) = self.servers.get_mut(&ticket.channel.server).filter(current) else { return Finished::Stale };
        server.in_flight.remove(&ticket.channel.channel);
        let finished = server.finish(&ticket, &answer);
        server.review(&ticket.channel.channel);
        finished
    }
}

/// A server that moves a channel's target during every open would otherwise be asked for ever.
const MAX_STALE_ANSWERS: u8 = 5;

struct Forced {
    history: Option<HistoryRequest>,
}

impl Server {
    pub(crate) fn may_open(&self, id: &ChannelRef) -> Result<(), Refusal> {
        let channel = self.registered(id)?;
        let grant = self.granted(id, Capability::ChannelsLifecycle)?;
        // Asked without an address, such a server opens its first channel.
        if grant.is_legacy() && channel.placeholder {
            return Err(Refusal::NoAddress(id.clone()));
        }
        Ok(())
    }

    fn step(&mut self, id: &ChannelRef, forced: Option<Forced>) -> Step {
        if self.in_flight.contains(&id.channel) {
            return Step::Busy;
        }
        let allowed = self.may_open(id);
        let Some(channel) = self.channels.get_mut(&id.channel) else {
            return allowed.map_or_else(failed, |()| Step::Settled);
        };
        let opens = channel.desired.is_open_on_wire();
        let forced = forced.filter(|_| opens);
        match allowed {
            Err(refusal @ Refusal::Offline(_)) if opens => return failed(refusal),
            Err(refusal) if forced.is_some() => return failed(refusal),
            Err(_) => return Step::Settled,
            Ok(()) => {}
        }
        if forced.is_none() && channel.is_settled() {
            return Step::Settled;
        }
        if let (None, Some(reason)) = (&forced, &channel.failure) {
            return Step::Failed(reason.clone());
        }
        if channel.failure.is_some() {
            channel.forget_failures();
        }
        self.in_flight.insert(id.channel.clone());
        let ticket = Ticket {
            channel: id.clone(),
            generation: self.generation,
            epoch: channel.epoch,
            opens,
            stale_answers: channel.stale_answers,
        };
        if opens {
            Step::Open(ticket, open_params(channel, forced.and_then(|forced| forced.history)))
        } else {
            channel.wire = Wire::Unknown;
            Step::Close(ticket)
        }
    }

    fn finish(&mut self, ticket: &Ticket, answer: &Answer<'_>) -> Finished {
        let id = &ticket.channel;
        let finished = ticket.judge(answer);
        if let Finished::Substituted { opened, .. } = &finished {
            self.opened_unasked(opened);
        }
        let Some(channel) = self.channels.get_mut(&id.channel) else {
            return Finished::Failed(Refusal::Removed(id.clone()).to_string());
        };
        if channel.epoch != ticket.epoch {
            channel.wire = Wire::Unknown;
            channel.stale_answers = ticket.stale_answers + 1;
            if channel.stale_answers < MAX_STALE_ANSWERS {
                return Finished::Stale;
            }
            let reason = format!("server {:?} kept changing the channel while the host waited for it", id.server);
            channel.failure = Some(reason.clone());
            return Finished::Failed(reason);
        }
        channel.stale_answers = 0;
        match &finished {
            Finished::Opened(result) => {
                channel.wire = Wire::Open;
                channel.is_unopenable = false;
                if result.channel.as_ref().is_some_and(|answered| answered.direction == Some(Direction::Inbound)) {
                    channel.descriptor.direction = Some(Direction::Inbound);
                    self.records.update(id, |known| known.is_inbound_only = true);
                }
            }
            Finished::Closed => channel.wire = Wire::Closed,
            Finished::Failed(reason) | Finished::Substituted { reason, .. } => {
                let was_asked = !matches!(answer, Answer::NotSent(_));
                channel.is_unopenable |= channel.placeholder && ticket.opens && was_asked && channel.wire != Wire::Open;
                if channel.wire == Wire::Closed && matches!(answer, Answer::Unanswered(_)) {
                    channel.wire = Wire::Unknown;
                }
                if ticket.opens == channel.desired.is_open_on_wire() && !channel.is_settled() {
                    channel.failure = Some(reason.clone());
                }
            }
            Finished::Stale => {}
        }
        finished
    }

    fn opened_unasked(&mut self, id: &str) {
        if let Some(other) = self.channels.get_mut(id).filter(|other| !other.desired.is_open_on_wire()) {
            other.wire = Wire::Unknown;
            other.forget_failures();
            self.review(id);
        }
    }
}

impl Ticket {
    /// What the answer says, taken by itself.
    fn judge(&self, answer: &Answer<'_>) -> Finished {
        let ChannelRef { server, channel } = &self.channel;
        let result: OpenResult = match answer.result(server) {
            Err(reason) => return Finished::Failed(reason),
            Ok(_) if !self.opens => return Finished::Closed,
            Ok(raw) => read(raw),
        };
        match result.channel.as_ref().map(|answered| answered.id.as_str()) {
            Some(other) if !other.is_empty() && other != &**channel => Finished::Substituted {
                opened: clip(other, MAX_ID_BYTES),
                reason: format!("server {server:?} opened another channel instead: {}", server_words(other)),
            },
            _ => Finished::Opened(Box::new(result)),
        }
    }
}

fn open_params(channel: &Channel, history: Option<HistoryRequest>) -> OpenParams {
    let descriptor = &channel.descriptor;
    let most = descriptor.capabilities.history.as_ref().and_then(|history| history.max_messages).unwrap_or(u64::MAX);
    OpenParams {
        channel_id: descriptor.id.clone(),
        kind: descriptor.kind.clone(),
        address: descriptor.address.clone(),
        metadata: None,
        history: history.map(|wanted| HistoryRequest { limit: wanted.limit.min(most), ..wanted }),
    }
}

fn failed(refusal: Refusal) -> Step {
    Step::Failed(refusal.to_string())
}
