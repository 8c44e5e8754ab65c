//! Plain speech that is streamed to a voice channel as it is written.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use channel_registry::ChannelRef;
use prose_routing::{PieceId, PieceText, Tool};
use speculative_publish::Delivery;

use super::Turn;
use crate::agent::gate::{EarlySpeech, Gate};
use crate::agent::inbox::Waiting;
use crate::agent::tools::Toolset;
use crate::cause::Standing;

const OPEN_PATIENCE: Duration = Duration::from_millis(500);

/// The pieces of one response, each with a stream of its own.
#[derive(Default)]
pub struct Live {
    pub streams: VecDeque<EarlySpeech>,
    /// `None` if no more of the response is to stream.
    pen: Option<Pen>,
}

struct Pen {
    to: ChannelRef,
    toolset: Arc<Toolset>,
    think_is_private: bool,
    next_id: PieceId,
    text: PieceText,
}

impl Live {
    /// Streams more of a text block, and gives the stream that took it.
    pub fn write(&mut self, block: usize, text: &str, gate: &Gate) -> Option<&mut EarlySpeech> {
        let pen = self.pen.as_mut()?;
        let is_new = pen.text.is_blank();
        let words = pen.text.push(block, text)?;
        if is_new {
            self.streams.push_back(EarlySpeech::plain(gate.clone(), pen.next_id, &pen.to));
            pen.next_id.index += 1;
        }
        let stream = self.streams.back_mut()?;
        stream.push(&words);
        Some(stream)
    }

    /// A call ends the piece. After one that may hold the round's words or make them private, no more are risked.
    pub fn call_started(&mut self, name: &str) {
        self.pen.take_if(|pen| {
            pen.text = PieceText::default();
            pen.toolset.is_send(name)
                || [Tool::SkipReply, Tool::Drafts].iter().any(|tool| tool.name() == name)
                || pen.think_is_private && name == Tool::Think.name()
        });
    }
}

impl Turn<'_> {
    /// Gives an open that is already under way a moment, so that a call's first reply is live too.
    pub async fn await_live_channel(&self) {
        let is_on = self.agent.port.config.speculative_plain_speech;
        if let Some(to) = self.state.routing.live_destination().filter(|_| is_on) {
            let _ = tokio::time::timeout(OPEN_PATIENCE, self.agent.hub.settle(&to.channel)).await;
        }
    }

    /// Decides whether the next response's plain speech streams, and warns the agent if that is news.
    pub fn go_live(&mut self) -> Live {
        let pen = self.pen();
        if pen.is_some() {
            let warning = self.route(|routing| routing.announce_live());
            self.agent.journal.tell(warning);
        }
        Live { streams: VecDeque::new(), pen }
    }

    /// Cancels the streams whose pieces the round did not post.
    pub fn withdraw_live(&mut self) {
        while let Some(stream) = self.live.pop_front() {
            self.end_stream(stream, Delivery::NotDelivered);
        }
        self.state.has_live_speech = false;
    }

    fn pen(&self) -> Option<Pen> {
        let (routing, gate) = (&self.state.routing, &self.agent.gate);
        let to = &routing.live_destination().filter(|to| gate.takes_live_speech(&to.channel))?.channel;
        // Overheard talk often ends in `skip_reply`, by when the agent's musings would have been spoken.
        let is_overheard = self.state.wakes.iter().filter_map(|id| self.agent.inbox.get(id)).all(is_ambient);
        let toolset = self.agent.toolset.clone().filter(|_| !is_overheard)?;
        let think_is_private = self.agent.port.config.think_is_private;
        Some(Pen {
            to: to.clone(),
            toolset,
            think_is_private,
            next_id: routing.next_piece_id(),
            text: PieceText::default(),
        })
    }
}

/// A follow-on has no tags, so it counts as ambient unless what began it all was addressed to the agent.
fn is_ambient(Waiting { message, opened_by, .. }: &Waiting) -> bool {
    match message.follows {
        Some(_) => opened_by.origin().standing < Standing::Addressed,
        None => message.tags.contains("chat:ambient"),
    }
}
