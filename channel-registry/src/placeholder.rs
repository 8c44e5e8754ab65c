//! Channels that a push names, and that their server has not registered on this connection.

use std::sync::Arc;

use mcpl_proto::{Author, ChannelDescriptor, Direction};
use serde_json::json;

use crate::channel::ChannelRef;
use crate::description::{DM_PREFIX, Description, Recipient, says_private};
use crate::index::Indexes;
use crate::known::{Known, Status};
use crate::registry::{MAX_CHANNELS, Registry};
use crate::server::Server;

/// Placeholders gather over the years, and must leave the server room to register its channels.
const MAX_RESTORED: usize = MAX_CHANNELS / 2;

impl Registry {
    /// Notes that a push named this channel, and says whether that registered it. Call it for every such push.
    ///
    /// A placeholder's direction is undeclared, and no policy opens it. One that its server once described keeps its
    /// names and address, and stays inbound-only if it was. `dm_with` is the other party, if the push is a DM.
    pub fn placeholder(&mut self, id: &ChannelRef, label: Option<&str>, dm_with: Option<&Author>) -> bool {
        let Some(server) = self.servers.get_mut(&id.server).filter(|server| server.grant.is_some()) else {
            return false;
        };
        if server.check_room_for(&id.channel).is_err() {
            return false;
        }
        let earlier = server.records.get(&id.channel);
        let known = after_push(id, earlier, label.filter(|label| !label.is_empty()), dm_with);
        let is_new = !server.channels.contains_key(&id.channel);
        let is_restored = server.channels.get(&id.channel).is_some_and(|channel| channel.is_restored);
        if is_new || is_restored || earlier != Some(&known) {
            server.reindexing(&mut self.indexes, id, |server| {
                server.records.update(id, |record| *record = known);
                server.register_from_record(id, false);
            });
        }
        is_new
    }
}

impl Server {
    /// Registers the remembered channels that the server will not register itself.
    pub(crate) fn restore_placeholders(&mut self, indexes: &mut Indexes) {
        let absent =
            self.records.ranked(|id, known| known.returns_with_grant() && !self.channels.contains_key(&id.channel));
        let room = MAX_CHANNELS - self.channels.len();
        for id in absent.iter().take(room.min(MAX_RESTORED)) {
            self.reindexing(indexes, id, |server| server.register_from_record(id, true));
        }
    }

    /// Adds a placeholder, or brings one up to date. The server's own descriptor is left alone.
    fn register_from_record(&mut self, id: &ChannelRef, is_restored: bool) {
        let Some(known) = self.records.get(&id.channel) else { return };
        let descriptor = descriptor_of(id, known);
        let description = known.description.clone();
        match self.channels.get_mut(&id.channel) {
            Some(channel) if channel.placeholder => {
                channel.descriptor = descriptor;
                channel.description = description;
                channel.is_restored = is_restored;
            }
            Some(_) => {}
            None => {
                let channel = self.insert(id, descriptor, description);
                channel.placeholder = true;
                channel.is_restored = is_restored;
                self.review(&id.channel);
            }
        }
    }
}

fn after_push(id: &ChannelRef, earlier: Option<&Known>, label: Option<&str>, dm_with: Option<&Author>) -> Known {
    let mut known = earlier.cloned().unwrap_or_else(Known::unlisted);
    if known.status != Status::Described {
        let pushed = pushed_descriptor(id, label, dm_with);
        let renames = label.is_some() || known.description.label == *id.channel;
        known.is_private |= says_private(&pushed);
        known.status = Status::Pushed;
        known.description = Arc::new(merged(&known.description, Description::of(&pushed), renames));
    }
    known.is_private |= dm_with.is_some();
    known.is_pushed_dm = known.description.recipient.is_some();
    known
}

/// A push fills in what is missing, and may rename the channel. It takes nothing away.
fn merged(earlier: &Description, pushed: Description, renames: bool) -> Description {
    let mut merged = earlier.clone();
    let has_person = earlier.recipient.as_ref().is_some_and(|person| *person != Recipient::default());
    if merged.kind.is_empty() {
        merged.kind = pushed.kind;
    }
    if renames || merged.label.is_empty() {
        merged.label = pushed.label;
    }
    if !has_person && pushed.recipient.is_some() {
        merged.recipient = pushed.recipient;
    }
    merged
}

fn pushed_descriptor(id: &ChannelRef, label: Option<&str>, dm_with: Option<&Author>) -> ChannelDescriptor {
    let label = match (label, dm_with) {
        (Some(label), _) => label.to_owned(),
        (None, Some(person)) => format!("{DM_PREFIX}{}", person.name),
        (None, None) => id.channel.to_string(),
    };
    ChannelDescriptor {
        id: id.channel.to_string(),
        kind: id.server.to_string(),
        label,
        metadata: dm_with.map(|person| dm_metadata(Some(&person.id), Some(&person.name))),
        ..ChannelDescriptor::default()
    }
}

fn descriptor_of(id: &ChannelRef, known: &Known) -> ChannelDescriptor {
    let Description { kind, label, address, recipient, .. } = &*known.description;
    ChannelDescriptor {
        id: id.channel.to_string(),
        kind: kind.clone(),
        label: label.clone(),
        address: address.as_deref().and_then(|address| serde_json::from_str(address).ok()),
        metadata: recipient.as_ref().map(|person| dm_metadata(person.id.as_deref(), person.name.as_deref())),
        direction: known.is_inbound_only.then_some(Direction::Inbound),
        ..ChannelDescriptor::default()
    }
}

fn dm_metadata(id: Option<&str>, name: Option<&str>) -> serde_json::Value {
    json!({ "channelType": "dm", "recipientId": id, "recipientName": name })
}
