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
    Push { dm: bool },
    MarkPrivate,
    Grant { missing: Option<Capability> },
    Decide { open: bool },
    Speak,
    Step,
    Answer { which: usize, reply: Reply },
    Disconnect,
    Reconnect,
    Restart,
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

/// A registered channel or a placeholder.
struct Live {
    inbound: bool,
    address: Option<u8>,
    placeholder: bool,
    unopenable: bool,
    /// When it got its present registration and target.
    since: usize,
    confirmed_open: bool,
}

/// What should outlast a connection.
#[derive(Default)]
struct Memory {
    holds_names: bool,
    described: bool,
    inbound: bool,
    private: bool,
    address: Option<u8>,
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
    disk: Disk,
    channels: BTreeMap<ChannelRef, Live>,
    memories: BTreeMap<ChannelRef, Memory>,
    /// The removals that wait for their connection's first grant.
    early_removals: BTreeSet<ChannelRef>,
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
        let is_covered = |channel: &Live| channel.placeholder || self.allows(id, Capability::ChannelsRegister);
        self.channels.get(id).is_some_and(|channel| !channel.inbound && is_covered(channel))
    }

    fn memory(&mut self, id: &ChannelRef) -> &mut Memory {
        self.memories.entry(id.clone()).or_default()
    }

    /// Whether the channel's server is connected, and has had no grant yet.
    fn is_early(&mut self, id: &ChannelRef) -> bool {
        self.connection(id).online && self.connection(id).grant.is_none()
    }

    fn unregister_all(&mut self, id: &ChannelRef) {
        self.channels.retain(|other, _| other.server != id.server);
        self.early_removals.retain(|other| other.server != id.server);
    }

    fn remember_description(&mut self, id: &ChannelRef) {
        let Live { inbound, address, .. } = self.channels[id];
        let memory = self.memory(id);
        *memory = Memory { holds_names: true, described: true, inbound, address, ..*memory };
    }

    fn remember_removal(&mut self, id: &ChannelRef) {
        let memory = self.memory(id);
        memory.holds_names = false;
        memory.described = false;
        if !memory.private && !memory.inbound {
            memory.address = None;
        }
    }

    fn add_placeholder(&mut self, id: &ChannelRef) {
        let memory = self.memory(id);
        memory.holds_names = true;
        let Memory { inbound, address, .. } = *memory;
        let channel =
            Live { inbound, address, placeholder: true, unopenable: false, since: self.now, confirmed_open: false };
        self.channels.insert(id.clone(), channel);
    }

    fn apply(&mut self, id: &ChannelRef, action: Action) {
        self.now += 1;
        match action {
            Action::Register { inbound, address, label } => self.register(id, inbound, address, label),
            Action::Remove => self.remove(id),
            Action::Push { dm } => self.push(id, dm),
            Action::MarkPrivate => {
                self.registry.mark_private(id);
                self.memory(id).private = true;
            }
            Action::Grant { missing } => self.grant(id, missing.map_or_else(everything, without)),
            Action::Decide { open } => {
                self.registry.decide(id, by_agent(if open { Desired::Open } else { Desired::Closed }));
                self.wanted_open.insert(id.clone(), open);
            }
            Action::Speak => self.speak(id),
            Action::Step => self.step(id),
            Action::Answer { .. } if self.requests.is_empty() => {}
            Action::Answer { which, reply } => {
                let request = self.requests.remove(which % self.requests.len());
                self.answer(request, reply);
            }
            Action::Disconnect => self.disconnect(id),
            Action::Reconnect => {
                self.registry.connected(&id.server, Subscription::Manual);
                *self.connection(id) = Connection { online: true, grant: None, number: self.now };
                self.unregister_all(id);
            }
            Action::Restart => self.restart(),
        }
        self.disk.save(&mut self.registry);
    }

    fn register(&mut self, id: &ChannelRef, inbound: bool, address: u8, label: u8) {
        let descriptor = json!([{
            "id": id.channel, "type": id.server, "address": address, "label": format!("room{label}"),
            "direction": inbound.then_some("inbound"), "capabilities": {"streaming": {"speculative": true}},
        }]);
        let result = self.registry.register(&id.server, descriptors(descriptor)).result;
        let is_granted = self.allows(id, Capability::ChannelsRegister);
        assert_eq!(result.results[0].accepted, is_granted || self.is_early(id));
        if result.results[0].accepted {
            let address = Some(address);
            let same = self.channels.remove(id).filter(|old| old.address == address);
            let since = same.as_ref().map_or(self.now, |old| old.since);
            let confirmed_open = same.is_some_and(|old| old.confirmed_open);
            let channel = Live { inbound, address, placeholder: false, unopenable: false, since, confirmed_open };
            self.channels.insert(id.clone(), channel);
        }
        if is_granted {
            self.remember_description(id);
        }
    }

    fn remove(&mut self, id: &ChannelRef) {
        self.registry.change(&id.server, [], &[id.channel.to_string()]);
        if self.is_early(id) {
            self.channels.remove(id);
            self.early_removals.insert(id.clone());
        } else if self.allows(id, Capability::ChannelsRegister) {
            self.channels.remove(id);
            self.remember_removal(id);
        }
    }

    fn push(&mut self, id: &ChannelRef, dm: bool) {
        let person = mcpl_proto::Author { id: "42".into(), name: "Bo".into() };
        let has_grant = self.connection(id).grant.is_some();
        let adds = has_grant && !self.channels.contains_key(id);
        assert_eq!(self.registry.placeholder(id, None, dm.then_some(&person)), adds);
        self.memory(id).private |= dm && has_grant;
        if adds {
            self.add_placeholder(id);
        }
    }

    fn grant(&mut self, id: &ChannelRef, grant: Grant) {
        self.registry.set_grant(&id.server, grant.clone());
        if self.is_early(id) {
            if !grant.allows(Capability::ChannelsRegister) {
                self.unregister_all(id);
            }
            for id in all().filter(|other| other.server == id.server) {
                let was_removed = self.early_removals.remove(&id);
                if self.channels.contains_key(&id) {
                    self.remember_description(&id);
                } else if was_removed {
                    self.remember_removal(&id);
                } else if self.memory(&id).holds_names && !self.memory(&id).described {
                    self.add_placeholder(&id);
                }
            }
        }
        let connection = self.connection(id);
        connection.grant = connection.online.then_some(grant);
    }

    fn speak(&mut self, id: &ChannelRef) {
        let passes = self.takes_words(id) && self.allows(id, Capability::ChannelsPublish);
        let can_open = passes && self.allows(id, Capability::ChannelsLifecycle) && !self.channels[id].unopenable;
        let decides = can_open && !self.wants_open(id);
        let opening = self.registry.open_for_speech(id, "ada");
        assert_eq!((opening.is_ok(), matches!(opening, Ok(Opening::Decided(_)))), (passes, decides));
        if decides {
            self.wanted_open.insert(id.clone(), true);
        }
    }

    fn disconnect(&mut self, id: &ChannelRef) {
        self.registry.disconnected(&id.server);
        if self.is_early(id) {
            self.unregister_all(id);
        }
        *self.connection(id) = Connection::default();
        for (other, channel) in &mut self.channels {
            channel.confirmed_open &= other.server != id.server;
        }
    }

    fn restart(&mut self) {
        self.disk.restart(&mut self.registry);
        for (id, &open) in &self.wanted_open {
            self.registry.restore(id, by_agent(if open { Desired::Open } else { Desired::Closed }));
        }
        self.connections.clear();
        self.channels.clear();
        self.early_removals.clear();
        self.requests.clear();
    }

    fn step(&mut self, id: &ChannelRef) {
        let connection = self.connection(id).number;
        let busy = self.requests.iter().any(|r| r.ticket.channel() == id && r.connection == connection);
        let step = self.registry.next_step(id);
        assert_eq!(matches!(step, Step::Busy), busy);
        let (ticket, opens) = match step {
            Step::Open(ticket, params) => {
                assert_eq!(params.address, self.channels[id].address.map(|address| json!(address)));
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
        let is_current = opens && self.connection(&id).number == connection;
        let succeeds = matches!(reply, Reply::Plain | Reply::Inbound);
        let channel = self.channels.get_mut(&id).filter(|channel| is_current && channel.since <= sent);
        assert_eq!(matches!(finished, Finished::Opened(_)), succeeds && channel.is_some());
        let Some(channel) = channel else { return };
        channel.confirmed_open |= succeeds;
        channel.unopenable = channel.placeholder && !succeeds;
        if reply == Reply::Inbound {
            channel.inbound = true;
            self.memory(&id).inbound = true;
        }
    }

    fn check(&self, id: &ChannelRef) {
        use Capability::*;
        let channel = self.channels.get(id);
        for purpose in USES {
            let words = self.takes_words(id);
            let is_described = channel.is_some_and(|channel| !channel.placeholder);
            let expected = match purpose {
                Use::Publish => words && self.allows(id, ChannelsPublish),
                Use::EarlySpeech => {
                    words && is_described && self.allows(id, ChannelsPublish) && self.allows(id, ChannelsStreaming)
                }
                Use::Stream => words && self.allows(id, ChannelsStreaming),
                Use::Cancel => self.allows(id, ChannelsStreaming),
                Use::Typing => channel.is_some() && self.allows(id, ChannelsTyping),
                Use::Acknowledge => channel.is_some() && self.allows(id, ChannelsAcknowledge),
            };
            assert_eq!(self.registry.permit(id, purpose).is_ok(), expected, "{purpose:?} on {id}");
        }
        let open = channel.map(|channel| channel.confirmed_open && self.wants_open(id));
        assert_eq!(self.registry.get(id).map(Channel::is_open), open, "{id}");
        let is_private = self.memories.get(id).is_some_and(|memory| memory.private);
        assert_eq!(self.registry.privacy(id).is_some_and(|privacy| privacy.is_private), is_private, "{id}");
        let is_held = |id: &ChannelRef| self.memories.get(id).is_some_and(|memory| memory.holds_names);
        let is_named = |id: &ChannelRef| self.channels.contains_key(id) || is_held(id);
        let is_known = self.registry.known(&id.server).any(|known| known == id);
        assert!(is_known || !is_named(id) && !is_private);
        assert_eq!(self.registry.named_by(&id.server, &id.to_string()), Vec::from_iter(is_known.then(|| id.clone())));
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
