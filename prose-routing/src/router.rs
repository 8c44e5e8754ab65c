//! What routing remembers of one agent from turn to turn.

use serde::{Deserialize, Serialize};

use crate::{
    Cause, Channels, Drafts, Locus, LocusRule, Mode, Opening, Routing, Settings, Speaker, Target, Turn, TurnKind,
    report,
};

/// One agent's routing state. It is small: store it with every commit, beside the changes to its drafts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, bound(deserialize = "D: Deserialize<'de>"))]
pub struct Router<D> {
    /// The agent's drafts, which are not serialized with the rest.
    #[serde(skip)]
    pub drafts: Drafts<D>,
    /// The channel that the agent was last told its speech goes to, and who then declared it inbound-only.
    pub(crate) told: Option<(D, Option<String>)>,
    /// Whether the context may still name a channel, though `told` has been forgotten.
    pub(crate) must_retell: bool,
    pub(crate) told_mode: Mode,
    pub(crate) told_live: Vec<D>,
    pub(crate) lock: Option<Lock<D>>,
    pub(crate) bounces: u32,
    pub(crate) continues: u32,
    /// Follow-on turns of any kind. Unlike the other two counts, nothing that the model does resets it.
    pub(crate) follow_ons: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Lock<D> {
    Drafts,
    To(D),
}

impl<D> Default for Router<D> {
    fn default() -> Self {
        Self {
            drafts: Drafts::default(),
            told: None,
            must_retell: false,
            told_mode: Mode::Locus,
            told_live: Vec::new(),
            lock: None,
            bounces: 0,
            continues: 0,
            follow_ons: 0,
        }
    }
}

impl<D: Clone + Eq> Router<D> {
    /// Opens a turn. `id` becomes part of each piece's id, so give each turn its own.
    pub fn open(
        &mut self,
        id: u64,
        settings: &Settings<D>,
        opening: Opening<D>,
        channels: &dyn Channels<D>,
    ) -> Turn<D> {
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
            (_, Speaker::Fork(home)) => Locus::Channel(home.clone()),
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
        if std::mem::replace(&mut self.told_mode, mode) != mode {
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
        self.must_retell |= self.told.is_some();
        (self.told, self.told_mode, self.told_live) = (None, Mode::Locus, Vec::new());
    }
}
