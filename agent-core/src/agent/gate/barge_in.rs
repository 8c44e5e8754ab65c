//! A person speaks over a stream. The server's own task acts on that, so the cancel waits for no agent and no disk.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use channel_registry::ChannelRef;
use jiff::Timestamp;
use prose_routing::Notice;
use serde_json::Value;
use speculative_publish::{Chunk, End, StreamIds};

use super::Recipient;
use super::early::send_end;
use crate::hub::State;
use crate::message::Message;
use crate::port::Port;

/// A voice lags behind the text, so an interruption often names a stream that has ended. This many are remembered.
const MAX_RECENT: usize = 64;
const MAX_RECENT_BYTES: usize = 1 << 20;

/// The streams of one connection.
#[derive(Default)]
pub struct Streams {
    pub(super) ids: StreamIds,
    /// Oldest first.
    recent: VecDeque<Recent>,
}

struct Recent {
    id: String,
    to: Recipient,
    speaker: Weak<Port>,
    /// Which of the speaker's turns wrote it.
    turn: u64,
    text: String,
    /// Neither published nor ended.
    is_open: bool,
    is_interrupted: bool,
    /// Whether the interruption sent its end.
    is_cut: bool,
}

/// Acts on a message's `metadata.interrupts`, and says whether that named a stream of the message's own channel.
///
/// The stream is cancelled unless its publish has begun, its turn ends, and its speaker is told what was heard.
pub fn barge_in(state: &mut State, channel: &ChannelRef, metadata: Option<&Value>, now: Timestamp) -> bool {
    let Some(interrupts) = metadata.and_then(|metadata| metadata.get("interrupts")) else { return false };
    let Some(id) = interrupts["streamId"].as_str() else { return false };
    let stream = state.link_mut(&channel.server).and_then(|link| link.streams.find(id));
    let Some(stream) = stream.filter(|stream| stream.to.channel == *channel && !stream.is_interrupted) else {
        return false;
    };
    let Some(speaker) = stream.speaker.upgrade() else { return false };
    (stream.is_interrupted, stream.is_cut) = (true, stream.is_open);
    let count = interrupts["heardChars"].as_u64().and_then(|count| usize::try_from(count).ok());
    let heard: String = stream.text.chars().take(count.unwrap_or(usize::MAX)).collect();
    speaker.signals.send_modify(|signals| signals.barged_in |= signals.turns == stream.turn);
    if let Some(to) = stream.is_cut.then(|| stream.to.clone()) {
        send_end(state, &speaker, &to, id, End::Cancelled);
    }
    if !speaker.is_ephemeral() {
        let notice = Message::notice(Notice::barge_in(&state.describe(channel), &heard, count.is_some()), now);
        // Queued ahead of the message, so that it is read first.
        drop(speaker.store.commit(vec![speaker.admit(&notice, None)]));
    }
    true
}

impl Streams {
    pub(super) fn sent(&mut self, speaker: &Arc<Port>, to: &Recipient, chunk: &Chunk<'_>) {
        if chunk.seq == 0 {
            self.forget_oldest();
            self.recent.push_back(Recent {
                id: chunk.stream_id.to_owned(),
                to: to.clone(),
                speaker: Arc::downgrade(speaker),
                turn: speaker.signals.borrow().turns,
                text: String::new(),
                is_open: true,
                is_interrupted: false,
                is_cut: false,
            });
        }
        if let Some(stream) = self.find(chunk.stream_id) {
            stream.text.push_str(chunk.content);
        }
    }

    /// Notes that a stream's publish or end is leaving, and says whether an interruption has already cancelled it.
    pub(super) fn close(&mut self, id: &str) -> bool {
        self.find(id).is_some_and(|stream| {
            stream.is_open = false;
            stream.is_cut
        })
    }

    /// An open stream stays, however many there are, so that it can still be cut.
    fn forget_oldest(&mut self) {
        let ended = self.recent.iter().filter(|stream| !stream.is_open);
        let (mut count, mut bytes) =
            ended.fold((0, 0), |(count, bytes), stream| (count + 1, bytes + stream.text.len()));
        self.recent.retain(|stream| {
            let is_kept = stream.is_open || count < MAX_RECENT && bytes <= MAX_RECENT_BYTES;
            if !is_kept {
                (count, bytes) = (count - 1, bytes - stream.text.len());
            }
            is_kept
        });
    }

    fn find(&mut self, id: &str) -> Option<&mut Recent> {
        self.recent.iter_mut().rfind(|stream| stream.id == id)
    }
}
