//! A plain model of two servers that share their channel ids. The fuzz target uses it too.

use std::collections::{BTreeMap, BTreeSet};

use channel_registry::*;
use mcpl_proto::{Capability, Grant};
use serde_json::json;

use crate::support::*;

const SERVERS: [&str; 2] = ["chat", "other"];
const IDS: [&str; 3] = ["a", "b", "c"];

#[derive(Clone, Debug)]
pub enum Action {
    Register { inbound: bool, address: u8, label: u8 },
    Remove,
    Grant { missing: Option<Capability> },
    Decide { open: bool },
    Speak,
    Step,
    Answer { which: usize, reply: Reply },
    Disconnect,
    Reconnect,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reply {
    Plain,
    Inbound,
    Substitute,
    Error,
    Silence,
}

impl Reply {
    pub const ALL: [Self; 5] = [Self::Plain, Self::Inbound, Self::Substitute, Self::Error, Self::Silence];
}

/// Checks the registry against the model after each action, and that it comes to rest at the end.
pub fn play(history: impl IntoIterator<Item = (ChannelRef, Action)>) {
    let mut world = World::default();
    for server in SERVERS {
        world.apply(&ChannelRef::new(server, "a"), Action::Reconnect);
    }
    for (id, action) in history {
        world.apply(&id, action);
        all().for_each(|id| world.check(&id));
    }
    world.settle();
}

#[derive(Default)]
struct Connection {
    online: bool,
    grant: Option<Grant>,
    number: usize,
}

struct Described {
    inbound: bool,
    address: u8,
    /// When it got its present registration and target.
    since: usize,
    confirmed_open: bool,
}

struct Request {
    ticket: Ticket,
    opens: bool,
    connection: usize,
    sent: usize,
}

#[derive(Default)]
struct World {
    registry: Registry,
    now: usize,
    connections: BTreeMap<String, Connection>,
    channels: BTreeMap<ChannelRef, Described>,
    /// The names that are held through a reconnect: those that a grant has covered.
    held: BTreeSet<ChannelRef>,
    wanted_open: BTreeMap<ChannelRef, bool>,
    requests: Vec<Request>,
}

impl World {
    fn connection(&mut self, id: &ChannelRef) -> &mut Connection {
        self.connections.entry(id.server.to_string()).or_default()
    }

    fn allows(&self, id: &ChannelRef, capability: Capability) -> bool {
        self.connections.get(&*id.server).and_then(|c| c.grant.as_ref()).is_some_and(|grant| grant.allows(capability))
    }

    fn wants_open(&self, id: &ChannelRef) -> bool {
        self.wanted_open.get(id) == Some(&true)
    }

    fn takes_words(&self, id: &ChannelRef) -> bool {
        self.channels.get(id).is_some_and(|channel| !channel.inbound) && self.allows(id, Capability::ChannelsRegister)
    }

    fn forget(&mut self, id: &ChannelRef) {
        self.channels.retain(|other, _| other.server != id.server);
    }

    fn hold_only_registered(&mut self, id: &ChannelRef) {
        self.held.retain(|other| other.server != id.server);
        self.held.extend(self.channels.keys().filter(|other| other.server == id.server).cloned());
    }

    fn apply(&mut self, id: &ChannelRef, action: Action) {
        self.now += 1;
        let (server, now) = (&*id.server, self.now);
        let online = self.connection(id).online;
        let early = online && self.connection(id).grant.is_none();
        let may_register = early || self.allows(id, Capability::ChannelsRegister);
        let changes = may_register && !early && matches!(action, Action::Register { .. } | Action::Remove);
        match action {
            Action::Register { inbound, address, label } => {
                let descriptor = json!([{
                    "id": id.channel, "address": address, "label": format!("room{label}"),
                    "direction": inbound.then_some("inbound"), "capabilities": {"streaming": {"speculative": true}},
                }]);
                let result = self.registry.register(server, descriptors(descriptor)).result;
                assert_eq!(result.results[0].accepted, may_register);
                if may_register {
                    let same = self.channels.remove(id).filter(|old| old.address == address);
                    let (since, confirmed_open) = same.map_or((now, false), |old| (old.since, old.confirmed_open));
                    self.channels.insert(id.clone(), Described { inbound, address, since, confirmed_open });
                }
            }
            Action::Remove => {
                self.registry.change(server, [], &[id.channel.to_string()]);
                if may_register {
                    self.channels.remove(id);
                    self.held.remove(id);
                }
            }
            Action::Grant { missing } => {
                let grant = missing.map_or_else(everything, without);
                self.registry.set_grant(server, grant.clone());
                let is_denied = online && !grant.allows(Capability::ChannelsRegister);
                if early && is_denied {
                    self.forget(id);
                }
                if is_denied || early && self.channels.keys().any(|other| other.server == id.server) {
                    self.hold_only_registered(id);
                }
                self.connection(id).grant = online.then_some(grant);
            }
            Action::Decide { open } => {
                self.registry.decide(id, by_agent(if open { Desired::Open } else { Desired::Closed }));
                self.wanted_open.insert(id.clone(), open);
            }
            Action::Speak => {
                let passes = self.takes_words(id) && self.allows(id, Capability::ChannelsPublish);
                let decides = passes && self.allows(id, Capability::ChannelsLifecycle) && !self.wants_open(id);
                let opening = self.registry.open_for_speech(id, "ada");
                assert_eq!((opening.is_ok(), matches!(opening, Ok(Opening::Decided(_)))), (passes, decides));
                self.wanted_open.extend(decides.then(|| (id.clone(), true)));
            }
            Action::Step => self.step(id),
            Action::Answer { .. } if self.requests.is_empty() => {}
            Action::Answer { which, reply } => {
                let request = self.requests.remove(which % self.requests.len());
                self.answer(request, reply);
            }
            Action::Disconnect => {
                self.registry.disconnected(server);
                *self.connection(id) = Connection::default();
                if early {
                    self.forget(id);
                }
                self.channels
                    .iter_mut()
                    .for_each(|(other, channel)| channel.confirmed_open &= other.server != id.server);
            }
            Action::Reconnect => {
                self.registry.connected(server, Subscription::Manual);
                *self.connection(id) = Connection { online: true, grant: None, number: now };
                self.forget(id);
            }
        }
        if changes {
            self.hold_only_registered(id);
        }
    }

