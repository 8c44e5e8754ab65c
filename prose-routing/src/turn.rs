//! One turn's routing state and ledger.

use serde::{Deserialize, Serialize};

use crate::{Channels, Delivery, Fate, Locus, Notice, Piece, PieceId, Round, Sent, escape, notice, round};

/// A turn's routing state and its ledger. It outlives retries within the turn; a new turn starts clean.
///
/// For each model response:
///
/// 1. Give its pieces to [`route`](Self::route). If it [waits for sends](crate::waits_for_sends), give them to
///    [`defer`](Self::defer) instead, run the tools, then call `route` with no more text.
/// 2. Carry out and answer each [`next_step`](Self::next_step) until there is none.
/// 3. Show the agent what [`take_notices`](Self::take_notices) returns.
///
/// End with [`finish`](Self::finish). To survive a crash, store the turn after `next_step` returns a post and before
/// that post leaves, and call [`recover`](Self::recover) on what you load.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Turn<D> {
    id: u64,
    mode: Mode,
    locus: Locus<D>,
    /// The channels of the ambient batch that opened the turn, which a move of the locus must not forget.
    ambient: Vec<D>,
    holds: Vec<Sent<D>>,
    addressed_from: Vec<D>,
    ledger: Vec<Piece<D>>,
    /// Each counts the pieces, from the ledger's start, that a stage is done with.
    routed: usize,
    offered: usize,
    posted: usize,
    reported: usize,
    /// Whether the piece at `offered` is with the modules.
    offering: bool,
}

/// How an agent's plain speech is routed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// To the turn's [`Locus`].
    #[default]
    Locus,
    /// Nowhere. Send tools still work.
    Disabled,
}

/// What the host must do next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step<D> {
    /// Offer the piece to the modules, then call [`Turn::shown`].
    Offer(Piece<D>),
    /// Post the piece there, then call [`Turn::posted`].
    Post(Piece<D>, D),
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// By its reply, or by a tool.
    Completed,
    /// By this error.
    Failed(String),
    /// A caller stopped it.
    Interrupted,
}

/// What a turn leaves behind.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finished<D> {
    /// Every piece, each with a settled fate.
    pub ledger: Vec<Piece<D>>,
    /// The notices not yet taken, then the receipt or the note that the turn ended early.
    pub notices: Vec<Notice>,
}

impl<D: Clone + Eq> Turn<D> {
    /// Opens a turn. `id` becomes part of each piece's id, so give each turn its own.
    pub fn new(id: u64, mode: Mode, locus: Locus<D>) -> Self {
        let ambient = match &locus {
            Locus::Ambient(channels) => channels.clone(),
            Locus::Channel(_) | Locus::None => Vec::new(),
        };
        Self {
            id,
            mode,
            locus,
            ambient,
            holds: Vec::new(),
            addressed_from: Vec::new(),
            ledger: Vec::new(),
            routed: 0,
            offered: 0,
            posted: 0,
            reported: 0,
            offering: false,
        }
    }

    /// The id that the turn was opened with.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The mode that the turn was opened in.
    pub fn mode(&self) -> Mode {
        self.mode
    }

    /// The turn's default channel, as it now stands.
    pub fn locus(&self) -> &Locus<D> {
        &self.locus
    }

    /// Every piece so far, in the order written.
    pub fn ledger(&self) -> &[Piece<D>] {
        &self.ledger
    }

    /// Records pieces for the next [`route`](Self::route). They keep their aim if the locus moves meanwhile, and the
    /// agent is told if the turn ends first.
    pub fn defer(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) {
        for text in texts.into_iter().filter_map(|text| round::spoken(text.as_ref())) {
            self.ledger.push(Piece {
                id: PieceId { turn: self.id, index: self.ledger.len() },
                text,
                destination: self.locus.channel().cloned(),
                fate: Fate::Deferred,
                places: Vec::new(),
                is_final: false,
            });
        }
    }

    /// Routes a round: the deferred pieces, then `texts`. Call it even with no text, as sends hold later rounds too.
    pub fn route(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>, round: Round<D>) {
        self.defer(texts);
        for send in round.sends {
            if !self.holds.contains(&send) {
                self.holds.push(send);
            }
        }
        for piece in self.ledger.iter_mut().skip(self.routed) {
            let held = self.holds.iter().any(|send| match send {
                Sent::To(there) => piece.destination.as_ref() == Some(there),
                Sent::Anywhere => true,
            });
            piece.is_final = round.is_final;
            piece.fate = match self.mode {
                Mode::Locus if held => Fate::Held,
                Mode::Locus if piece.destination.is_some() => Fate::Queued,
                Mode::Locus => Fate::NoChannel,
                Mode::Disabled => Fate::Suppressed,
            };
        }
        self.routed = self.ledger.len();
    }

