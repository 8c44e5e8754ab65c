//! One stream's life, whatever writes its text.

use crate::{Chunk, End, Gate, Sent};

/// Text on its way to one recipient ahead of its publish.
///
/// While the text is written, call [`address`](Self::address), [`push`](Self::push) and [`flush`](Self::flush) in any
/// order. To publish it, call [`aim`](Self::aim) and then [`release`](Self::release). On every path, finish with
/// [`end`](Self::end): a stream that is merely dropped tells its recipient nothing.
#[derive(Debug)]
pub struct Stream<R> {
    call_id: String,
    /// What has gone out, up to `sent`, and then what is pending.
    text: String,
    sent: usize,
    seq: u64,
    /// Provisional until the first chunk has gone, and fixed from then on.
    link: Option<Link<R>>,
    phase: Phase,
}

/// What the host knows of a publish.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It reached the channel.
    Delivered,
    /// It did not, or was never attempted.
    NotDelivered,
    /// It was sent and may have arrived. The recipient settles the stream by itself.
    Unknown,
}

/// Words that went out in a stream that was then cancelled.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heard<R> {
    /// Where they went.
    pub recipient: R,
    /// The chunks that were sent, joined.
    pub text: String,
}

/// Why a text that has begun to stream may not be published. The messages are worded for a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The publish resolved to another recipient than the chunks had.
    #[error("Not published: this text had already begun streaming to a different channel or connection.")]
    Elsewhere,
    /// The gate turned against the stream midway.
    #[error("Not published: the channel stopped accepting this text after part of it had been streamed there.")]
    Withdrawn,
    /// The host cancelled the stream.
    #[error("Not published: this text was stopped after part of it had been streamed.")]
    Stopped,
}

impl<R: Clone + PartialEq> Stream<R> {
    /// A stream with no text and no address. Its stream id will be made from `call_id`.
    pub fn new(call_id: impl Into<String>) -> Self {
        Self { call_id: call_id.into(), text: String::new(), sent: 0, seq: 0, link: None, phase: Phase::Held }
    }

    /// Names the exact pair to stream to, and sends the text held so far as one chunk.
    ///
    /// If the gate turns the pair down, text is held until [`aim`](Self::aim). Does nothing once a chunk has gone.
    pub fn address(&mut self, server_id: &str, channel_id: &str, gate: &mut impl Gate<Recipient = R>) {
        if self.is_open() && self.heard_by().is_none() {
            self.phase = Phase::Addressed { server_id: server_id.to_owned(), channel_id: channel_id.to_owned() };
            self.flush(gate);
        }
    }

    /// Adds text, and sends it if the stream has a recipient with room.
    pub fn push(&mut self, text: &str, gate: &mut impl Gate<Recipient = R>) {
        if self.is_open() {
            self.text.push_str(text);
            self.flush(gate);
        }
    }

    /// Offers the pending text again.
    pub fn flush(&mut self, gate: &mut impl Gate<Recipient = R>) {
        self.send(gate, false);
    }

    /// The recipient whose lack of room keeps text pending. Call [`flush`](Self::flush) when it has some.
    pub fn waiting_on(&self) -> Option<&R> {
        self.link.as_ref().filter(|_| self.has_text_to_send()).map(|link| &link.to)
    }

    /// Where chunks have gone, if any have. The text is published there or nowhere.
    pub fn heard_by(&self) -> Option<&R> {
        self.heard_link().map(|link| &link.to)
    }

    /// Settles the stream against its publish, which has resolved to `to` and will carry `text`.
    ///
    /// `eligible` says whether text may stream to `to` now. If so and no chunk has gone, the whole text goes as one.
    /// If `text` is not what was streamed, the stream is cancelled and the publish goes on without it.
    pub fn aim(
        &mut self,
        gate: &mut impl Gate<Recipient = R>,
        to: &R,
        eligible: bool,
        text: &str,
    ) -> Result<(), Refusal> {
        self.refusal()?;
        match self.heard_by() {
            Some(pinned) if pinned != to => self.stop(gate, Some(Refusal::Elsewhere)),
            _ if !self.is_open() => {}
            _ if !eligible => self.stop(gate, Some(Refusal::Withdrawn)),
            Some(_) if self.text != text => self.stop(gate, None),
            _ if text.is_empty() => self.stop(gate, None),
            _ => {
                text.clone_into(&mut self.text);
                self.link_to(gate, to);
                self.phase = Phase::Aimed;
                self.flush(gate);
            }
        }
        self.refusal()
    }