    fn step(&mut self, id: &ChannelRef) {
        let connection = self.connection(id).number;
        let busy = self.requests.iter().any(|r| r.ticket.channel() == id && r.connection == connection);
        let step = self.registry.next_step(id);
        assert_eq!(matches!(step, Step::Busy), busy);
        let (ticket, opens) = match step {
            Step::Open(ticket, params) => {
                assert_eq!(params.address, Some(json!(self.channels[id].address)));
                (ticket, true)
            }
            Step::Close(ticket) => (ticket, false),
            _ => return,
        };
        assert!(opens == self.wants_open(id) && self.allows(id, Capability::ChannelsLifecycle));
        self.channels.get_mut(id).unwrap().confirmed_open &= opens;
        self.requests.push(Request { ticket, opens, connection, sent: self.now });
    }

    fn answer(&mut self, Request { ticket, opens, connection, sent }: Request, reply: Reply) {
        let id = ticket.channel().clone();
        let finished = match reply {
            Reply::Plain => answer(&mut self.registry, ticket, json!({"channel": {"direction": "bidirectional"}})),
            Reply::Inbound => answer(&mut self.registry, ticket, json!({"channel": {"direction": "inbound"}})),
            Reply::Substitute => {
                answer(&mut self.registry, ticket, json!({"channel": {"id": "z", "direction": "inbound"}}))
            }
            Reply::Error => self.registry.finish(ticket, error("no")),
            Reply::Silence => self.registry.finish(ticket, Answer::Unanswered("timed out".into())),
        };
        let counts =
            opens && self.connection(&id).number == connection && matches!(reply, Reply::Plain | Reply::Inbound);
        let opened = self.channels.get_mut(&id).filter(|channel| counts && channel.since <= sent);
        assert_eq!(matches!(finished, Finished::Opened(_)), opened.is_some());
        if let Some(channel) = opened {
            channel.confirmed_open = true;
            channel.inbound |= reply == Reply::Inbound;
        }
    }

    fn check(&self, id: &ChannelRef) {
        use Capability::*;
        let channel = self.channels.get(id);
        for purpose in USES {
            let words = self.takes_words(id);
            let expected = match purpose {
                Use::Publish => words && self.allows(id, ChannelsPublish),
                Use::EarlySpeech => words && self.allows(id, ChannelsPublish) && self.allows(id, ChannelsStreaming),
                Use::Stream => words && self.allows(id, ChannelsStreaming),
                Use::Cancel => self.allows(id, ChannelsStreaming),
                Use::Typing => channel.is_some() && self.allows(id, ChannelsTyping),
                Use::Acknowledge => channel.is_some() && self.allows(id, ChannelsAcknowledge),
            };
            assert_eq!(self.registry.permit(id, purpose).is_ok(), expected, "{purpose:?} on {id}");
        }
        let open = channel.map(|channel| channel.confirmed_open && self.wants_open(id));
        assert_eq!(self.registry.get(id).map(Channel::is_open), open, "{id}");
        let is_named = |id: &ChannelRef| self.channels.contains_key(id) || self.held.contains(id);
        let named = self.registry.name_of(id).map(|name| self.registry.resolve_reading(&name, &[]).unwrap());
        assert_eq!(named.as_ref(), is_named(id).then_some(id));
        let holders = all().filter(|other| other.channel == id.channel && is_named(other)).count();
        assert_eq!(self.registry.resolve(&id.channel, None, &[]).is_ok(), holders == 1);
    }

    /// With servers that behave from now on, the reconciler alone finds all remaining work, and that work ends.
    fn settle(&mut self) {
        for _ in 0..3 {
            for request in std::mem::take(&mut self.requests) {
                self.answer(request, Reply::Plain);
            }
            for server in SERVERS {
                while let Some(id) = self.registry.next_unsettled(server) {
                    self.step(&id);
                }
            }
        }
        assert!(self.requests.is_empty());
        assert!(all().all(|id| matches!(self.registry.next_step(&id), Step::Settled | Step::Failed(_))));
    }
}

pub fn all() -> impl Iterator<Item = ChannelRef> {
    SERVERS.into_iter().flat_map(|server| IDS.map(|id| ChannelRef::new(server, id)))
}
