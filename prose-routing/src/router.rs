//! What routing remembers of one agent from turn to turn.

use serde::{Deserialize, Serialize};

use crate::{
    Cause, Channels, Draft, Drafts, Locus, LocusRule, Mode, Opening, Routing, Settings, Speaker, Target, Turn,
    TurnKind, report,
};

/// One agent's routing state. It is small: store it with every commit, beside the changes to its drafts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "D: Deserialize<'de>"))]
pub struct Router<D> {
    /// The agent's drafts, which are not serialized with the rest.
    #[serde(skip)]
    pub drafts: Drafts<D>,
    /// What the agent's context says of routing. A host whose turns overlap sets it from the context of each.
    pub told: Told<D>,
    /// The agent's own choice of destination in [`Mode::Locked`].
    pub lock: Option<Lock<D>>,
    /// The draft that `{{unsent}}` stands for.
    pub latest_bounce: Option<String>,
    pub(crate) bounces: u32,
    pub(crate) continues: u32,
    /// Follow-on turns of any kind. Unlike the other two counts, nothing that the model does resets it.
    pub(crate) follow_ons: u32,
}

/// What an agent's context says of how and where it speaks, so that only news is told again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "D: Deserialize<'de>"))]
pub struct Told<D> {
    /// Where its speech goes, and who then declared that channel inbound-only.
    pub(crate) destination: Option<(D, Option<String>)>,
    /// Whether the context may name some other channel than `destination`.
    pub(crate) must_retell: bool,
    pub(crate) mode: Mode,
    /// Where its words are spoken as it writes them.
    pub(crate) live: Vec<D>,
}

/// Where an agent has locked its speech to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Lock<D> {
    /// Nowhere: it is held as drafts.
    Drafts,
    /// This channel.
    To(D),
}

impl<D> Default for Told<D> {
    fn default() -> Self {
        Self { destination: None, must_retell: false, mode: Mode::Locus, live: Vec::new() }
    }
}

impl<D> Told<D> {
    /// Call it when the context may name another channel by now, so that the next turn says where it speaks.
    pub fn doubt_destination(&mut self) {
        self.must_retell = true;
    }
}

impl<D> Default for Router<D> {
    fn default() -> Self {
        Self {
            drafts: Drafts::default(),
            told: Told::default(),
            lock: None,
            latest_bounce: None,
            bounces: 0,
            continues: 0,
            follow_ons: 0,
        }
    }
}

impl<D: Clone + Eq> Router<D> {
    /// Opens a turn. `id` becomes part of each piece's id, so give each turn its own.
    pub fn open(&mut self, id: u64, settings: &Settings, opening: Opening<D>, channels: &dyn Channels<D>) -> Turn<D> {
        let Opening { cause, kind, locus, latest_inbound } = opening;
        if cause == Cause::Outside {
            (self.bounces, self.continues, self.follow_ons) = (0, 0, 0);
        }
        let find = |target: Option<&str>| match channels.resolve(target?) {
            Target::Found(channel) => Some(channel),
            Target::InboundOnly(_) | Target::NoMatch(_) => None,
        };
        let locus = match (kind, &settings.speaker) {
            (TurnKind::Heartbeat | TurnKind::SilentTick, _) => Locus::None,
            (TurnKind::Ordinary, Speaker::Resident) if locus.channel().is_none() => {
                let fallback = match settings.locus_rule {
                    LocusRule::Delivery => {
                        find(settings.unprompted_channel.as_deref().filter(|_| cause == Cause::Timer))
                    }
                    LocusRule::LatestInbound => latest_inbound,
                };
                fallback.map_or(locus, Locus::Channel)
            }
            _ => locus,
        };
        let mut turn = Turn::new(id, settings, kind, locus);
        turn.lock = match &self.lock {
            Some(Lock::To(channel)) => Some(channel.clone()),
            Some(Lock::Drafts) => None,
            None => find(settings.lock.as_deref().filter(|target| *target != "drafts")),
        };

        let mode = turn.mode();
        if std::mem::replace(&mut self.told.mode, mode) != mode {
            turn.notices.extend(report::primer(mode));
        }
        let unnamed = self.drafts.open().filter(|(_, draft)| !draft.is_named);
        let unnamed: Vec<_> = unnamed.map(|(id, _)| id.clone()).collect();
        turn.notices.extend(report::drafts_kept(&unnamed, &mut self.drafts));
        turn.notices.extend(report::opening(cause, &turn));
        turn
    }

    /// Joins the router to its turn for one or more calls. `now` is in Unix seconds.
    pub fn drive<'a>(&'a mut self, turn: &'a mut Turn<D>, channels: &'a dyn Channels<D>, now: u64) -> Routing<'a, D> {
        Routing { router: self, turn, channels, now }
    }

    /// Call it when the agent's context loses its notices, so that it is told again how and where it speaks.
    pub fn forget_told(&mut self) {
        let must_retell = self.told.must_retell || self.told.destination.is_some();
        self.told = Told { must_retell, ..Told::default() };
    }

    /// The draft that `{{unsent}}` stands for. An older bounce never takes the place of one that is closed.
    pub(crate) fn open_bounce(&self) -> Option<(&String, &Draft<D>)> {
        let id = self.latest_bounce.as_ref()?;
        Some((id, self.drafts.get(id).filter(|draft| draft.is_open())?))
    }
}
