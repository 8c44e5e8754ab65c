//! Keeping a record of each channel through reconnects and restarts.

use crate::channel::{ChannelRef, is_valid_id};
use crate::index::Indexes;
use crate::known::{Known, Status};
use crate::registry::{MAX_CHANNELS, Registry};
use crate::server::Server;

/// The most records that one server may have. Beyond it, the oldest ones of unregistered channels are forgotten;
/// those of private and inbound-only channels go last.
pub const MAX_RECORDS: usize = MAX_CHANNELS + MAX_CHANNELS / 2;

/// Records are forgotten many at a time, since choosing them takes a sort.
const FORGOTTEN_AT_ONCE: usize = MAX_CHANNELS / 10;

impl Registry {
    /// Loads a stored record, before its server connects. If there is a record already, that one is newer, and
    /// takes only the privacy of the stored one.
    pub fn remember(&mut self, id: &ChannelRef, known: Known) {
        let server = self.servers.entry(id.server.clone()).or_default();
        if server.records.get(&id.channel).is_some() {
            server.records.update(id, |newer| newer.is_private |= known.is_private);
        } else if is_valid_id(&id.channel) {
            server.reindexing(&mut self.indexes, id, |server| server.records.load(id, known));
        }
    }

    /// The records that have changed since the last call: `Some` to store, `None` to delete.
    pub fn take_changed(&mut self) -> Vec<(ChannelRef, Option<Known>)> {
        let mut changed: Vec<_> = self.servers.values_mut().flat_map(|server| server.records.take_changed()).collect();
        changed.sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        changed
    }

    /// Every channel of the server that is registered or has a record, in no order.
    pub fn known(&self, server: &str) -> impl Iterator<Item = &ChannelRef> + use<'_> {
        self.servers.get(server).into_iter().flat_map(|server| {
            let registered = server.channels.values().map(|channel| &channel.id);
            let unrecorded = registered.filter(|id| server.records.get(&id.channel).is_none());
            server.records.ids().chain(unrecorded)
        })
    }

    pub(crate) fn record(&self, id: &ChannelRef) -> Option<&Known> {
        self.servers.get(&id.server)?.records.get(&id.channel)
    }
}

impl Server {
    /// Records what the server has said of a registered channel. Only what a grant covers is recorded.
    pub(crate) fn record_description(&mut self, id: &ChannelRef) {
        let Some(channel) = self.channels.get(&id.channel) else { return };
        self.records.update(id, |known| {
            known.is_private |= channel.says_private();
            known.is_inbound_only = channel.is_inbound_only();
            known.description = channel.description.clone();
            known.is_pushed_dm &= channel.is_dm();
            known.status = Status::Described;
        });
    }

    /// Frees a removed channel's names. What restricts its words is kept, in case it comes back.
    pub(crate) fn record_removal(&mut self, id: &ChannelRef) {
        if self.records.get(&id.channel).is_some_and(|known| known.restricts_words() || known.names_parent()) {
            self.records.update(id, |known| known.status = Status::Unlisted);
        } else {
            self.records.delete(&id.channel);
        }
    }

    pub(crate) fn forget_excess_records(&mut self, indexes: &mut Indexes) {
        if self.records.len() <= MAX_RECORDS {
            return;
        }
        let unregistered = self.records.ranked(|id, _| !self.channels.contains_key(&id.channel));
        for id in unregistered.iter().rev().take(FORGOTTEN_AT_ONCE) {
            self.unindex(indexes, id);
            self.records.delete(&id.channel);
        }
    }
}
