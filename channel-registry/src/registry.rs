//! Servers, their connections and the channels that they register.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use mcpl_proto::{Capability, ChannelDescriptor, ChannelVerdict, Direction, Grant, RegisterResult};
use serde_json::json;

use crate::channel::{Author, Channel, ChannelRef, DM_PREFIX, Decision, Desired, Wire};
use crate::index::Index;

/// The most channels that one server may hold, placeholders included.
pub const MAX_CHANNELS: usize = 100_000;

/// The longest channel id. An id is quoted whole to the model, and copied into every index.
pub const MAX_ID_BYTES: usize = 1024;

/// Every channel of every server.
///
/// For each connection, call [`connected`](Self::connected), then [`set_grant`](Self::set_grant),
/// [`register`](Self::register), [`change`](Self::change) and [`finish`](Self::finish) in the order that the frames
/// were read, then [`disconnected`](Self::disconnected).
#[derive(Debug, Default)]
pub struct Registry {
    pub(crate) servers: HashMap<Arc<str>, Server>,
    pub(crate) index: Index,
}

/// Tells one connection of a server from its others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Generation(u64);

/// Which new channels open without anyone deciding so.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Subscription {
    /// All of them.
    Auto,
    /// None.
    #[default]
    Manual,
    /// Those with these ids.
    Only(BTreeSet<String>),
}

/// What came of a registration or a change.
#[derive(Debug)]
pub struct Registered {
    /// The answer for the server. Write it before any open.
    pub result: RegisterResult,
    /// Channels that the subscription policy has just decided open. Store each decision and announce it.
    pub policy_opens: Vec<ChannelRef>,
}

impl Registry {
    /// Begins a connection, with no grant yet. The server's decisions are kept. Its channels are gone, but keep their
    /// names until it registers again, so that none of those comes to mean another server's channel meanwhile.
    pub fn connected(&mut self, server: &str, subscription: Subscription) -> Generation {
        let server = self.servers.entry(server.into()).or_default();
        server.await_channels(&mut self.index);
        server.generation.0 += 1;
        server.online = true;
        server.grant = None;
        server.subscription = subscription;
        server.publishes_by_notification = false;
        server.in_flight.clear();
        server.generation
    }

    /// Puts a grant in force, and returns policy opens as in [`Registered::policy_opens`].
    ///
    /// Channels registered before the connection's first grant become usable now, or are dropped if that grant
    /// lacks `channels.register`.
    pub fn set_grant(&mut self, server: &str, grant: Grant) -> Vec<ChannelRef> {
        let Some(server) = self.servers.get_mut(server).filter(|server| server.online) else { return Vec::new() };
        let (is_first, may_register) = (server.grant.is_none(), grant.allows(Capability::ChannelsRegister));
        if is_first && !may_register {
            server.await_channels(&mut self.index);
        }
        if !may_register || is_first && !server.channels.is_empty() {
            server.release_names(&mut self.index);
        }
        if is_first {
            server.was_inbound_only.retain(|id| !server.channels.contains_key(id));
        }
        server.grant = Some(grant);
        let ids: BTreeSet<_> = server.channels.keys().cloned().collect();
        ids.iter().filter_map(|id| server.apply_policy(id)).collect()
    }

    /// Ends a connection. Its channels keep their names but take nothing; if it never had a grant they are dropped.
    pub fn disconnected(&mut self, server: &str) {
        let Some(server) = self.servers.get_mut(server).filter(|server| server.online) else { return };
        if server.grant.take().is_none() {
            server.await_channels(&mut self.index);
        }
        server.online = false;
        server.in_flight.clear();
        server.channels.values_mut().for_each(|channel| channel.wire = Wire::Unknown);
    }

    /// The server's connection, if it has one.
    pub fn generation(&self, server: &str) -> Option<Generation> {
        self.servers.get(server).filter(|server| server.online).map(|server| server.generation)
    }

    /// Applies `channels/register`: each descriptor is judged alone, and adds or replaces its channel.
    pub fn register(&mut self, server: &str, channels: impl IntoIterator<Item = ChannelDescriptor>) -> Registered {
        self.change(server, channels, &[])
    }

    /// Applies `channels/changed`: first the removals, then the added and updated descriptors, which are alike.
    pub fn change(
        &mut self,
        server: &str,
        descriptors: impl IntoIterator<Item = ChannelDescriptor>,
        removed: &[String],
    ) -> Registered {
        let name = Arc::<str>::from(server);
        let index = &mut self.index;
        let mut server = self.servers.get_mut(server).filter(|server| server.may_register());
        if let Some(server) = &mut server {
            if server.grant.is_some() {
                server.release_names(index);
            }
            removed.iter().for_each(|id| server.remove(index, id));
        }
        let mut policy_opens = Vec::new();
        let judge = |descriptor: ChannelDescriptor| {
            let id = descriptor.id.clone();
            let verdict = server.as_mut().ok_or("capability_denied").and_then(|server| {
                server.upsert(index, ChannelRef::new(name.clone(), id.as_str()), descriptor, false)?;
                policy_opens.extend(server.apply_policy(&id));
                Ok(())
            });
            ChannelVerdict { id, accepted: verdict.is_ok(), reason: verdict.err().map(String::from) }
        };
        let result = descriptors.into_iter().map(judge).collect();
        Registered { result, policy_opens }
    }

