//! One turn's routing state and ledger.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::drafts_tool::Resend;
use crate::rows::Rows;
use crate::{Fate, Form, Locus, Mode, Notice, Piece, PieceId, Sent, Settings, Target, ToolResult, TurnKind};

/// A turn's routing state and its ledger. It outlives retries within the turn; a new turn starts clean.
///
/// [`Router::open`](crate::Router::open) makes one, and [`Routing`](crate::Routing) changes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn<D> {
    id: u64,
    pub(crate) settings: Settings,
    pub(crate) kind: TurnKind,
    pub(crate) locus: Locus<D>,
    /// The channels of the ambient batch that opened the turn, which a move of the locus must not forget.
    pub(crate) ambient: Vec<D>,
    pub(crate) lock: Option<D>,
    pub(crate) sticky: Sticky<D>,
    pub(crate) holds: Vec<Sent<D>>,
    /// Where sends have gone, which a lifted hold must not forget.
    pub(crate) sent_to: Vec<D>,
    pub(crate) addressed_from: Vec<D>,
    pub(crate) round: Round<D>,
    pub(crate) written: Rows<Written<D>>,
    /// How much of `written` has been given a fate.
    #[serde(default)]
    pub(crate) decided: usize,
    pub(crate) ledger: Rows<Piece<D>>,
    /// Positions in the ledger. The first of each may be with the host.
    pub(crate) to_offer: VecDeque<usize>,
    pub(crate) to_post: VecDeque<usize>,
    pub(crate) is_offering: bool,
    /// Positions of the pieces that the agent may have to hear of before the receipt.
    pub(crate) to_report: VecDeque<usize>,
    pub(crate) notices: Vec<Notice>,
    pub(crate) resend: Option<Resend<D>>,
    pub(crate) tool_result: Option<ToolResult>,
    /// Positions of the bounces that may wake the agent.
    pub(crate) bounces: Vec<usize>,
    pub(crate) asks_to_continue: bool,
    pub(crate) is_skipped: bool,
    pub(crate) wake_in_seconds: Option<u64>,
}

/// Where earlier prefixes send text that has none.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Sticky<D> {
    Unset,
    To(D),
    /// The last envelope went wrong, so what follows was not meant for the locus.
    Dropped,
    Private,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Round<D> {
    pub waits_for_sends: bool,
    pub calls_drafts: bool,
    /// This round's sends, resends aside.
    pub sends: Vec<Sent<D>>,
    /// Whether its latest text was a skip or a bounce.
    pub ends_quietly: bool,
}

/// An envelope or a run of plain text, with what was so when it was written.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Written<D> {
    pub text: String,
    pub prefix: Prefix<D>,
    pub default: Option<D>,
    pub is_private: bool,
    pub is_final: bool,
    pub may_offer: bool,
    pub is_abandoned: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Prefix<D> {
    None,
    Skip,
    Named(Target<D>),
}

impl<D: Clone + Eq> Turn<D> {
    /// The id that the turn was opened with.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The mode in force.
    pub fn mode(&self) -> Mode {
        self.settings.mode_in_force()
    }

    /// What kind of turn it is.
    pub fn kind(&self) -> TurnKind {
        self.kind
    }

    /// The turn's default channel, as it now stands.
    pub fn locus(&self) -> &Locus<D> {
        &self.locus
    }

    /// Whether the agent has called `skip_reply`.
    pub fn is_skipped(&self) -> bool {
        self.is_skipped
    }

    /// Where the next post goes, if one is waiting.
    pub fn next_destination(&self) -> Option<&D> {
        let piece = self.ledger.get(*self.to_post.front()?).filter(|piece| piece.fate == Fate::Queued)?;
        piece.destination.as_ref()
    }

    /// Whether any words still wait to be routed or posted.
    pub fn has_unposted(&self) -> bool {
        self.decided < self.written.len() || self.ledger.iter().any(|piece| piece.fate == Fate::Queued)
    }

