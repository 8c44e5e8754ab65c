//! The text of a `channel_publish` call, sent while the model is still writing it.

use channel_registry::{ChannelRef, Use};
use mcpl_proto::{SpeculativeChunk, SpeculativeComplete, method};
use mcpl_transport::Peer;
use prose_routing::Notice;
use serde::{Deserialize, Serialize};
use speculative_publish::{ArgsError, Chunk, Delivery, End, PublishArgs, PublishCall, Sent};

use super::{Gate, Recipient};
use crate::agent::journal::Journal;
use crate::agent::tools::PUBLISH_TOOL;
use crate::store::{StoreError, Write, decode};

const RECORD_KEY: &str = "early-speech:";

/// A `channel_publish` call. If it is dropped before its publish began, what it streamed is cancelled.
pub struct EarlyCall {
    call: PublishCall<Recipient>,
    wire: Wire,
}

/// The stream's view of the gate.
struct Wire {
    gate: Gate,
    /// The key of the stored [`Record`], once a chunk has gone.
    record: Option<String>,
}

/// Lets the next run tell the agent of a stream that a crash left open.
#[derive(Serialize, Deserialize)]
struct Record {
    channel: String,
    words: String,
}

/// Reads one key of an agent's stored state, if it is the record of an open stream.
pub fn notice_after_crash(key: &str, value: &str) -> Result<Option<Notice>, StoreError> {
    let record = key.starts_with(RECORD_KEY).then(|| decode::<Record>("early-speech record", value)).transpose()?;
    Ok(record.map(|record| Notice::early_speech_after_crash(&record.channel, &record.words)))
}

impl EarlyCall {
    pub fn new(gate: Gate, call_id: &str) -> Self {
        Self { call: PublishCall::new(call_id), wire: Wire { gate, record: None } }
    }

    pub fn push(&mut self, fragment: &str) {
        self.call.push(fragment, &mut self.wire);
    }

    pub fn flush(&mut self) {
        self.call.flush(&mut self.wire);
    }

    /// The connection whose full queue keeps text waiting.
    pub fn waiting_on(&self) -> Option<Peer> {
        let recipient = self.call.waiting_on()?;
        Some(self.wire.gate.hub.lock().link(&recipient.channel.server)?.peer.clone())
    }

    pub fn has_streamed(&self) -> bool {
        self.call.heard_by().is_some()
    }

    pub fn finish(&mut self) -> Result<PublishArgs, ArgsError> {
        self.call.finish(&mut self.wire)
    }

    /// Cancels what has streamed, which also refuses the publish.
    pub fn cancel(&mut self) {
        self.call.cancel(&mut self.wire);
    }

    /// Ends the stream. If it was cancelled, the notice quotes what may have been heard.
    pub fn end(mut self, delivery: Delivery, journal: &mut Journal) -> Option<Notice> {
        let call = std::mem::replace(&mut self.call, PublishCall::new(""));
        let heard = call.end(&mut self.wire, delivery);
        journal.unset(self.wire.record.take()?);
        heard.map(|heard| {
            Notice::early_speech(&self.wire.gate.hub.lock().describe(&heard.recipient.channel), &heard.text)
        })
    }

    pub(super) fn aim(&mut self, to: &Recipient, text: &str) -> Result<(), String> {
        let eligible = self.wire.admit(to.channel.clone()).is_some();
        self.call.aim(&mut self.wire, to, eligible, text).map_err(|refusal| refusal.to_string())
    }

    /// Sends the text that is still waiting, and gives the publish its stream id.
    pub(super) fn release(&mut self) -> Result<Option<String>, String> {
        if self.wire.gate.is_halted() {
            self.cancel();
        }
        self.call.release(&mut self.wire).map(|id| id.map(String::from)).map_err(|refusal| refusal.to_string())
    }
}

impl Drop for EarlyCall {
    fn drop(&mut self) {
        self.cancel();
    }
}

impl Wire {
    fn admit(&self, channel: ChannelRef) -> Option<Recipient> {
        let Gate { hub, speaker, .. } = &self.gate;
        if !speaker.config.speculative_channel_chunks || self.gate.is_halted() {
            return None;
        }
        let state = hub.lock();
        self.gate.authorize(&state, &channel, Some(PUBLISH_TOOL)).ok()?;
        let generation = state.registry.permit(&channel, Use::EarlySpeech).ok()?.generation();
        Some(Recipient { channel, generation })
    }

    /// Queued and not awaited: an early chunk waits for no disk.
    fn store_record(&mut self, to: &ChannelRef, chunk: &Chunk<'_>) {
        let Gate { hub, speaker, .. } = &self.gate;
        let key = format!("{RECORD_KEY}{}:{}", to.server, chunk.stream_id);
        let record = Record { channel: hub.lock().describe(to), words: chunk.content.to_owned() };
        drop(speaker.store.commit(vec![Write::set(&speaker.key, &key, Some(&record))]));
        self.record = Some(key);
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
        state.link_mut(&to.channel.server).map(|link| link.stream_ids.issue(call_id)).unwrap_or_default()
    }

    fn chunk(&mut self, to: &Recipient, chunk: Chunk<'_>) -> Sent {
        {
            let state = self.gate.hub.lock();
            let Ok((_permit, link)) = to.permit(&state, Use::EarlySpeech) else { return Sent::Refused };
            let Chunk { stream_id, seq, content, last } = chunk;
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
        }
        if chunk.seq == 0 {
            self.gate.stopwatch.mark(|at| &mut at.first_chunk);
            self.store_record(&to.channel, &chunk);
        }
        Sent::Yes
    }

    fn end(&mut self, to: &Recipient, stream_id: &str, end: End<'_>) {
        let (content, cancelled) = match end {
            End::Complete(text) => (text, false),
            End::Cancelled => ("", true),
        };
        // An end brings no words that the server has not had, and there is one at most to each chunk that found room.
        if let Ok((_permit, link)) = to.permit(&self.gate.hub.lock(), Use::Cancel) {
            let (channel_id, conversation_id) = (&*to.channel.channel, self.gate.speaker.name());
            let params = SpeculativeComplete { channel_id, stream_id, content, cancelled, conversation_id };
            link.peer.notify_now(method::CHANNELS_OUTGOING_COMPLETE, &params);
        }
    }
}
