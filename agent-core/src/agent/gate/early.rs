//! A `channel_publish` call's text or a piece of plain speech, sent while the model is still writing it.

use channel_registry::{ChannelRef, Outcome, Use};
use mcpl_proto::{SpeculativeChunk, SpeculativeComplete, method};
use mcpl_transport::Peer;
use prose_routing::{Notice, PieceId};
use serde::{Deserialize, Serialize};
use speculative_publish::{ArgsError, Chunk, Delivery, End, PublishArgs, PublishCall, Sent, Stream};

use super::{Gate, Recipient};
use crate::agent::history::journal::Journal;
use crate::agent::tools::PUBLISH_TOOL;
use crate::hub::State;
use crate::json::decode;
use crate::keys;
use crate::port::Port;
use crate::store::{StoreError, Write};

/// Words ahead of their publish. If it is dropped before that began, what it streamed is cancelled.
pub struct EarlySpeech {
    source: Source,
    wire: Wire,
}

enum Source {
    Call(Box<PublishCall<Recipient>>),
    Plain(Stream<Recipient>),
}

/// The stream's view of the gate.
struct Wire {
    gate: Gate,
    is_call: bool,
    /// The key of the [`Record`], once a chunk has gone.
    record: Option<String>,
    unstored: Option<Record>,
    /// Whether a person's interruption cancelled the stream, and so has told the agent what was heard.
    is_cut: bool,
}

/// Lets the next run tell the agent of a stream that a crash left open.
#[derive(Serialize, Deserialize)]
struct Record {
    channel: String,
    words: String,
}

/// Reads one key of an agent's stored state, if it is the record of an open stream.
pub fn notice_after_crash(key: &str, value: &str) -> Result<Option<Notice>, StoreError> {
    let record =
        key.starts_with(keys::EARLY_SPEECH).then(|| decode::<Record>("early-speech record", value)).transpose()?;
    Ok(record.map(|record| Notice::early_speech_after_crash(&record.channel, &record.words)))
}

/// What the outcome of a publish means for its stream.
pub fn stream_ending(outcome: &Outcome) -> Delivery {
    match outcome {
        Outcome::Delivered { partial: false, .. } => Delivery::Delivered,
        Outcome::Failed { .. } => Delivery::NotDelivered,
        Outcome::Delivered { partial: true, .. } | Outcome::Unknown { .. } => Delivery::Unknown,
    }
}

impl EarlySpeech {
    pub fn call(gate: Gate, call_id: &str) -> Self {
        Self { source: Source::Call(PublishCall::new(call_id).into()), wire: Wire::new(gate, true) }
    }

    pub fn plain(gate: Gate, piece: PieceId, to: &ChannelRef) -> Self {
        let (mut stream, mut wire) = (Stream::new(piece.to_string()), Wire::new(gate, false));
        stream.address(&to.server, &to.channel, &mut wire);
        Self { source: Source::Plain(stream), wire }
    }

    /// Takes more of a call's argument JSON, or of a piece's text.
    pub fn push(&mut self, fragment: &str) {
        match &mut self.source {
            Source::Call(call) => call.push(fragment, &mut self.wire),
            Source::Plain(stream) => stream.push(fragment, &mut self.wire),
        }
    }

    pub fn flush(&mut self) {
        self.source.stream_mut().flush(&mut self.wire);
    }

    /// Queues the [`Record`] if a first chunk has just gone. The disk is not awaited.
    pub async fn store_record(&mut self) {
        let Wire { gate: Gate { speaker, .. }, record: Some(key), unstored, .. } = &mut self.wire else { return };
        let Some(record) = unstored.take() else { return };
        // The connection's writer goes first, since waking the store's thread takes longer than writing the chunk.
        tokio::task::yield_now().await;
        drop(speaker.store.commit(vec![Write::set(&speaker.key, &*key, Some(&record))]));
    }

    /// The connection whose full queue keeps text waiting.
    pub fn waiting_on(&self) -> Option<Peer> {
        let recipient = self.source.stream().waiting_on()?;
        Some(self.wire.gate.hub.lock().link(&recipient.channel.server)?.peer.clone())
    }

    pub fn has_streamed(&self) -> bool {
        self.source.stream().heard_by().is_some()
    }

    /// A call's arguments. Plain speech has none.
    pub fn finish(&mut self) -> Result<PublishArgs, ArgsError> {
        match &mut self.source {
            Source::Call(call) => call.finish(&mut self.wire),
            Source::Plain(_) => Ok(PublishArgs { channel_id: None, server_id: None, text: None }),
        }
    }

    /// Cancels what has streamed, which also refuses the publish.
    pub fn cancel(&mut self) {
        self.source.stream_mut().cancel(&mut self.wire);
    }

    /// Ends the stream. If it was cancelled, the notice quotes what may have been heard.
    pub fn end(mut self, delivery: Delivery, journal: &mut Journal) -> Option<Notice> {
        let heard = std::mem::replace(self.source.stream_mut(), Stream::new("")).end(&mut self.wire, delivery);
        journal.unset(self.wire.record.take()?);
        heard.filter(|_| !self.wire.is_cut).map(|heard| {
            Notice::early_speech(&self.wire.gate.hub.lock().describe(&heard.recipient.channel), &heard.text)
        })
    }