    /// Registers a channel that is known only from a push, and says whether that added one.
    ///
    /// Its direction is undeclared, and no policy opens it. One that was registered before a reconnect keeps its
    /// names, and stays inbound-only if it was.
    /// `dm_with` is the other party, if the push is a DM.
    pub fn placeholder(&mut self, id: &ChannelRef, label: Option<&str>, dm_with: Option<&mcpl_proto::Author>) -> bool {
        let Some(server) = self.servers.get_mut(&id.server) else { return false };
        if server.grant.is_none() || server.channels.contains_key(&id.channel) {
            return false;
        }
        let earlier = server.awaited.get(&id.channel).map(|earlier| &earlier.descriptor);
        let label = label.filter(|label| !label.is_empty()).map(String::from);
        let label = label.or_else(|| dm_with.map(|person| format!("{DM_PREFIX}{}", person.name)));
        let metadata = dm_with
            .map(|person| json!({ "channelType": "dm", "recipientId": person.id, "recipientName": person.name }));
        let descriptor = ChannelDescriptor {
            id: id.channel.to_string(),
            kind: earlier.map_or_else(|| id.server.to_string(), |earlier| earlier.kind.clone()),
            address: earlier.and_then(|earlier| earlier.address.clone()),
            label: earlier.map(|earlier| earlier.label.clone()).or(label).unwrap_or_default(),
            metadata: earlier.and_then(|earlier| earlier.metadata.clone()).or(metadata),
            direction: server.was_inbound_only.contains(&id.channel).then_some(Direction::Inbound),
            ..ChannelDescriptor::default()
        };
        let added = server.upsert(&mut self.index, id.clone(), descriptor, true).is_ok();
        server.review(&id.channel);
        added
    }

    /// The channel, if it is registered.
    pub fn get(&self, id: &ChannelRef) -> Option<&Channel> {
        self.servers.get(&id.server)?.channels.get(&id.channel)
    }

    /// Every channel, ordered by server and id.
    pub fn list(&self) -> Vec<&Channel> {
        self.first(usize::MAX, |_| true).0
    }

    /// The first `limit` of the `wanted` channels in that order, and how many are wanted. It sorts no others.
    pub fn first(&self, limit: usize, mut wanted: impl FnMut(&Channel) -> bool) -> (Vec<&Channel>, usize) {
        let all = self.servers.values().flat_map(|server| server.channels.values());
        let mut found: Vec<_> = all.filter(|channel| wanted(channel)).collect();
        let total = found.len();
        if total > limit {
            found.select_nth_unstable_by_key(limit, |&channel| &channel.id);
            found.truncate(limit);
        }
        found.sort_unstable_by_key(|&channel| &channel.id);
        (found, total)
    }

    /// The channel, if it is registered or its name is held for it.
    pub(crate) fn named(&self, id: &ChannelRef) -> Option<&Channel> {
        self.get(id).or_else(|| self.servers.get(&id.server)?.awaited.get(&id.channel))
    }
}

#[derive(Debug, Default)]
pub(crate) struct Server {
    pub(crate) generation: Generation,
    pub(crate) online: bool,
    /// `None` while offline, and until the policy exchange ends.
    pub(crate) grant: Option<Grant>,
    pub(crate) publishes_by_notification: bool,
    pub(crate) channels: HashMap<Arc<str>, Channel>,
    /// The channels of an earlier connection, which only hold their names in the index.
    pub(crate) awaited: HashMap<Arc<str>, Channel>,
    /// What earlier connections declared inbound-only, until the server describes or removes it under a grant.
    was_inbound_only: HashSet<Arc<str>>,
    /// Each with the tick at which it was made. They outlast connections and registrations.
    pub(crate) decisions: HashMap<Arc<str>, (Decision, u64)>,
    /// Channels with an unanswered open or close. Kept apart so that a removal cannot let a second one start.
    pub(crate) in_flight: HashSet<Arc<str>>,
    /// Channels that the reconciler has yet to look at.
    pub(crate) to_review: BTreeSet<Arc<str>>,
    subscription: Subscription,
    ticks: u64,
}

impl Server {
    /// Replaces a channel's decision, and returns the earlier one.
    pub(crate) fn set_decision(&mut self, id: &Arc<str>, decision: Option<(Decision, u64)>) -> Option<(Decision, u64)> {
        if let Some(channel) = self.channels.get_mut(id) {
            channel.desired = desired(decision.as_ref(), channel.open_by_default);
            channel.forget_failures();
        }
        self.review(id);
        match decision {
            Some(decision) => self.decisions.insert(id.clone(), decision),
            None => self.decisions.remove(id),
        }
    }

