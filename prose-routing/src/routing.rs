//! The calls that carry a turn through its rounds.

use crate::grammar::{self, SKIP, UNSENT};
use crate::turn::{Prefix, Round, Written, add_new};
use crate::{
    Call, Channels, Delivery, Fate, Form, Mode, Notice, Piece, PieceId, Router, Sent, Target, Tool, Turn, TurnKind,
    escape, notice, report,
};

/// A [`Router`] at work on a [`Turn`]. It holds no state of its own, so make one for each call if that suits.
///
/// To *run the steps* is to carry out and answer each [`next_step`](Self::next_step) until there is none. Each round:
///
/// 1. Ask [`admit`](Self::admit) about each message that has come, then show the agent what
///    [`announce`](Self::announce) returns, and ask the model.
/// 2. Give the response to [`begin_round`](Self::begin_round) and run the steps.
/// 3. Run the tools. For a [`Tool`], use [`call_tool`](Self::call_tool), run the steps, and take the
///    [`tool_result`](Self::tool_result). Report others through [`sent`](Self::sent) and [`opened`](Self::opened).
/// 4. Call [`end_round`](Self::end_round) and run the steps.
///
/// End with [`finish`](Self::finish). To survive a crash, store the router, its drafts' changes and the turn (or its
/// [`checkpoint`](Turn::checkpoint)) together, after `next_step` returns a post and before that post leaves. Call [`recover`](Self::recover) on what you load.
pub struct Routing<'a, D> {
    pub(crate) router: &'a mut Router<D>,
    pub(crate) turn: &'a mut Turn<D>,
    pub(crate) channels: &'a dyn Channels<D>,
    pub(crate) now: u64,
}

/// What the host must do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step<D> {
    /// Offer the piece to the modules, then call [`Routing::shown`].
    Offer(Piece<D>),
    /// Commit, post the piece's text there, then call [`Routing::posted`].
    Post(Piece<D>, D),
}

