//! Every name of every channel, so that no lookup walks the channels.

use std::collections::{BTreeSet, HashMap};

use crate::channel::{Channel, ChannelRef, DM_PREFIX};

/// A kind of name.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Id,
    Address,
    RecipientId,
    RecipientName,
    Label,
    ShortLabel,
}

#[derive(Debug, Default)]
pub(crate) struct Index {
    names: [HashMap<Box<str>, Matches>; 6],
    /// The words of labels and of recipients' names, ordered for search by prefix.
    words: BTreeSet<(Box<str>, ChannelRef)>,
}

/// The channels that share a name. Nearly always there is one, which then costs no allocation.
#[derive(Debug)]
pub(crate) enum Matches {
    One(ChannelRef),
    Many(BTreeSet<ChannelRef>),
}

impl Index {
    pub(crate) fn get(&self, kind: Kind, name: &str) -> Option<&Matches> {
        self.names[kind as usize].get(name)
    }

    pub(crate) fn insert(&mut self, channel: &Channel) {
        let id = &channel.id;
        for (kind, name) in names(channel) {
            self.names[kind as usize]
                .entry(name.into())
                .and_modify(|matches| matches.insert(id))
                .or_insert_with(|| Matches::One(id.clone()));
        }
        self.words.extend(word_entries(channel));
    }

    pub(crate) fn remove(&mut self, channel: &Channel) {
        for (kind, name) in names(channel) {
            let names = &mut self.names[kind as usize];
            if names.get_mut(name.as_str()).is_some_and(|matches| matches.remove_empties(&channel.id)) {
                names.remove(name.as_str());
            }
        }
        for entry in word_entries(channel) {
            self.words.remove(&entry);
        }
    }

    /// Channels with a word that starts like a word of `name`, longest shared start first.
    pub(crate) fn similar(&self, name: &str, limit: usize) -> Vec<ChannelRef> {
        let wanted: Vec<Vec<char>> = words(name).map(|word| word.chars().collect()).collect();
        let least = ChannelRef::new("", "");
        let mut found = Vec::new();
        for length in (1..=MAX_WORD_CHARS).rev() {
            for word in wanted.iter().filter(|word| length >= MIN_SHARED_CHARS.min(word.len())) {
                let Some(start) = word.get(..length).map(String::from_iter) else { continue };
                let alike = self.words.range((start.as_str().into(), least.clone())..);
                for (_, id) in alike.take_while(|(word, _)| word.starts_with(&start)) {
                    if found.len() == limit {
                        return found;
                    }
                    if !found.contains(id) {
                        found.push(id.clone());
                    }
                }
            }
        }
        found
    }
}

impl Matches {
    fn insert(&mut self, id: &ChannelRef) {
        match self {
            Self::One(first) => *self = Self::Many([first.clone(), id.clone()].into()),
            Self::Many(all) => drop(all.insert(id.clone())),
        }
    }

    /// Takes `id` out, and says whether nothing is left.
    fn remove_empties(&mut self, id: &ChannelRef) -> bool {
        match self {
            Self::One(only) => only == id,
            Self::Many(all) => {
                all.remove(id);
                if let (1, Some(only)) = (all.len(), all.first()) {
                    *self = Self::One(only.clone());
                }
                false
            }
        }
    }
}

/// A label as it is compared: without case or a leading `#`.
pub(crate) fn fold(label: &str) -> String {
    let label = label.trim();
    label.strip_prefix('#').unwrap_or(label).to_lowercase()
}

/// The qualified name with its whitespace percent-encoded, so that any channel can be named by one token.
pub(crate) fn qualified_token(id: &ChannelRef) -> String {
    let mut token = String::new();
    for c in id.to_string().chars() {
        if c.is_whitespace() {
            token.extend(c.encode_utf8(&mut [0; 4]).bytes().map(|byte| format!("%{byte:02X}")));
        } else {
            token.push(c);
        }
    }
    token
}

const MAX_WORDS: usize = 6;
const MAX_WORD_CHARS: usize = 24;
const MIN_SHARED_CHARS: usize = 3;

fn names(channel: &Channel) -> impl Iterator<Item = (Kind, String)> {
    let label = fold(&channel.descriptor.label);
    let short =
        label.strip_suffix(')').and_then(|open| open.rsplit_once('(')).map(|(start, _)| start.trim_end().into());
    let address = channel.descriptor.address.as_ref().and_then(|address| address.get("channelId")?.as_str());
    let qualified = channel.id.to_string();
    [
        (Kind::Id, Some(channel.id.channel.to_string())),
        (Kind::Id, qualified.contains(char::is_whitespace).then(|| qualified_token(&channel.id))),
        (Kind::Id, Some(qualified)),
        (Kind::Address, address.map(String::from)),
        (Kind::RecipientId, channel.metadata("recipientId").filter(|_| channel.is_dm()).map(String::from)),
        (Kind::RecipientName, recipient_name(channel).map(str::to_lowercase)),
        (Kind::Label, Some(label)),
        (Kind::ShortLabel, short),
    ]
    .into_iter()
    .filter_map(|(kind, name)| Some((kind, name.filter(|name| !name.is_empty())?)))
}

fn recipient_name(channel: &Channel) -> Option<&str> {
    let name = channel.metadata("recipientName").or_else(|| channel.descriptor.label.strip_prefix(DM_PREFIX));
    name.filter(|_| channel.is_dm()).map(str::trim)
}

fn word_entries(channel: &Channel) -> impl Iterator<Item = (Box<str>, ChannelRef)> {
    let recipient = recipient_name(channel).unwrap_or_default();
    words(&channel.descriptor.label).chain(words(recipient)).map(|word| (word.into(), channel.id.clone()))
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .take(MAX_WORDS)
        .map(|word| word.chars().flat_map(char::to_lowercase).take(MAX_WORD_CHARS).collect())
}
