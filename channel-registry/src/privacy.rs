//! The facts from which a host decides who may hear a channel's words.

use crate::channel::{Channel, ChannelRef, is_valid_id};
use crate::known::{Known, Status};
use crate::registry::Registry;

/// What is known about who can read a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Privacy<'a> {
    /// Whether it has ever been described as direct or private, or been marked so.
    pub is_private: bool,
    /// Its descriptor's `metadata.audience`.
    pub group: Option<&'a str>,
    /// The id of its parent, which is another known channel of its server. A server can make parents form a cycle.
    pub parent: Option<&'a str>,
    /// Whether no descriptor stands behind it: it is known only from pushes, or has been removed. A described channel
    /// does not become one by being pushed before it is registered again.
    pub is_placeholder: bool,
}

impl Registry {
    /// The facts about a channel that is registered or has a record.
    pub fn privacy(&self, id: &ChannelRef) -> Option<Privacy<'_>> {
        let server = self.servers.get(&id.server)?;
        let description = server.description(&id.channel)?;
        let known = server.records.get(&id.channel);
        let registered = server.channels.get(&id.channel).filter(|channel| !channel.placeholder);
        let parents = [description.parent.as_deref(), known.and_then(|known| known.pushed_parent.as_deref())];
        Some(Privacy {
            is_private: known.is_some_and(|known| known.is_private) || registered.is_some_and(Channel::says_private),
            group: description.group.as_deref(),
            parent: parents.into_iter().flatten().find_map(|parent| self.resolve_parent(id, parent)),
            is_placeholder: registered.is_none() && known.is_none_or(|known| known.status != Status::Described),
        })
    }

    /// Makes a channel private for good, registered or not.
    pub fn mark_private(&mut self, id: &ChannelRef) {
        if self.record(id).is_none_or(|known| !known.is_private) {
            self.annotate(id, |known| known.is_private = true);
        }
    }

    /// Remembers the parent that a push named, by id or bare id. A parent that the descriptor names comes first.
    pub fn set_parent(&mut self, id: &ChannelRef, parent: &str) {
        let earlier = self.record(id).and_then(|known| known.pushed_parent.as_deref());
        if is_valid_id(parent) && earlier != Some(parent) {
            self.annotate(id, |known| known.pushed_parent = Some(parent.to_owned()));
        }
    }

    fn annotate(&mut self, id: &ChannelRef, edit: impl FnOnce(&mut Known)) {
        if is_valid_id(&id.channel) {
            let server = self.servers.entry(id.server.clone()).or_default();
            server.reindexing(&mut self.indexes, id, |server| server.records.update(id, edit));
        }
    }

    /// Resolved at each use, since a thread may be known before its parent.
    fn resolve_parent(&self, child: &ChannelRef, name: &str) -> Option<&str> {
        let server = self.servers.get(&child.server)?;
        let parent = match server.id(name) {
            Some(exact) => exact,
            None => {
                let matches = self.bare_id_matches(&child.server, name);
                let mut others = matches.into_iter().filter(|id| *id != child);
                others.next().filter(|_| others.next().is_none())?
            }
        };
        // Discord gives a channel's category as its `parentId`, and a category has no words of its own.
        let is_category = server.description(&parent.channel)?.is_category;
        (parent != child && !is_category).then_some(&*parent.channel)
    }
}