    /// The next thing to do. There is none while a step is unanswered, which keeps posts in their written order.
    pub fn next_step(&mut self) -> Option<Step<D>> {
        if self.offering {
            return None;
        }
        // All offers come first, so that a slow server delays no module, and the commit before a post covers them.
        while let Some(piece) = self.ledger.get(self.offered).filter(|piece| piece.fate != Fate::Deferred) {
            if piece.fate != Fate::Suppressed {
                self.offering = true;
                return Some(Step::Offer(piece.clone()));
            }
            self.offered += 1;
        }
        while self.ledger.get(self.posted)?.fate.is_settled() {
            self.posted += 1;
        }
        let piece = self.ledger.get_mut(self.posted).filter(|piece| piece.fate == Fate::Queued)?;
        let destination = piece.destination.clone()?;
        piece.fate = Fate::Posting;
        Some(Step::Post(piece.clone(), destination))
    }

    /// Answers a [`Step::Offer`] with the places that modules named, in module order. Any other piece is ignored.
    pub fn shown(&mut self, id: PieceId, places: impl IntoIterator<Item = impl AsRef<str>>) {
        if let Some(piece) = self.ledger.get_mut(self.offered).filter(|piece| self.offering && piece.id == id) {
            piece.places = places.into_iter().filter_map(|place| escape::place(place.as_ref())).collect();
            self.offering = false;
            self.offered += 1;
        }
    }

    /// Answers a [`Step::Post`]. Any other piece is ignored.
    pub fn posted(&mut self, id: PieceId, delivery: Delivery) {
        let piece = self.ledger.get_mut(id.index);
        if let Some(piece) = piece.filter(|piece| piece.id == id && piece.fate == Fate::Posting) {
            piece.fate = Fate::Attempted(delivery);
        }
    }

    /// Moves the locus for later rounds, as the agent's `channel_open` or a re-pin does.
    pub fn move_locus(&mut self, channel: D) {
        self.locus = Locus::Channel(channel);
    }

    /// Ends the hold of earlier sends. Call it when a new conversational message joins the turn.
    pub fn lift_holds(&mut self) {
        self.holds.clear();
    }

    /// The `[routing]` notice that `who` addressed the agent outside the locus, once for each channel.
    pub fn addressed_from(&mut self, who: &str, channel: &D, channels: &impl Channels<D>) -> Option<Notice> {
        if self.locus.channel() == Some(channel) || self.addressed_from.contains(channel) {
            return None;
        }
        self.addressed_from.push(channel.clone());
        Some(Notice::addressed_elsewhere(who, &channels.name(channel), self, channels))
    }

    /// The notices about pieces that have settled since the last call.
    pub fn take_notices(&mut self, channels: &impl Channels<D>) -> Vec<Notice> {
        let mut notices = Vec::new();
        let unreported = self.ledger.iter().take(self.offered).skip(self.reported);
        for piece in unreported.take_while(|piece| piece.fate.is_settled()) {
            notices.extend(Notice::about_piece(piece, &self.ambient, channels));
            self.reported += 1;
        }
        notices
    }

    /// Makes a turn that was loaded after a crash safe to go on with.
    ///
    /// A post under way becomes unknown and is not tried again. Queued pieces are still posted. Deferred ones are
    /// abandoned, since their sends may have said them. No piece is offered, since any may have been shown already.
    pub fn recover(&mut self) {
        self.cut_short(notice::HOST_RESTARTED);
    }

    /// Ends the turn. Steps not yet carried out are given up, and the agent is told so.
    pub fn finish(mut self, ending: Ending, channels: &impl Channels<D>) -> Finished<D> {
        self.cut_short(notice::TURN_ENDED);
        for piece in self.ledger.iter_mut().filter(|piece| piece.fate == Fate::Queued) {
            piece.fate = Fate::Abandoned;
        }
        let mut notices = self.take_notices(channels);
        notices.extend(Notice::closing(&ending, &self.ledger, channels));
        Finished { ledger: self.ledger, notices }
    }

    fn cut_short(&mut self, why: &str) {
        for piece in &mut self.ledger {
            match (&piece.fate, self.mode) {
                (Fate::Posting, _) => piece.fate = Fate::Attempted(Delivery::Unknown(why.to_owned())),
                (Fate::Deferred, Mode::Locus) => piece.fate = Fate::Abandoned,
                (Fate::Deferred, Mode::Disabled) => piece.fate = Fate::Suppressed,
                _ => {}
            }
        }
        self.routed = self.ledger.len();
        self.offered = self.ledger.len();
        self.offering = false;
    }
}