    /// Sends what is pending and gives the publish its `streamId`. Call it right before the publish is enqueued.
    pub fn release(&mut self, gate: &mut impl Gate<Recipient = R>) -> Result<Option<&str>, Refusal> {
        self.send(gate, true);
        if let Phase::Stopped(refusal) = self.phase {
            return refusal.map_or(Ok(None), Err);
        }
        self.phase = Phase::Released;
        Ok(self.heard_link().map(|link| link.id.as_str()))
    }

    /// Stops streaming now. If chunks went out, cancels them and makes the publish refuse.
    ///
    /// A text that sent no chunk can still be published, and a released one is left to its outcome.
    pub fn cancel(&mut self, gate: &mut impl Gate<Recipient = R>) {
        if !matches!(self.phase, Phase::Released) {
            self.stop(gate, Some(Refusal::Stopped));
        }
    }

    /// Sends the end that `delivery` calls for, unless the stream already had one or sent no chunk.
    ///
    /// Returns the words that went out if the stream was cancelled, now or earlier.
    pub fn end(mut self, gate: &mut impl Gate<Recipient = R>, delivery: Delivery) -> Option<Heard<R>> {
        if delivery == Delivery::NotDelivered {
            self.stop(gate, None);
        }
        let link = self.link.filter(|_| self.sent > 0)?;
        if let Phase::Stopped(_) = self.phase {
            self.text.truncate(self.sent);
            return Some(Heard { recipient: link.to, text: self.text });
        }
        if delivery == Delivery::Delivered {
            gate.end(&link.to, &link.id, End::Complete(&self.text));
        }
        None
    }

    /// Forgets the address, so that text is held again.
    pub(crate) fn hold(&mut self) {
        if let Phase::Addressed { .. } = self.phase {
            self.phase = Phase::Held;
        }
    }

    /// The only place that cancels. A refusal binds the publish only if chunks went out, and the first one stands.
    pub(crate) fn stop(&mut self, gate: &mut impl Gate<Recipient = R>, refusal: Option<Refusal>) {
        let earlier = match (&self.phase, self.heard_link()) {
            (Phase::Stopped(earlier), _) => *earlier,
            (_, Some(link)) => {
                gate.end(&link.to, &link.id, End::Cancelled);
                None
            }
            (_, None) => None,
        };
        self.phase = Phase::Stopped(earlier.or(refusal).filter(|_| self.sent > 0));
    }

    fn send(&mut self, gate: &mut impl Gate<Recipient = R>, last: bool) {
        if !self.has_text_to_send() {
            return;
        }
        if let Phase::Addressed { server_id, channel_id } = &self.phase {
            match (gate.recipient(server_id, channel_id), self.heard_by()) {
                (Some(to), None) => self.link_to(gate, &to),
                (None, None) => return self.hold(),
                (Some(to), Some(pinned)) if to == *pinned => {}
                (_, Some(_)) => return self.stop(gate, Some(Refusal::Withdrawn)),
            }
        }
        let (Some(link), Some(content)) = (&self.link, self.text.get(self.sent..)) else { return };
        match gate.chunk(&link.to, Chunk { stream_id: &link.id, seq: self.seq, content, last }) {
            Sent::Yes => {
                self.sent = self.text.len();
                self.seq += 1;
            }
            Sent::Full if !last => {}
            Sent::Full | Sent::Refused => self.stop(gate, Some(Refusal::Withdrawn)),
        }
    }

    fn link_to(&mut self, gate: &mut impl Gate<Recipient = R>, to: &R) {
        if self.link.as_ref().is_none_or(|link| link.to != *to) {
            self.link = Some(Link { to: to.clone(), id: gate.stream_id(to, &self.call_id) });
        }
    }

    fn heard_link(&self) -> Option<&Link<R>> {
        self.link.as_ref().filter(|_| self.sent > 0)
    }

    fn has_text_to_send(&self) -> bool {
        self.sent < self.text.len() && matches!(self.phase, Phase::Addressed { .. } | Phase::Aimed)
    }

    fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Released | Phase::Stopped(_))
    }

    fn refusal(&self) -> Result<(), Refusal> {
        match self.phase {
            Phase::Stopped(Some(refusal)) => Err(refusal),
            _ => Ok(()),
        }
    }
}

#[derive(Debug)]
struct Link<R> {
    to: R,
    id: String,
}

#[derive(Debug)]
enum Phase {
    /// Text has nowhere to go yet.
    Held,
    /// Text goes out as it is written, to whatever the gate makes of this pair each time.
    Addressed { server_id: String, channel_id: String },
    /// The publish has resolved its channel.
    Aimed,
    /// The publish is under way.
    Released,
    /// Nothing more goes out, and any chunks have been cancelled.
    Stopped(Option<Refusal>),
}
