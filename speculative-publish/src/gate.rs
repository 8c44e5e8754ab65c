//! The questions a stream asks its host.

/// The host's side of a stream: it judges where text may go, and sends it. No method may block.
pub trait Gate {
    /// A channel on one particular connection. A replaced connection must compare unequal.
    type Recipient: Clone + PartialEq;

    /// May text stream to this exact pair now? Asked before every chunk of a text that is still being written.
    fn recipient(&mut self, server_id: &str, channel_id: &str) -> Option<Self::Recipient>;

    /// An id that is new on the recipient's connection; see [`StreamIds`](crate::StreamIds).
    ///
    /// Asked once per stream, and again only if the recipient changes before any chunk has gone.
    fn stream_id(&mut self, to: &Self::Recipient, call_id: &str) -> String;

    /// Sends a chunk if the recipient may still have it and has room for it.
    fn chunk(&mut self, to: &Self::Recipient, chunk: Chunk<'_>) -> Sent;

    /// Sends a stream's end. Called at most once per stream, and only after a chunk has gone.
    fn end(&mut self, to: &Self::Recipient, stream_id: &str, end: End<'_>);
}

/// New text of a stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk<'a> {
    /// The id that the gate gave this stream.
    pub stream_id: &'a str,
    /// Counts the chunks that were sent, from 0 and without gaps.
    pub seq: u64,
    /// Never empty.
    pub content: &'a str,
    /// The publish follows at once, so this chunk cannot wait: [`Sent::Full`] would count as a refusal.
    pub last: bool,
}

/// What became of a chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sent {
    /// It is on its way.
    Yes,
    /// There is no room now. The text stays pending and is merged into a later chunk.
    Full,
    /// The recipient may no longer have it. Nothing more is streamed.
    Refused,
}

/// How a stream ends on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End<'a> {
    /// The publish was delivered, with this full text.
    Complete(&'a str),
    /// The streamed text will not be published as it stands.
    Cancelled,
}
