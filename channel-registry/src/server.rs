//! One server: its connection, the channels registered on it, and what outlasts it.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use mcpl_proto::{Capability, ChannelDescriptor, Grant};

use crate::channel::{Author, Channel, ChannelRef, Decision, Desired, Wire, is_valid_id};
use crate::description::Description;
use crate::index::{Index, Indexes};
use crate::records::Records;
use crate::registry::{Generation, MAX_CHANNELS, Subscription};

#[derive(Debug, Default)]
pub(crate) struct Server {
    pub(crate) generation: Generation,
    pub(crate) online: bool,
    /// `None` while offline, and until the policy exchange ends.
    pub(crate) grant: Option<Grant>,
    pub(crate) publishes_by_notification: bool,
    pub(crate) subscription: Subscription,
    /// The channels of the latest connection. Add and remove them only within [`Server::reindexing`].
    pub(crate) channels: HashMap<Arc<str>, Channel>,
    /// Change an unregistered channel's record only within [`Server::reindexing`].
    pub(crate) records: Records,
    /// Each with the tick at which it was made. They outlast connections and registrations.
    pub(crate) decisions: HashMap<Arc<str>, (Decision, u64)>,
    /// Channels with an unanswered open or close. Kept apart so that a removal cannot let a second one start.
    pub(crate) in_flight: HashSet<Arc<str>>,
    /// Channels that the reconciler has yet to look at.
    pub(crate) to_review: BTreeSet<Arc<str>>,
    /// Remembered channels that were removed before the connection's first grant.
    early_removals: BTreeSet<ChannelRef>,
    ticks: u64,
}

impl Server {
    /// The channel's identity, if it is registered or has a record.
    pub(crate) fn id(&self, id: &str) -> Option<&ChannelRef> {
        self.channels.get(id).map(|channel| &channel.id).or_else(|| self.records.id(id))
    }

    /// The newest description of a channel that is registered or has a record.
    pub(crate) fn description(&self, id: &str) -> Option<&Description> {
        match self.channels.get(id) {
            Some(channel) => Some(&channel.description),
            None => self.records.get(id).map(|known| &*known.description),
        }
    }

    pub(crate) fn holds_names(&self, id: &str) -> bool {
        self.channels.contains_key(id) || self.records.get(id).is_some_and(|known| known.holds_names())
    }

    pub(crate) fn may_register(&self) -> bool {
        self.online && self.grant.as_ref().is_none_or(|grant| grant.allows(Capability::ChannelsRegister))
    }

