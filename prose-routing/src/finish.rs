//! The end of a turn, and whether another follows.

use crate::{
    Cause, DraftState, Fate, Form, Notice, Opening, Piece, Reason, Routing, Speaker, TurnKind, notice, report,
};

/// The most turns that follow one outside cause, whatever the model writes.
pub const MAX_FOLLOW_ONS: u32 = 25;
const MAX_BOUNCE_WAKES: u32 = 2;

/// How a turn ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By its reply, or by `skip_reply`.
    Completed,
    /// By one of the host's tools, such as `sleep`.
    ByTool,
    /// By a refusal, the token limit or the limit on rounds. It gets a receipt, and is not auto-continued.
    CutOff,
    /// By this error.
    Failed(String),
    /// A caller stopped it.
    Interrupted,
}

/// What a turn leaves behind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finished<D> {
    /// Every piece and send, each with a settled fate.
    pub ledger: Vec<Piece<D>>,
    /// The notices not yet taken, then the receipt or the note that the turn ended early.
    pub notices: Vec<Notice>,
    /// That receipt or note, if the turn has one.
    pub receipt: Option<Notice>,
    /// The turn that follows, if one does. Its cause says why; give it to [`Router::open`](crate::Router::open).
    pub follow_on: Option<Opening<D>>,
    /// The self-wake that `skip_reply` asked for. Any other wake cancels it.
    pub wake_in_seconds: Option<u64>,
    /// All that the turn said and did not keep private, a piece to a line, without prefixes.
    pub text: String,
    /// The line to leave in the turn's place if a rewind hides it. It quotes none of the words.
    pub if_rewound: Notice,
}

impl<D: Clone + Eq> Routing<'_, D> {
    /// Ends the turn. Steps not yet carried out are given up, and the agent is told so.
    pub fn finish(&mut self, ending: Ending) -> Finished<D> {
        self.cut_short(notice::TURN_ENDED);
        self.abandon_unposted();

        let mut notices = self.take_notices();
        let receipt = report::closing(&ending, self.turn, &mut self.router.drafts, self.channels);
        notices.extend(receipt.clone());
        let mut cause = self.next_cause(&ending);
        if cause.is_some() && self.router.follow_ons >= MAX_FOLLOW_ONS {
            cause = None;
            notices.push(report::follow_ons_spent());
        }
        self.router.follow_ons += u32::from(cause.is_some());
        self.router.drafts.prune(self.now);

        let (if_rewound, kind, locus) = (self.if_rewound(), self.turn.kind, self.turn.locus.clone());
        let ledger = std::mem::take(&mut self.turn.ledger).into_vec();
        let spoken =
            ledger.iter().filter(|piece| matches!(piece.form, Form::Plain | Form::Envelope) && !piece.text.is_empty());
        Finished {
            notices,
            receipt,
            follow_on: cause.map(|cause| Opening { cause, kind, locus, latest_inbound: None }),
            wake_in_seconds: self.turn.wake_in_seconds,
            text: spoken.map(|piece| piece.text.as_str()).collect::<Vec<_>>().join("\n"),
            if_rewound,
            ledger,
        }
    }

    /// Gives up every piece that has yet to be posted. No post may be under way.
    pub fn abandon_unposted(&mut self) {
        for at in std::mem::take(&mut self.turn.to_post) {
            self.turn.ledger.get_mut(at).into_iter().for_each(|piece| piece.fate = Fate::Abandoned);
        }
        self.turn.written.tail_mut(self.turn.decided).for_each(|written| written.is_abandoned = true);
        self.decide_written();
    }

    /// The line to leave if a rewind hides one of the turn's responses now.
    pub fn if_rewound(&self) -> Notice {
        report::rewound(self.turn, self.channels)
    }

    fn next_cause(&mut self, ending: &Ending) -> Option<Cause> {
        let (turn, router) = (&*self.turn, &mut *self.router);
        if matches!(ending, Ending::Failed(_) | Ending::Interrupted) {
            return None;
        }
        if turn.is_skipped || *ending == Ending::ByTool {
            router.continues = 0;
        }
        // A bounce that the agent has dealt with in a later round needs no wake.
        let is_pending = |id: &String| router.drafts.get(id).is_some_and(|draft| draft.state == DraftState::Held);
        let mut bounces = turn.bounces.iter().filter_map(|&at| turn.ledger.get(at));
        if bounces.any(|piece| piece.draft.as_ref().or(piece.resends.as_ref()).is_none_or(is_pending))
            && router.bounces < MAX_BOUNCE_WAKES
        {
            router.bounces += 1;
            return Some(Cause::Bounce);
        }
        if turn.asks_to_continue {
            return Some(Cause::Asked);
        }

        let settings = &turn.settings;
        let continues = *ending == Ending::Completed
            && !turn.is_skipped
            && !turn.round.ends_quietly
            && turn.kind != TurnKind::SilentTick
            && settings.speaker == Speaker::Resident
            && (settings.can_skip || turn.mode().has_prefixes())
            && router.continues < settings.auto_continue;
        continues.then(|| {
            router.continues += 1;
            let was_held = |piece: &Piece<D>| piece.is_final && piece.fate == Fate::Held(Reason::ExplicitSend);
            Cause::AutoContinue {
                words_were_held: turn.ledger.iter().any(was_held),
                is_last: router.continues == settings.auto_continue || router.follow_ons >= MAX_FOLLOW_ONS - 1,
            }
        })
    }
}
