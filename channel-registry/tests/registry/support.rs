//! Short ways to drive a registry.

use std::collections::BTreeMap;

use channel_registry::*;
use mcpl_proto::{Capability, ChannelDescriptor, Grant, RpcError};
use serde_json::{Value, json};

pub const USES: [Use; 6] = [Use::Publish, Use::EarlySpeech, Use::Stream, Use::Cancel, Use::Typing, Use::Acknowledge];

/// A registry with the server `chat`, fully granted, holding these channels.
pub fn chat(channels: Value) -> Registry {
    let mut registry = Registry::default();
    connect(&mut registry, "chat", channels);
    registry
}

pub fn connect(registry: &mut Registry, server: &str, channels: Value) -> Generation {
    let generation = registry.connected(server, Subscription::Manual);
    registry.set_grant(server, everything());
    registry.register(server, descriptors(channels));
    generation
}

pub fn reconnect(registry: &mut Registry) {
    registry.disconnected("chat");
    registry.connected("chat", Subscription::Manual);
    registry.set_grant("chat", everything());
}

/// Records as a host stores them.
#[derive(Default)]
pub struct Disk(BTreeMap<ChannelRef, String>);

impl Disk {
    pub fn save(&mut self, registry: &mut Registry) {
        for (id, known) in registry.take_changed() {
            match known {
                Some(known) => self.0.insert(id, serde_json::to_string(&known).unwrap()),
                None => self.0.remove(&id),
            };
        }
    }

    /// Replaces the registry by a new one that has only the stored records.
    pub fn restart(&mut self, registry: &mut Registry) {
        self.save(registry);
        *registry = Registry::default();
        for (id, stored) in &self.0 {
            registry.remember(id, serde_json::from_str(stored).unwrap());
        }
    }
}

pub fn everything() -> Grant {
    Capability::ALL.into_iter().collect()
}

pub fn without(missing: Capability) -> Grant {
    Capability::ALL.into_iter().filter(|&capability| capability != missing).collect()
}

pub fn descriptors(channels: Value) -> Vec<ChannelDescriptor> {
    serde_json::from_str(&channels.to_string()).unwrap()
}

pub fn at(channel: &str) -> ChannelRef {
    ChannelRef::new("chat", channel)
}

pub fn update(registry: &mut Registry, descriptor: Value) -> Registered {
    registry.change("chat", descriptors(json!([descriptor])), &[])
}

pub fn remove(registry: &mut Registry, channel: &str) {
    registry.change("chat", [], &[channel.to_owned()]);
}

pub fn by_agent(desired: Desired) -> Decision {
    Decision { desired, author: Author::Agent("ada".into()) }
}

#[track_caller]
pub fn expect_open(registry: &mut Registry, channel: &str) -> Ticket {
    match registry.next_step(&at(channel)) {
        Step::Open(ticket, _) => ticket,
        other => panic!("expected an open, got {other:?}"),
    }
}

#[track_caller]
pub fn expect_close(registry: &mut Registry, channel: &str) -> Ticket {
    match registry.next_step(&at(channel)) {
        Step::Close(ticket) => ticket,
        other => panic!("expected a close, got {other:?}"),
    }
}

/// Decides a channel open and takes the ticket for its open.
#[track_caller]
pub fn begin_open(registry: &mut Registry, channel: &str) -> Ticket {
    registry.decide(&at(channel), by_agent(Desired::Open));
    expect_open(registry, channel)
}

pub fn answer(registry: &mut Registry, ticket: Ticket, result: Value) -> Finished {
    registry.finish(ticket, Answer::Result(&serde_json::value::to_raw_value(&result).unwrap()))
}

pub fn error(message: &str) -> Answer<'static> {
    Answer::Error(RpcError::new(-32000, message))
}

pub fn is_settled(registry: &mut Registry, channel: &str) -> bool {
    matches!(registry.next_step(&at(channel)), Step::Settled)
}

pub fn is_open(registry: &Registry, channel: &str) -> bool {
    registry.get(&at(channel)).unwrap().is_open()
}

pub fn refusal(registry: &Registry, channel: &str) -> Option<Refusal> {
    registry.permit(&at(channel), Use::Publish).err()
}
