//! What moves a turn's locus, which messages may join the turn, and telling the agent where it speaks.

use crate::notice::inbound;
use crate::turn::{Sticky, add_new};
use crate::{Locus, LocusRule, Mode, Notice, Routing, Speaker, TurnKind, one_line};

/// A message that has come during a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incoming<'a, D> {
    /// Who wrote.
    pub author: &'a str,
    /// Where a reply would go. The operator has no channel.
    pub channel: Option<&'a D>,
    /// Whether it belongs to the conversation that opened the turn.
    pub is_same_conversation: bool,
    /// Whether it addresses the agent.
    pub is_addressed: bool,
    /// Whether it is a direct message, or from the operator.
    pub is_private: bool,
    /// Whether it would wake an idle agent.
    pub wakes: bool,
}

/// What to do with a message that has come during a turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    /// Put it in the context now.
    Join,
    /// Keep it out of the context until a turn of its own. Asking about it again is harmless.
    Wait,
}

impl<D: Clone + Eq> Routing<'_, D> {
    /// What to show the agent before a model request: the notices due, and any change in where it speaks.
    pub fn announce(&mut self) -> Vec<Notice> {
        let mut notices = self.take_notices();
        if self.learn() {
            notices.push(Notice::new("routing", self.where_speech_goes()));
        }
        notices
    }

    /// Call it when the agent's context loses its notices during a turn. The next announcement tells it all again.
    pub fn forget_told(&mut self) {
        self.router.forget_told();
        let mode = self.turn.mode();
        if std::mem::replace(&mut self.router.told.mode, mode) != mode {
            self.turn.notices.extend(crate::report::primer(mode));
        }
    }

    /// The warning, once for each channel, that speech to the [live destination](crate::Turn::live_destination) is
    /// heard as it is written. Ask before a request whose plain speech will be streamed.
    pub fn announce_live(&mut self) -> Option<Notice> {
        let channel = self.turn.live_destination()?;
        add_new(&mut self.router.told.live, channel.clone()).then(|| {
            let name = self.channels.name(channel);
            let warning = "are spoken as you write them, and cannot be made private afterwards";
            Notice::new("early-speech", format!("Your words in {name} {warning}."))
        })
    }

    /// The agent's `channel_open` succeeded. Returns the `routing` field of its result, which is an announcement.
    pub fn opened(&mut self, channel: D) -> String {
        if self.can_move() {
            self.turn.locus = Locus::Channel(channel);
        }
        self.learn();
        one_line(&self.where_speech_goes()).into_owned()
    }

    /// Takes the locus away, as when a rewind ends a timer's claim to the unprompted channel.
    pub fn clear_locus(&mut self) {
        if self.can_move() {
            self.turn.locus = Locus::None;
        }
    }

    /// Weighs a message between rounds. It may lift a hold, move the locus, or bring a notice.
    pub fn admit(&mut self, message: Incoming<'_, D>) -> Admission {
        let Incoming { author, channel, is_same_conversation, is_addressed, is_private, wakes } = message;
        let turn = &*self.turn;
        let speaking_in = match &turn.sticky {
            Sticky::To(channel) => Some(channel),
            _ => turn.locus.channel(),
        };
        // Once speech has moved on, an answer to the turn's own conversation would land somewhere else.
        let is_home = is_same_conversation && speaking_in.is_none_or(|there| channel == Some(there));
        let may_merge = turn.settings.locus_rule == LocusRule::LatestInbound
            && !is_private
            && turn.kind != TurnKind::Private
            && turn.settings.speaker == Speaker::Resident;
        let joins = !wakes || (turn.kind != TurnKind::SilentTick && (is_home || may_merge));
        if joins && wakes {
            self.turn.holds.clear();
        }

        let calls_for_answer = |channel: &&D| !is_private && (is_addressed || self.turn.sent_to.contains(channel));
        if let Some(channel) = channel.filter(calls_for_answer) {
            if joins && may_merge && self.can_move() {
                self.turn.locus = Locus::Channel(channel.clone());
            }
            let is_answerable = match &self.turn.sticky {
                Sticky::To(there) => there == channel,
                _ => self.turn.default_destination().or(self.turn.locus.channel()) == Some(channel),
            };
            if !is_answerable && add_new(&mut self.turn.addressed_from, channel.clone()) {
                let (name, speech) = (self.channels.name(channel), self.where_speech_goes());
                let did = if is_addressed { "addressed you" } else { "followed up" };
                let body = format!("{author} {did} in {name}. Answering there now takes a send tool. {speech}");
                self.turn.notices.push(Notice::new("routing", body));
            }
        }
        if joins { Admission::Join } else { Admission::Wait }
    }

    /// A sentence on where plain speech now goes.
    pub fn where_speech_goes(&self) -> String {
        let channel = match (self.turn.mode(), &self.turn.sticky, self.turn.default_destination()) {
            (Mode::Disabled, ..) => return "Plain speech is not routed. To reach a channel, use a send tool.".into(),
            (_, Sticky::To(channel), _) => channel,
            (Mode::Explicit, ..) => return "Plain speech needs a >>target prefix.".into(),
            (_, Sticky::Private, _) => return "Plain speech is private until you name a target.".into(),
            (_, Sticky::Dropped, _) | (Mode::Locked, _, None) => return "Plain speech is held as drafts.".into(),
            (_, Sticky::Unset, Some(channel)) => channel,
            (_, Sticky::Unset, None) => return "Plain speech has no channel. To reach one, use a send tool.".into(),
        };
        match self.channels.declared_inbound_by(channel) {
            Some(server) => inbound(&self.channels.name(channel), &server),
            None => format!("Plain speech goes to {}.", self.channels.name(channel)),
        }
    }

    /// Notes the default destination as told, and says whether that is news.
    pub(crate) fn learn(&mut self) -> bool {
        let turn = &*self.turn;
        // A prefix is the agent's own doing, and a silent tick says nothing but its one line.
        if !turn.mode().has_default() || turn.sticky != Sticky::Unset || turn.kind == TurnKind::SilentTick {
            return false;
        }
        let now = turn.default_destination().map(|to| (to.clone(), self.channels.declared_inbound_by(to)));
        let opening_said_it = now.is_none() && turn.kind == TurnKind::Heartbeat;
        let has_changed = std::mem::replace(&mut self.router.told.destination, now) != self.router.told.destination;
        (std::mem::take(&mut self.router.told.must_retell) || has_changed) && !opening_said_it
    }

    fn can_move(&self) -> bool {
        self.turn.mode() != Mode::Locked
    }
}
