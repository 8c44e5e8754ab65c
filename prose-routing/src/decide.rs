//! Gives each piece its destination and its fate.

use crate::grammar::UNSENT;
use crate::turn::{Prefix, Sticky, Written};
use crate::{Delivery, DraftState, Fate, Form, Mode, Piece, Reason, Routing, Speaker, Target, TurnKind};

/// Where a mode sends some text, before holds.
enum Aim<D> {
    To(D),
    /// It has no channel.
    Nowhere,
    /// It has no channel, and is to be kept.
    Drafts,
    Bounce(String),
    Private,
    Suppressed,
}

impl<D: Clone + Eq> Routing<'_, D> {
    /// Decides as much as it can. Where prefixes apply, one post's outcome steers the text after it.
    pub(crate) fn decide_written(&mut self) {
        while !self.turn.round.waits_for_sends
            && (self.turn.to_post.is_empty() || !self.turn.mode().has_prefixes())
            && let Some(written) = self.turn.written.get(self.turn.decided).cloned()
        {
            self.turn.decided += 1;
            self.decide(written);
        }
    }

    /// What the outcome of a post means for the piece and for the text after it.
    pub(crate) fn weigh_outcome(&mut self, piece: &mut Piece<D>, delivery: &Delivery) {
        if !self.turn.can_bounce(piece.form) {
            return;
        }
        match delivery {
            Delivery::Delivered | Delivery::SentUnconfirmed => return self.router.bounces = 0,
            Delivery::AwaitsConsent => return,
            Delivery::Failed(_) => self.bounce(piece),
            Delivery::Unknown(_) => {}
        }
        if self.turn.mode() == Mode::Hybrid {
            self.turn.sticky = Sticky::Dropped;
        } else if piece.destination.as_ref().is_some_and(|to| self.channels.declared_inbound_by(to).is_some()) {
            self.turn.sticky = Sticky::Unset;
        }
    }

    fn decide(&mut self, written: Written<D>) {
        let aim = self.aim(&written);
        let Written { text, prefix, is_final, may_offer, is_abandoned, .. } = written;
        self.turn.round.ends_quietly = matches!(aim, Aim::Private);
        if prefix == Prefix::Skip
            && text.contains(UNSENT)
            && let Some((id, _)) = self.router.open_bounce()
        {
            self.router.drafts.dismiss(&id.clone(), self.now);
        }
        if text.is_empty() && (is_abandoned || !matches!(aim, Aim::Bounce(_))) {
            return;
        }

        let form = if prefix == Prefix::None { Form::Plain } else { Form::Envelope };
        let mut piece = Piece { is_final, ..self.turn.piece(text, form) };
        if let Aim::To(channel) = &aim {
            piece.destination = Some(channel.clone());
        }
        piece.fate = match aim {
            Aim::Private => Fate::Private,
            Aim::Suppressed => Fate::Suppressed,
            _ if is_abandoned => Fate::Abandoned,
            Aim::Bounce(why) => Fate::Bounced(why),
            _ if self.turn.is_held(piece.destination.as_ref()) => self.held_by_send(&piece),
            Aim::To(_) => self.claim_unsent(&mut piece).map_or_else(Fate::Bounced, |()| Fate::Queued),
            Aim::Drafts => Fate::Held(Reason::NoDestination),
            Aim::Nowhere if self.turn.settings.speaker == Speaker::Ephemeral => Fate::Returned,
            Aim::Nowhere => Fate::NoChannel,
        };
        match piece.fate {
            Fate::Private => piece.text = String::new(),
            Fate::Held(reason) => self.keep(&mut piece, reason),
            Fate::Bounced(_) => self.bounce(&mut piece),
            _ => {}
        }

        let turn = &mut *self.turn;
        let is_public = matches!(piece.fate, Fate::Queued | Fate::Held(_) | Fate::NoChannel);
        if may_offer && is_public && form == Form::Plain && turn.mode().has_default() {
            turn.to_offer.push_back(piece.id.index);
        }
        // The receipt is enough for these. A notice of narration about drafts would invite more of it.
        let is_expected = turn.round.calls_drafts || turn.mode() == Mode::Locked;
        if !(is_expected && piece.fate == Fate::Held(Reason::NoDestination)) {
            turn.to_report.push_back(piece.id.index);
        }
        turn.record(piece);
    }

    /// The five modes. A prefix also sets where later text goes.
    fn aim(&mut self, written: &Written<D>) -> Aim<D> {
        let turn = &mut *self.turn;
        let keeps = turn.kind == TurnKind::Heartbeat || turn.round.calls_drafts;
        let is_run = turn.settings.speaker == Speaker::Ephemeral;
        let nowhere = if keeps && !is_run { Aim::Drafts } else { Aim::Nowhere };
        let default = written.default.clone().map(Aim::To);

        let (aim, sticky) = match (turn.mode(), &written.prefix, &turn.sticky) {
            _ if written.is_private => (Aim::Private, None),
            (Mode::Disabled, ..) => (Aim::Suppressed, None),
            (Mode::Locked, ..) => (default.unwrap_or(Aim::Drafts), None),
            (Mode::Locus, ..) | (Mode::Hybrid, Prefix::None, Sticky::Unset) => (default.unwrap_or(nowhere), None),

            (Mode::Explicit | Mode::Hybrid, Prefix::Named(Target::Found(to)), _) => {
                (Aim::To(to.clone()), Some(Sticky::To(to.clone())))
            }
            (Mode::Explicit | Mode::Hybrid, Prefix::None, Sticky::To(to)) => (Aim::To(to.clone()), None),

            (Mode::Explicit, Prefix::Skip, _) => (Aim::Private, None),
            (Mode::Explicit, Prefix::Named(Target::NoMatch(why)), _) => (Aim::Bounce(why.clone()), None),
            (Mode::Explicit, Prefix::Named(Target::InboundOnly(why)), _) => {
                (Aim::Bounce(why.clone()), Some(Sticky::Unset))
            }
            (Mode::Explicit, Prefix::None, _) if keeps || is_run => (nowhere, None),
            (Mode::Explicit, Prefix::None, _) => (Aim::Bounce("it had no >>target prefix".to_owned()), None),

            (Mode::Hybrid, Prefix::Skip, _) => (Aim::Private, Some(Sticky::Private)),
            (Mode::Hybrid, Prefix::Named(Target::NoMatch(why) | Target::InboundOnly(why)), sticky) => {
                (Aim::Bounce(why.clone()), (*sticky != Sticky::Private).then_some(Sticky::Dropped))
            }
            (Mode::Hybrid, Prefix::None, Sticky::Dropped) => (Aim::Drafts, None),
            (Mode::Hybrid, Prefix::None, Sticky::Private) => (Aim::Private, None),
        };
        if let Some(sticky) = sticky {
            turn.sticky = sticky;
        }
        aim
    }

    /// Narration beside a `drafts` call makes no new draft, or tidying up would never end.
    fn held_by_send(&self, piece: &Piece<D>) -> Fate {
        let round = &self.turn.round;
        let is_narration = round.calls_drafts && !round.sends.iter().any(|send| send.holds(piece.destination.as_ref()));
        if is_narration { Fate::Private } else { Fate::Held(Reason::ExplicitSend) }
    }

    /// Ties a piece with `{{unsent}}` to the latest bounce, or says why it cannot be sent.
    fn claim_unsent(&self, piece: &mut Piece<D>) -> Result<(), String> {
        if self.has_token(piece) {
            let latest = self.router.open_bounce();
            let (id, draft) = latest.ok_or_else(|| format!("there is no open bounce for {UNSENT} to stand for"))?;
            if draft.is_in_flight || draft.state != DraftState::Held {
                return Err(format!("{UNSENT} is draft {id}, which is {}", draft.status()));
            }
            piece.resends = Some(id.clone());
        }
        Ok(())
    }

    fn bounce(&mut self, piece: &mut Piece<D>) {
        // A retry that goes wrong must leave the token standing for the same words.
        let is_retry = self.has_token(piece) && self.router.open_bounce().is_some();
        self.keep(piece, if is_retry { Reason::NoDestination } else { Reason::Bounced });
        self.turn.round.ends_quietly = true;
        if piece.form == Form::Envelope || self.turn.kind != TurnKind::Heartbeat {
            self.turn.bounces.push(piece.id.index);
        }
    }

    fn keep(&mut self, piece: &mut Piece<D>, reason: Reason) {
        let is_bare = piece.text.is_empty() || (self.has_token(piece) && piece.text.trim() == UNSENT);
        if !is_bare {
            let id = self.router.drafts.keep(piece.text.clone(), reason, piece.destination.clone(), self.now);
            if reason == Reason::Bounced {
                self.router.latest_bounce = Some(id.clone());
            }
            piece.draft = Some(id);
        }
    }

    fn has_token(&self, piece: &Piece<D>) -> bool {
        self.turn.can_bounce(piece.form) && piece.text.contains(UNSENT)
    }
}