    /// Every piece that has been routed so far, and every send.
    pub fn ledger(&self) -> &[Piece<D>] {
        &self.ledger
    }

    /// Where text goes that no prefix steers: the lock or the locus. The message of a `sleep` goes there too.
    pub fn default_destination(&self) -> Option<&D> {
        match self.mode() {
            Mode::Locus | Mode::Hybrid | Mode::Explicit => self.locus.channel(),
            Mode::Locked => self.lock.as_ref(),
            Mode::Disabled => None,
        }
    }

    /// Where plain speech written now would be posted, if that is sure enough to stream it as it is written.
    pub fn live_destination(&self) -> Option<&D> {
        let is_live = matches!(self.mode(), Mode::Locus | Mode::Locked)
            && matches!(self.kind, TurnKind::Ordinary | TurnKind::Private);
        self.default_destination().filter(|to| is_live && !self.is_held(Some(to)))
    }

    /// The id of the next piece to be routed.
    pub fn next_piece_id(&self) -> PieceId {
        PieceId { turn: self.id, index: self.ledger.len() }
    }

    pub(crate) fn new(id: u64, settings: &Settings, kind: TurnKind, locus: Locus<D>) -> Self {
        let ambient = match &locus {
            Locus::Ambient(channels) => channels.clone(),
            Locus::Channel(_) | Locus::None => Vec::new(),
        };
        Self {
            id,
            // The two names are resolved as the turn opens. They may be private, and a turn is stored.
            settings: Settings { lock: None, unprompted_channel: None, ..settings.clone() },
            kind,
            locus,
            ambient,
            lock: None,
            sticky: Sticky::Unset,
            holds: Vec::new(),
            sent_to: Vec::new(),
            addressed_from: Vec::new(),
            round: Round { waits_for_sends: false, calls_drafts: false, sends: Vec::new(), ends_quietly: false },
            written: Rows::default(),
            decided: 0,
            ledger: Rows::default(),
            to_offer: VecDeque::new(),
            to_post: VecDeque::new(),
            is_offering: false,
            to_report: VecDeque::new(),
            notices: Vec::new(),
            resend: None,
            tool_result: None,
            bounces: Vec::new(),
            asks_to_continue: false,
            is_skipped: false,
            wake_in_seconds: None,
        }
    }

    /// The next piece, to be filled in and [recorded](Self::record).
    pub(crate) fn piece(&self, text: String, form: Form) -> Piece<D> {
        let (id, places) = (self.next_piece_id(), Vec::new());
        Piece {
            id,
            text,
            form,
            draft: None,
            resends: None,
            destination: None,
            fate: Fate::Queued,
            places,
            is_final: false,
            tool: None,
            post_id: None,
        }
    }

    pub(crate) fn record(&mut self, piece: Piece<D>) {
        if piece.fate == Fate::Queued {
            self.to_post.push_back(piece.id.index);
        }
        self.ledger.push(piece);
    }

    /// The pieces that routing itself dealt with, which leaves out the sends.
    pub(crate) fn speech(&self) -> impl Iterator<Item = &Piece<D>> {
        self.ledger.iter().filter(|piece| piece.form != Form::Tool)
    }

    pub(crate) fn is_held(&self, destination: Option<&D>) -> bool {
        self.mode().has_default() && self.holds.iter().any(|send| send.holds(destination))
    }

    pub(crate) fn hold(&mut self, send: Sent<D>) {
        if let Sent::To(there) = &send {
            add_new(&mut self.sent_to, there.clone());
        }
        add_new(&mut self.holds, send);
    }

    /// Whether a piece that cannot be posted comes back as a bounce.
    pub(crate) fn can_bounce(&self, form: Form) -> bool {
        form == Form::Envelope || (form == Form::Plain && self.mode() == Mode::Explicit)
    }
}

/// Destinations have no hash or order, and a turn reaches few.
pub(crate) fn add_new<T: Eq>(items: &mut Vec<T>, item: T) -> bool {
    let is_new = !items.contains(&item);
    items.extend(is_new.then_some(item));
    is_new
}
