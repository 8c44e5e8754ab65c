//! A `channel_publish` call: the reader feeding a stream.

use crate::{ArgsError, ArgsReader, Delivery, Gate, Heard, PublishArgs, Refusal, Stream};

/// One `channel_publish` call, from its first fragment to the outcome of its publish.
///
/// The order of calls is [`push`](Self::push) for each fragment, [`finish`](Self::finish), [`aim`](Self::aim),
/// [`release`](Self::release) and [`end`](Self::end). A call that fails at any step goes straight to `end`.
#[derive(Debug)]
pub struct PublishCall<R> {
    reader: ArgsReader,
    stream: Stream<R>,
}

impl<R: Clone + PartialEq> PublishCall<R> {
    /// A call of which nothing has been read.
    pub fn new(call_id: impl Into<String>) -> Self {
        Self { reader: ArgsReader::new(), stream: Stream::new(call_id) }
    }

    /// Reads more of the argument JSON, and streams its text once `channelId` and `serverId` are both known.
    pub fn push(&mut self, fragment: &str, gate: &mut impl Gate<Recipient = R>) {
        let (known, selectors) = (self.reader.early_text().len(), self.reader.selectors_seen());
        self.reader.push(fragment);
        if self.reader.is_spoiled() {
            return self.stream.stop(gate, None);
        }
        let text = self.reader.early_text().get(known..).unwrap_or_default();
        if self.reader.selectors_seen() == selectors {
            return self.stream.push(text, gate);
        }
        // The old address is void, and must not get this fragment's text.
        self.stream.hold();
        self.stream.push(text, gate);
        if let Some((server_id, channel_id)) = self.reader.address() {
            self.stream.address(server_id, channel_id, gate);
        }
    }

    /// The arguments, now that the model has stopped writing. An error cancels the stream. Safe to repeat.
    pub fn finish(&mut self, gate: &mut impl Gate<Recipient = R>) -> Result<PublishArgs, ArgsError> {
        self.reader.finish().inspect_err(|_| self.stream.cancel(gate))
    }

    /// See [`Stream::flush`].
    pub fn flush(&mut self, gate: &mut impl Gate<Recipient = R>) {
        self.stream.flush(gate);
    }

    /// See [`Stream::waiting_on`].
    pub fn waiting_on(&self) -> Option<&R> {
        self.stream.waiting_on()
    }

    /// See [`Stream::heard_by`].
    pub fn heard_by(&self) -> Option<&R> {
        self.stream.heard_by()
    }

    /// See [`Stream::aim`].
    pub fn aim(
        &mut self,
        gate: &mut impl Gate<Recipient = R>,
        to: &R,
        eligible: bool,
        text: &str,
    ) -> Result<(), Refusal> {
        self.stream.aim(gate, to, eligible, text)
    }

    /// See [`Stream::release`].
    pub fn release(&mut self, gate: &mut impl Gate<Recipient = R>) -> Result<Option<&str>, Refusal> {
        self.stream.release(gate)
    }

    /// See [`Stream::cancel`].
    pub fn cancel(&mut self, gate: &mut impl Gate<Recipient = R>) {
        self.stream.cancel(gate);
    }

    /// See [`Stream::end`].
    pub fn end(self, gate: &mut impl Gate<Recipient = R>, delivery: Delivery) -> Option<Heard<R>> {
        self.stream.end(gate, delivery)
    }

    /// Its stream, so that a host can treat calls and other speech alike.
    pub fn stream(&self) -> &Stream<R> {
        &self.stream
    }

    /// As [`stream`](Self::stream), to act on it.
    pub fn stream_mut(&mut self) -> &mut Stream<R> {
        &mut self.stream
    }
}