impl<D: Clone + Eq> Routing<'_, D> {
    /// Takes one response: its [pieces](crate::split_pieces) and its calls. `is_final` says that no round follows it.
    ///
    /// Beside a send, the pieces wait for [`end_round`](Self::end_round), since the send may already say them.
    /// Returns whether the round keeps all its text private.
    pub fn begin_round<'c>(
        &mut self,
        pieces: impl IntoIterator<Item = impl AsRef<str>>,
        calls: impl IntoIterator<Item = Call<'c>>,
        is_final: bool,
    ) -> bool {
        let calls: Vec<_> = calls.into_iter().collect();
        let calls_tool = |tool: Tool| calls.iter().any(|call| call.name == tool.name());
        let (mode, skips, calls_drafts) = (self.turn.mode(), calls_tool(Tool::SkipReply), calls_tool(Tool::Drafts));
        let is_silent = self.turn.kind == TurnKind::SilentTick;
        let is_private = is_silent || skips || (self.turn.settings.think_is_private && calls_tool(Tool::Think));
        let may_continue = !(is_silent || (skips && mode == Mode::Explicit));
        let waits_for_sends = mode.has_default() && (calls_drafts || calls.iter().any(|call| call.is_send));
        self.turn.round = Round { waits_for_sends, calls_drafts, sends: Vec::new(), ends_quietly: false };

        for piece in pieces {
            for part in grammar::parts(mode, piece.as_ref().trim()) {
                self.turn.asks_to_continue |= part.asks_to_continue && may_continue;
                let prefix = match part.target {
                    None => Prefix::None,
                    Some(SKIP) => Prefix::Skip,
                    Some(target) => Prefix::Named(self.resolve(target)),
                };
                let (text, default) = (part.body.to_owned(), self.turn.default_destination().cloned());
                let written =
                    Written { text, prefix, default, is_private, is_final, may_offer: true, is_abandoned: false };
                self.turn.written.push(written);
            }
        }
        is_private
    }

    /// A send tool may have posted. Leave out one that certainly posted nothing.
    pub fn sent(&mut self, send: Sent<D>) {
        add_new(&mut self.turn.round.sends, send.clone());
        self.turn.hold(send);
    }

    /// The round's tools have answered.
    pub fn end_round(&mut self) {
        self.turn.round.waits_for_sends = false;
    }

    /// Where the next step posts, if it is a post. A host may wait for that channel before it takes the step.
    pub fn next_post(&mut self) -> Option<D> {
        self.decide_written();
        self.turn.next_destination().filter(|_| self.turn.to_offer.is_empty()).cloned()
    }

    /// The next thing to do. There is none while a step is unanswered, which keeps posts in their written order.
    pub fn next_step(&mut self) -> Option<Step<D>> {
        if self.turn.is_offering {
            return None;
        }
        self.decide_written();
        // Offers come first, so that a slow server delays no module.
        if let Some(piece) = self.turn.to_offer.front().and_then(|&at| self.turn.ledger.get(at)) {
            self.turn.is_offering = true;
            return Some(Step::Offer(piece.clone()));
        }
        let piece = self.turn.ledger.get_mut(*self.turn.to_post.front()?).filter(|piece| piece.fate == Fate::Queued)?;
        let to = piece.destination.clone()?;
        piece.fate = Fate::Posting;
        let mut piece = piece.clone();
        if let Some(id) = &piece.resends {
            self.router.drafts.begin_attempt(id, to.clone(), self.now);
            if let Some(draft) = self.router.drafts.get(id).filter(|_| piece.form != Form::Resend) {
                // Once only, or a short reply could make a post of any size.
                piece.text = piece.text.replacen(UNSENT, &draft.text, 1);
            }
        }
        Some(Step::Post(piece, to))
    }

    /// Answers a [`Step::Offer`] with the places that modules named, in module order. Any other piece is ignored.
    pub fn shown(&mut self, id: PieceId, places: impl IntoIterator<Item = impl AsRef<str>>) {
        let turn = &mut *self.turn;
        let is_asked = turn.is_offering && turn.to_offer.front() == Some(&id.index);
        if let Some(piece) = turn.ledger.get_mut(id.index).filter(|piece| is_asked && piece.id == id) {
            piece.places = places.into_iter().filter_map(|place| escape::place(place.as_ref())).collect();
            turn.is_offering = false;
            turn.to_offer.pop_front();
        }
    }

    /// Answers a [`Step::Post`]. Any other piece is ignored.
    pub fn posted(&mut self, id: PieceId, delivery: Delivery) {
        let piece = self.turn.ledger.get(id.index).filter(|piece| piece.id == id && piece.fate == Fate::Posting);
        let piece = piece.filter(|piece| piece.form != Form::Tool);
        let Some(mut piece) = piece.cloned() else { return };
        self.turn.to_post.pop_front();
        if let Some(draft) = &piece.resends {
            self.router.drafts.end_attempt(draft, &delivery);
        }
        match piece.form {
            Form::Resend => self.resent(&piece, &delivery),
            Form::Plain | Form::Envelope => self.weigh_outcome(&mut piece, &delivery),
            Form::Tool => {}
        }
        if let Some(entry) = self.turn.ledger.get_mut(id.index) {
            *entry = Piece { fate: Fate::Attempted(delivery), ..piece };
        }
    }

    /// Notes how the host's own attempt to send a draft ended, as after [`Delivery::AwaitsConsent`].
    pub fn end_draft_attempt(&mut self, draft: &str, delivery: &Delivery) {
        self.router.drafts.end_attempt(draft, delivery);
    }

    /// The notices that have fallen due. [`announce`](Self::announce) and [`finish`](Self::finish) include them.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        let turn = &mut *self.turn;
        let mut notices = std::mem::take(&mut turn.notices);
        while let Some(piece) = turn.to_report.front().and_then(|&at| turn.ledger.get(at)) {
            if !piece.fate.is_settled() || turn.to_offer.front().is_some_and(|&next| next <= piece.id.index) {
                break;
            }
            notices.extend(report::about_piece(piece, turn, self.router, self.channels));
            turn.to_report.pop_front();
        }
        notices
    }

    /// Makes a turn that was loaded after a crash safe to go on with. Run the steps next.
    ///
    /// A post under way becomes unknown and is not tried again, and a resend goes no further. Other pieces are still
    /// posted, unless they waited for sends, which may have said them. None is offered, since any may have been shown.
    pub fn recover(&mut self) {
        self.cut_short(notice::HOST_RESTARTED);
    }

    pub(crate) fn cut_short(&mut self, why: &str) {
        (self.turn.resend, self.turn.tool_result) = (None, None);
        if let Some(piece) = self.turn.to_post.front().and_then(|&at| self.turn.ledger.get_mut(at)) {
            let id = piece.id;
            if (piece.form, &piece.fate) == (Form::Resend, &Fate::Queued) {
                piece.fate = Fate::Abandoned;
                self.turn.to_post.pop_front();
            }
            self.posted(id, Delivery::Unknown(why.to_owned()));
        }
        if let Some(id) = self.turn.open_send().map(|send| send.id) {
            self.turn.end_send(id, Delivery::Unknown(why.to_owned()));
        }
        let was_waiting = std::mem::take(&mut self.turn.round.waits_for_sends);
        for written in self.turn.written.tail_mut(self.turn.decided) {
            written.may_offer = false;
            written.is_abandoned |= was_waiting;
        }
        self.turn.to_offer.clear();
        self.turn.is_offering = false;
    }

    /// What a name means to this speaker.
    pub(crate) fn resolve(&self, target: &str) -> Target<D> {
        if target.is_empty() {
            return Target::NoMatch("no target was named".to_owned());
        }
        self.channels.resolve(target)
    }
}
