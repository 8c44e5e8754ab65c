//! From what a model wrote to exactly one channel, or to an error that lets it choose.

use std::fmt::Write;

use crate::answer::clip;
use crate::channel::ChannelRef;
use crate::description::Description;
use crate::gate::Refusal;
use crate::index::{Kind, Matches, fold, mentioned_user, qualified_token};
use crate::known::Status;
use crate::registry::Registry;

/// Why a name selects no channel. The text is for the model.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.text(Candidate::by_name))]
pub enum NameError {
    /// Nothing has this name.
    NotFound {
        /// The name as written, cut if it is long.
        name: String,
        /// Up to five channels with a similar label.
        similar: Vec<Candidate>,
    },
    /// Several channels have this name.
    Ambiguous {
        /// The name as written, cut if it is long.
        name: String,
        /// The first few of them.
        candidates: Vec<Candidate>,
        /// How many there are.
        total: usize,
    },
    /// The name is that of a channel of this turn, which is no longer registered.
    Dropped(ChannelRef),
    /// The speech target is this channel, which takes no speech.
    InboundOnly(ChannelRef),
}

/// A channel that a name might have meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// The channel.
    pub channel: ChannelRef,
    /// A token that selects it alone, unless other channels have taken all its names.
    pub name: Option<String>,
    /// Its label, cut if it is long.
    pub label: String,
    /// Whether it takes no speech.
    pub inbound_only: bool,
}

impl Registry {
    /// Resolves a tool's `channelId`: a bare id or `server:id`. With `server`, only that exact pair.
    ///
    /// `own` lists the channels that have been the turn's trigger or locus. Their ids keep meaning them, whatever
    /// other servers register or remove. Inbound-only channels resolve: [`Registry::permit`] judges a publish.
    pub fn resolve(&self, name: &str, server: Option<&str>, own: &[ChannelRef]) -> Result<ChannelRef, NameError> {
        let Some(server) = server else { return self.select(name, Scope { own, by_label: false }) };
        let pair = ChannelRef::new(server, name);
        if self.named(&pair).is_some() {
            Ok(pair)
        } else if own.contains(&pair) {
            Err(NameError::Dropped(pair))
        } else {
            let similar = self.similar(name, Scope { own, by_label: false });
            Err(NameError::NotFound { name: clip(&pair.to_string(), MAX_QUOTED_CHARS), similar })
        }
    }

    /// Resolves a speech target: as [`Registry::resolve`], then by platform id, `<@id>` or `@name` of a DM's
    /// recipient, label, and label less a trailing parenthesis. The first step with any match decides.
    pub fn resolve_speech(&self, target: &str, own: &[ChannelRef]) -> Result<ChannelRef, NameError> {
        let id = self.resolve_reading(target, own)?;
        match self.get(&id) {
            Some(channel) if channel.is_inbound_only() => Err(NameError::InboundOnly(id)),
            _ => Ok(id),
        }
    }

    /// As [`Registry::resolve_speech`], but inbound-only channels resolve too.
    pub fn resolve_reading(&self, target: &str, own: &[ChannelRef]) -> Result<ChannelRef, NameError> {
        self.select(target, Scope { own, by_label: true })
    }

    /// The shortest token, free of whitespace, that resolves back to this channel for tools and speech alike.
    /// Only if other channels have taken both its id and its qualified name is it a `#label`, which tools do not take.
    pub fn name_of(&self, id: &ChannelRef) -> Option<String> {
        self.token(id, Scope { own: &[], by_label: true })
    }

    fn select(&self, name: &str, scope: Scope<'_>) -> Result<ChannelRef, NameError> {
        let quoted = || clip(name, MAX_QUOTED_CHARS);
        let (first, total) = match self.find(name, scope) {
            Found::One(id) if self.named(id).is_none() => return Err(NameError::Dropped(id.clone())),
            Found::One(id) => return Ok(id.clone()),
            Found::Many(first, total) => (first, total),
            Found::Nothing => return Err(NameError::NotFound { name: quoted(), similar: self.similar(name, scope) }),
        };
        let candidates = first.into_iter().filter_map(|id| self.candidate(id, scope)).collect();
        Err(NameError::Ambiguous { name: quoted(), candidates, total })
    }

    fn find<'a>(&'a self, name: &str, scope: Scope<'a>) -> Found<'a> {
        let mut own: Vec<_> = scope.own.iter().filter(|id| *id.channel == *name).collect();
        own.sort();
        own.dedup();
        match own[..] {
            [] => {}
            [only] => return Found::One(only),
            _ => return Found::Many(own.iter().copied().take(MAX_CANDIDATES).collect(), own.len()),
        }
        let by_label = || scope.by_label.then(|| self.find_by_label(name)).flatten();
        self.find_by(Kind::Id, name).or_else(by_label).unwrap_or(Found::Nothing)
    }

