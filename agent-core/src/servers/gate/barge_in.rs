//! A person speaks over a stream. The server's own task acts on that, so the cancel waits for no agent and no disk.

use std::collections::VecDeque;

use channel_registry::ChannelRef;
use prose_routing::Notice;
use serde_json::Value;
use speculative_publish::{Chunk, End, StreamIds};

use super::Outlet;
use super::early::send_end;
use super::link::Recipient;
use crate::servers::Servers;
use crate::types::{StopSignal, notice};

/// A voice lags behind the text, so an interruption often names a stream that has ended. This many are remembered.
const MAX_RECENT: usize = 64;
const MAX_RECENT_BYTES: usize = 1 << 20;

/// The streams of one connection.
#[derive(Default)]
pub(super) struct Streams {
    pub(super) ids: StreamIds,
    /// Oldest first.
    recent: VecDeque<Recent>,
}

struct Recent {
    id: String,
    to: Recipient,
    speaker: String,
    /// Ends the turn that wrote it.
    stop: StopSignal,
    text: String,
    /// Neither published nor ended.
    is_open: bool,
    is_interrupted: bool,
    /// Whether the interruption sent its end.
    is_cancelled: bool,
}

impl Servers {
    /// Acts on a message's `metadata.interrupts`, if that names a stream of the message's own channel.
    ///
    /// The stream is cancelled unless its publish has begun, and its turn ends. Gives the speaker's name, and the
    /// notice that tells it what was heard.
    pub fn barge_in(&self, channel: &ChannelRef, metadata: Option<&Value>) -> Option<(String, Notice)> {
        let interrupts = metadata?.get("interrupts")?;
        let id = interrupts["streamId"].as_str()?;
        let mut state = self.state.lock();
        let stream = state.link_mut(&channel.server)?.streams.find(id);
        let stream = stream.filter(|stream| stream.to.channel == *channel && !stream.is_interrupted)?;
        stream.is_interrupted = true;
        stream.is_cancelled = stream.is_open;
        stream.stop.speak_over();
        let count = interrupts["heardChars"].as_u64().and_then(|count| usize::try_from(count).ok());
        let heard: String = stream.text.chars().take(count.unwrap_or(usize::MAX)).collect();
        let speaker = stream.speaker.clone();
        if let Some(to) = stream.is_cancelled.then(|| stream.to.clone()) {
            send_end(&state, &speaker, &to, id, End::Cancelled);
        }
        Some((speaker, notice::barge_in(&state.describe(channel), &heard, count.is_some())))
    }
}

impl Streams {
    pub(super) fn sent(&mut self, outlet: &Outlet, to: &Recipient, chunk: &Chunk<'_>) {
        if chunk.seq == 0 {
            self.forget_oldest();
            self.recent.push_back(Recent {
                id: chunk.stream_id.to_owned(),
                to: to.clone(),
                speaker: outlet.permissions.name().to_owned(),
                stop: outlet.stop.clone(),
                text: String::new(),
                is_open: true,
                is_interrupted: false,
                is_cancelled: false,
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
            stream.is_cancelled
        })
    }

    /// An open stream stays, however many there are, so that it can still be cancelled.
    fn forget_oldest(&mut self) {
        let ended = || self.recent.iter().filter(|stream| !stream.is_open);
        let mut count = ended().count();
        let mut bytes: usize = ended().map(|stream| stream.text.len()).sum();
        self.recent.retain(|stream| {
            let is_kept = stream.is_open || count < MAX_RECENT && bytes <= MAX_RECENT_BYTES;
            if !is_kept {
                count -= 1;
                bytes -= stream.text.len();
            }
            is_kept
        });
    }

    fn find(&mut self, id: &str) -> Option<&mut Recent> {
        self.recent.iter_mut().rfind(|stream| stream.id == id)
    }
}
