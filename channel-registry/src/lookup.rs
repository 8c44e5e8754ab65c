//! Every channel of one server that some text could mean. Unlike a speech target, this never chooses among them,
//! and it counts every channel that has a record, removed ones too.

use std::collections::BTreeSet;

use crate::channel::ChannelRef;
use crate::index::{Kind, fold, mentioned_user};
use crate::registry::Registry;

impl Registry {
    /// The server's channels whose id, last `:` segment, or platform id in the address is `id`.
    pub fn with_bare_id(&self, server: &str, id: &str) -> Vec<ChannelRef> {
        self.bare_id_matches(server, id).into_iter().cloned().collect()
    }

    /// Every channel of the server that `text` could name: by id, `server:id`, bare id, `<#id>`, label, or label less
    /// a trailing parenthesis. A label matches in any case, with or without `#`.
    pub fn named_by(&self, server: &str, text: &str) -> Vec<ChannelRef> {
        let trimmed = text.trim();
        let mentioned = trimmed.strip_prefix("<#").and_then(|rest| rest.strip_suffix('>'));
        let bare = mentioned.or_else(|| trimmed.strip_prefix('#')).unwrap_or(trimmed);
        let label = fold(text);
        let mut found = self.bare_id_matches(server, bare);
        found.extend(self.bare_id_matches(server, text));
        for (kind, name) in [(Kind::Id, trimmed), (Kind::Label, &label), (Kind::ShortLabel, &label)] {
            found.extend(self.indexes.of_server(server, kind, name));
        }
        found.into_iter().cloned().collect()
    }

    /// The server's DMs with a person, given by recipient id, `<@id>`, name or `@name`. A name matches in any case.
    pub fn direct_with(&self, server: &str, person: &str) -> Vec<ChannelRef> {
        let person = person.trim();
        let mut found = BTreeSet::new();
        if let Some(id) = mentioned_user(person) {
            found.extend(self.indexes.of_server(server, Kind::RecipientId, id));
        } else {
            let name = person.strip_prefix('@').unwrap_or(person).to_lowercase();
            found.extend(self.indexes.of_server(server, Kind::RecipientId, person));
            found.extend(self.indexes.of_server(server, Kind::RecipientName, &name));
        }
        found.into_iter().cloned().collect()
    }

    pub(crate) fn bare_id_matches(&self, server: &str, id: &str) -> BTreeSet<&ChannelRef> {
        let mut found = BTreeSet::new();
        found.extend(self.servers.get(server).and_then(|server| server.id(id)));
        for kind in [Kind::LastSegment, Kind::PlatformId, Kind::PlatformNumber] {
            found.extend(self.indexes.of_server(server, kind, id));
        }
        found
    }
}