    fn find_by_label(&self, name: &str) -> Option<Found<'_>> {
        if let Some(found) = self.find_by(Kind::PlatformId, name) {
            return Some(found);
        }
        // A mention means a person. Falling through to labels could post private words in a room named like one.
        if let Some(id) = mentioned_user(name) {
            return self.find_by(Kind::RecipientId, id);
        }
        if let Some(person) = name.strip_prefix('@') {
            return self.find_by(Kind::RecipientName, &person.to_lowercase());
        }
        let label = fold(name);
        match self.find_by(Kind::Label, &label) {
            Some(Found::One(id)) if self.gives_way_to_short_label(id, &label) => self.find_by(Kind::ShortLabel, &label),
            None => self.find_by(Kind::ShortLabel, &label),
            found => found,
        }
    }

    /// A thread once called `general` must not take that name from its server's `general (Town)` for ever.
    fn gives_way_to_short_label(&self, id: &ChannelRef, label: &str) -> bool {
        let is_old_push = self.get(id).is_some_and(|channel| channel.is_restored)
            && self.record(id).is_some_and(|known| known.status == Status::Pushed);
        let shortened = self.indexes.registered.get(Kind::ShortLabel, label);
        is_old_push && shortened.is_some_and(|all| all.of_server(&id.server).next().is_some())
    }

    /// A remembered channel holds its name against other servers, but gives way to a registered channel of its own
    /// server: it may have been deleted and made anew while the host was away.
    fn find_by(&self, kind: Kind, name: &str) -> Option<Found<'_>> {
        let registered = self.indexes.registered.get(kind, name);
        let is_replaced = |id: &ChannelRef| registered.is_some_and(|all| all.of_server(&id.server).next().is_some());
        let remembered = self.indexes.remembered.get(kind, name).into_iter().flat_map(Matches::iter);
        let remembered: Vec<_> = remembered.filter(|id| !is_replaced(id)).collect();
        let total = registered.map_or(0, Matches::len) + remembered.len();
        let mut all = registered.into_iter().flat_map(Matches::iter).chain(remembered);
        if total > 1 {
            return Some(Found::Many(all.take(MAX_CANDIDATES).collect(), total));
        }
        all.next().map(Found::One)
    }

    /// The channel's description, if it is registered or its names are held for it.
    fn named(&self, id: &ChannelRef) -> Option<&Description> {
        self.servers.get(&id.server).filter(|server| server.holds_names(&id.channel))?.description(&id.channel)
    }

    fn token(&self, id: &ChannelRef, scope: Scope<'_>) -> Option<String> {
        let label = format!("#{}", fold(&self.named(id)?.label));
        [id.channel.to_string(), qualified_token(id), label].into_iter().find(|token| {
            !token.contains(char::is_whitespace) && matches!(self.find(token, scope), Found::One(found) if found == id)
        })
    }

    fn candidate(&self, id: &ChannelRef, scope: Scope<'_>) -> Option<Candidate> {
        let description = self.named(id)?;
        let inbound_only = match self.get(id) {
            Some(channel) => channel.is_inbound_only(),
            None => self.record(id)?.is_inbound_only,
        };
        Some(Candidate {
            channel: id.clone(),
            name: self.token(id, scope),
            label: clip(&description.label, MAX_QUOTED_CHARS),
            inbound_only,
        })
    }

    fn similar(&self, name: &str, scope: Scope<'_>) -> Vec<Candidate> {
        let mut similar = self.indexes.registered.similar(name, MAX_SIMILAR);
        similar.extend(self.indexes.remembered.similar(name, MAX_SIMILAR - similar.len()));
        similar.iter().filter_map(|id| self.candidate(id, scope)).collect()
    }
}

impl NameError {
    /// The same text with each candidate as a `channelId` and `serverId`, for a caller whose tool takes both.
    pub fn with_pairs(&self) -> String {
        self.text(Candidate::by_pair)
    }

    /// The channels that the text lists.
    pub fn candidates(&self) -> &[Candidate] {
        match self {
            Self::NotFound { similar: candidates, .. } | Self::Ambiguous { candidates, .. } => candidates,
            Self::Dropped(_) | Self::InboundOnly(_) => &[],
        }
    }

    fn text(&self, selector: fn(&Candidate) -> String) -> String {
        let (mut text, lead, total) = match self {
            Self::Dropped(id) => return Refusal::Removed(id.clone()).to_string(),
            Self::InboundOnly(id) => return Refusal::InboundOnly(id.clone()).to_string(),
            Self::NotFound { name, .. } => (format!("no channel matches {name:?}"), ". Similar: ", 0),
            Self::Ambiguous { name, total, .. } => {
                (format!("{name:?} is ambiguous: it matches {total} channels"), ". Name one of: ", *total)
            }
        };
        for (position, candidate) in self.candidates().iter().enumerate() {
            let before = if position == 0 { lead } else { "; " };
            let mark = if candidate.inbound_only { ", inbound-only: takes no speech" } else { "" };
            let _ = write!(text, "{before}{} ({:?}{mark})", selector(candidate), candidate.label);
        }
        if total > MAX_CANDIDATES {
            let _ = write!(text, "; and {} more", total - self.candidates().len());
        }
        text
    }
}

impl Candidate {
    fn by_name(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.by_pair())
    }

    fn by_pair(&self) -> String {
        format!("channelId {:?} with serverId {:?}", self.channel.channel, self.channel.server)
    }
}

const MAX_CANDIDATES: usize = 10;
const MAX_SIMILAR: usize = 5;
const MAX_QUOTED_CHARS: usize = 120;

#[derive(Clone, Copy)]
struct Scope<'a> {
    own: &'a [ChannelRef],
    by_label: bool,
}

enum Found<'a> {
    Nothing,
    One(&'a ChannelRef),
    /// The first few, and how many there are.
    Many(Vec<&'a ChannelRef>, usize),
}