    pub(crate) fn tick(&mut self) -> u64 {
        self.ticks += 1;
        self.ticks
    }

    /// Brings the channel to the reconciler's notice, if it is not as desired.
    pub(crate) fn review(&mut self, id: &str) {
        if let Some(channel) = self.channels.get(id).filter(|channel| !channel.is_settled()) {
            self.to_review.insert(channel.id.channel.clone());
        }
    }

    fn may_register(&self) -> bool {
        self.online && self.grant.as_ref().is_none_or(|grant| grant.allows(Capability::ChannelsRegister))
    }

    fn upsert(
        &mut self,
        index: &mut Index,
        id: ChannelRef,
        mut descriptor: ChannelDescriptor,
        placeholder: bool,
    ) -> Result<(), &'static str> {
        if id.channel.is_empty() || id.channel.len() > MAX_ID_BYTES {
            return Err("invalid_id");
        }
        let old = self.channels.remove(&id.channel).inspect(|old| index.remove(old));
        if self.channels.len() >= MAX_CHANNELS {
            return Err("too_many_channels");
        }
        let earlier = self.awaited.remove(&id.channel).inspect(|earlier| index.remove(earlier));
        let was_awaited = earlier.is_some() || old.as_ref().is_some_and(|old| old.was_awaited);
        if !placeholder && self.grant.is_some() {
            self.was_inbound_only.remove(&id.channel);
        }
        if descriptor.label.is_empty() {
            descriptor.label.clone_from(&descriptor.id);
        }
        let open_by_default = descriptor.initially_open || old.as_ref().is_some_and(|old| old.open_by_default);
        let decision = self.decisions.get(&id.channel);
        let desired = desired(decision, open_by_default);
        let never_opened = decision.is_none() && !open_by_default && old.as_ref().is_none_or(Channel::is_settled);
        let same_target =
            old.filter(|old| old.descriptor.kind == descriptor.kind && old.descriptor.address == descriptor.address);
        let (epoch, wire) = match same_target {
            Some(old) if old.wire == Wire::Closed && descriptor.initially_open && !old.open_by_default => {
                (old.epoch, Wire::Unknown)
            }
            Some(old) => (old.epoch, old.wire),
            None => (self.tick(), if never_opened { Wire::Closed } else { Wire::Unknown }),
        };
        let channel = Channel {
            id,
            descriptor,
            placeholder,
            was_awaited,
            epoch,
            desired,
            open_by_default,
            wire,
            stale_answers: 0,
            failure: None,
        };
        index.insert(&channel);
        self.channels.insert(channel.id.channel.clone(), channel);
        Ok(())
    }

    /// Decides a channel open if the subscription admits it and nothing else has a say, then has it reviewed.
    fn apply_policy(&mut self, id: &str) -> Option<ChannelRef> {
        self.review(id);
        let channel = self.channels.get(id).filter(|channel| !channel.placeholder && !channel.open_by_default)?;
        let admitted = match &self.subscription {
            Subscription::Auto => true,
            Subscription::Manual => false,
            Subscription::Only(ids) => ids.contains(id),
        };
        if !admitted || self.grant.is_none() || self.decisions.contains_key(id) {
            return None;
        }
        let id = channel.id.clone();
        let tick = self.tick();
        self.set_decision(&id.channel, Some((Decision { desired: Desired::Open, author: Author::Policy }, tick)));
        Some(id)
    }

    fn remove(&mut self, index: &mut Index, id: &str) {
        if self.grant.is_some() {
            self.was_inbound_only.remove(id);
        }
        if let Some(channel) = self.channels.remove(id).or_else(|| self.awaited.remove(id)) {
            index.remove(&channel);
            self.to_review.remove(id);
        }
    }

    /// Unregisters every channel, and holds the names of those that were ever registered under a grant.
    fn await_channels(&mut self, index: &mut Index) {
        if self.was_inbound_only.len() > MAX_CHANNELS {
            self.was_inbound_only.retain(|id| self.awaited.contains_key(id));
        }
        // An offline server still has channels only if its last connection had a grant.
        let had_grant = !self.online || self.grant.is_some();
        for (id, channel) in self.channels.drain() {
            self.was_inbound_only.extend(channel.is_inbound_only().then(|| id.clone()));
            let is_awaited = channel.was_awaited || had_grant && !channel.placeholder;
            if is_awaited { drop(self.awaited.insert(id, channel)) } else { index.remove(&channel) }
        }
        self.to_review.clear();
    }

    fn release_names(&mut self, index: &mut Index) {
        std::mem::take(&mut self.awaited).values().for_each(|channel| index.remove(channel));
    }
}

fn desired(decision: Option<&(Decision, u64)>, open_by_default: bool) -> Desired {
    match decision {
        Some((decision, _)) => decision.desired,
        None if open_by_default => Desired::Open,
        None => Desired::Closed,
    }
}