    pub(super) fn aim(&mut self, to: &Recipient, text: &str) -> Result<(), String> {
        let eligible = self.wire.admit(to.channel.clone()).is_some();
        self.source.stream_mut().aim(&mut self.wire, to, eligible, text).map_err(|refusal| refusal.to_string())
    }

    /// Sends the text that is still waiting, and gives the publish its stream id.
    pub(super) fn release(&mut self) -> Result<Option<String>, String> {
        if self.wire.gate.is_halted() {
            self.cancel();
        }
        let id = self.source.stream_mut().release(&mut self.wire);
        id.map(|id| id.map(String::from)).map_err(|refusal| refusal.to_string())
    }
}

impl Drop for EarlySpeech {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl Gate {
    /// Whether plain speech may stream there now. Speech that has to open its channel may yet fail to.
    pub fn takes_live_speech(&self, id: &ChannelRef) -> bool {
        let is_admitted = Wire::new(self.clone(), false).admit(id.clone()).is_some();
        let registry = &self.hub.lock().registry;
        is_admitted && (registry.get(id).is_some_and(|channel| channel.is_open()) || !registry.can_open(id))
    }
}

/// An end brings no words that the server has not had, and there is one at most to each chunk that found room.
pub(super) fn send_end(state: &State, speaker: &Port, to: &Recipient, stream_id: &str, end: End<'_>) {
    let (content, cancelled) = match end {
        End::Complete(text) => (text, false),
        End::Cancelled => ("", true),
    };
    if let Ok((_permit, link)) = to.permit(state, Use::Cancel) {
        let (channel_id, conversation_id) = (&*to.channel.channel, speaker.name());
        let params = SpeculativeComplete { channel_id, stream_id, content, cancelled, conversation_id };
        link.peer.notify_now(method::CHANNELS_OUTGOING_COMPLETE, &params);
    }
}

impl Source {
    fn stream(&self) -> &Stream<Recipient> {
        match self {
            Self::Call(call) => call.stream(),
            Self::Plain(stream) => stream,
        }
    }

    fn stream_mut(&mut self) -> &mut Stream<Recipient> {
        match self {
            Self::Call(call) => call.stream_mut(),
            Self::Plain(stream) => stream,
        }
    }
}

impl Wire {
    fn new(gate: Gate, is_call: bool) -> Self {
        Self { gate, is_call, record: None, unstored: None, is_cut: false }
    }

    fn admit(&self, channel: ChannelRef) -> Option<Recipient> {
        let Gate { hub, speaker, .. } = &self.gate;
        let config = &speaker.config;
        let is_on = if self.is_call { config.speculative_channel_chunks } else { config.speculative_plain_speech };
        if !is_on || self.gate.is_halted() {
            return None;
        }
        let state = hub.lock();
        self.gate.authorize(&state, &channel, self.is_call.then_some(PUBLISH_TOOL)).ok()?;
        let generation = state.registry.permit(&channel, Use::EarlySpeech).ok()?.generation();
        Some(Recipient { channel, generation })
    }
}

impl speculative_publish::Gate for Wire {
    type Recipient = Recipient;

    fn recipient(&mut self, server_id: &str, channel_id: &str) -> Option<Recipient> {
        self.admit(ChannelRef::new(server_id, channel_id))
    }

    fn stream_id(&mut self, to: &Recipient, call_id: &str) -> String {
        // With no link, the chunk that would carry the id is refused.
        let mut state = self.gate.hub.lock();
        state.link_mut(&to.channel.server).map(|link| link.streams.ids.issue(call_id)).unwrap_or_default()
    }

    fn chunk(&mut self, to: &Recipient, chunk: Chunk<'_>) -> Sent {
        let mut state = self.gate.hub.lock();
        let Chunk { stream_id, seq, content, last } = chunk;
        // Under the lock, so that no chunk follows the cancel that an interruption sends.
        if self.gate.is_interrupted() {
            return Sent::Refused;
        }
        let Ok((_permit, link)) = to.permit(&state, Use::EarlySpeech) else { return Sent::Refused };
        let (channel_id, conversation_id) = (&*to.channel.channel, self.gate.speaker.name());
        let params = SpeculativeChunk { channel_id, stream_id, seq, content, conversation_id };
        match link.peer.try_reserve() {
            Ok(slot) => slot.notify(method::CHANNELS_OUTGOING_CHUNK, &params),
            // A closed queue never has room, though the registry may not know of it yet.
            Err(_) if link.peer.is_closed() => return Sent::Refused,
            // Bounded by the room that its publish holds.
            Err(_) if last => link.peer.notify_now(method::CHANNELS_OUTGOING_CHUNK, &params),
            Err(_) => return Sent::Full,
        }
        if let Some(streams) = to.streams(&mut state) {
            streams.sent(&self.gate.speaker, to, &chunk);
        }
        if seq == 0 {
            self.gate.stopwatch.mark(|at| &mut at.first_chunk);
            self.record = Some(format!("{}{}:{stream_id}", keys::EARLY_SPEECH, to.channel.server));
            self.unstored = Some(Record { channel: state.describe(&to.channel), words: content.to_owned() });
        }
        Sent::Yes
    }

    fn end(&mut self, to: &Recipient, stream_id: &str, end: End<'_>) {
        let mut state = self.gate.hub.lock();
        self.is_cut = to.streams(&mut state).is_some_and(|streams| streams.close(stream_id));
        if !self.is_cut {
            send_end(&state, &self.gate.speaker, to, stream_id, end);
        }
    }
}