    /// Says why the channel cannot be registered, in the words of a verdict.
    pub(crate) fn check_room_for(&self, id: &str) -> Result<(), &'static str> {
        if !is_valid_id(id) {
            return Err("invalid_id");
        }
        if self.channels.len() >= MAX_CHANNELS && !self.channels.contains_key(id) {
            return Err("too_many_channels");
        }
        Ok(())
    }

    /// Adds or replaces a channel as its server describes it.
    pub(crate) fn describe(
        &mut self,
        indexes: &mut Indexes,
        id: &ChannelRef,
        mut descriptor: ChannelDescriptor,
    ) -> Result<(), &'static str> {
        self.check_room_for(&id.channel)?;
        if descriptor.label.is_empty() {
            descriptor.label.clone_from(&descriptor.id);
        }
        let description = Arc::new(Description::of(&descriptor));
        self.reindexing(indexes, id, |server| {
            server.insert(id, descriptor, description);
            if server.grant.is_some() {
                server.record_description(id);
            }
        });
        Ok(())
    }

    pub(crate) fn remove(&mut self, indexes: &mut Indexes, id: &ChannelRef) {
        self.to_review.remove(&id.channel);
        self.reindexing(indexes, id, |server| {
            server.channels.remove(&id.channel);
            if server.grant.is_some() {
                server.record_removal(id);
            } else if server.records.get(&id.channel).is_some() {
                server.early_removals.insert(id.clone());
            }
        });
    }

    /// Records what the server said before its first grant, now that the grant covers it.
    pub(crate) fn confirm_early_changes(&mut self, indexes: &mut Indexes) {
        for id in std::mem::take(&mut self.early_removals) {
            if !self.channels.contains_key(&id.channel) {
                self.reindexing(indexes, &id, |server| server.record_removal(&id));
            }
        }
        for id in self.registered_ids() {
            self.record_description(&id);
            self.forget_excess_records(indexes);
        }
    }

    /// Drops all that the latest connection registered. The records stay, and hold the names.
    pub(crate) fn unregister_all(&mut self, indexes: &mut Indexes) {
        for id in self.registered_ids() {
            self.reindexing(indexes, &id, |server| drop(server.channels.remove(&id.channel)));
        }
        self.early_removals.clear();
        self.to_review.clear();
    }

    pub(crate) fn registered_ids(&self) -> BTreeSet<ChannelRef> {
        self.channels.values().map(|channel| channel.id.clone()).collect()
    }

    /// Makes a change to one channel's registration or record, and keeps its names in step.
    pub(crate) fn reindexing(&mut self, indexes: &mut Indexes, id: &ChannelRef, change: impl FnOnce(&mut Self)) {
        self.unindex(indexes, id);
        change(self);
        if let Some(description) = self.description(&id.channel) {
            self.index_for(indexes, id).insert(id, description);
        }
        self.forget_excess_records(indexes);
    }

    pub(crate) fn unindex(&self, indexes: &mut Indexes, id: &ChannelRef) {
        if let Some(description) = self.description(&id.channel) {
            self.index_for(indexes, id).remove(id, description);
        }
    }

    /// Registers a channel. If it replaces one with the same target, what the server confirmed still holds.
    pub(crate) fn insert(
        &mut self,
        id: &ChannelRef,
        descriptor: ChannelDescriptor,
        description: Arc<Description>,
    ) -> &mut Channel {
        let old = self.channels.remove(&id.channel);
        let open_by_default = descriptor.initially_open || old.as_ref().is_some_and(|old| old.open_by_default);
        let decision = self.decisions.get(&id.channel);
        let desired = desired(decision, open_by_default);
        let never_opened = decision.is_none() && !open_by_default && old.as_ref().is_none_or(Channel::is_settled);
        let same_target =
            old.filter(|old| old.descriptor.kind == descriptor.kind && old.descriptor.address == descriptor.address);
        let (epoch, wire) = match same_target {
            // The server may have opened it by itself, now that it calls it initially open.
            Some(old) if old.wire == Wire::Closed && descriptor.initially_open && !old.open_by_default => {
                (old.epoch, Wire::Unknown)
            }
            Some(old) => (old.epoch, old.wire),
            None if never_opened => (self.tick(), Wire::Closed),
            None => (self.tick(), Wire::Unknown),
        };
        let channel = Channel {
            id: id.clone(),
            descriptor,
            description,
            placeholder: false,
            is_restored: false,
            is_unopenable: false,
            epoch,
            desired,
            open_by_default,
            wire,
            stale_answers: 0,
            failure: None,
        };
        self.channels.entry(id.channel.clone()).insert_entry(channel).into_mut()
    }

    /// Decides a channel open if the subscription admits it and nothing else has a say, then has it reviewed.
    pub(crate) fn apply_policy(&mut self, id: &str) -> Option<ChannelRef> {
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

    fn index_for<'a>(&self, indexes: &'a mut Indexes, id: &ChannelRef) -> &'a mut Index {
        if self.channels.get(&id.channel).is_some_and(|channel| !channel.is_restored) {
            &mut indexes.registered
        } else if self.holds_names(&id.channel) {
            &mut indexes.remembered
        } else {
            &mut indexes.unlisted
        }
    }
}

fn desired(decision: Option<&(Decision, u64)>, open_by_default: bool) -> Desired {
    match decision {
        Some((decision, _)) => decision.desired,
        None if open_by_default => Desired::Open,
        None => Desired::Closed,
    }
}
