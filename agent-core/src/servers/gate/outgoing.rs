//! The ordinary outgoing stream, which repeats plain speech once it has been delivered.

use channel_registry::{ChannelRef, Use};
use mcpl_proto::{Content, OutgoingChunk, OutgoingComplete, method};

use super::Outlet;
use super::link::Recipient;

/// One turn's stream. Dropping it completes each channel that it reached.
///
/// Its frames take no room in a queue: each follows a publish that the server has read.
pub struct Outgoing {
    outlet: Outlet,
    inference_id: String,
    index: u64,
    streamed: Vec<(Recipient, String)>,
}

impl Outgoing {
    pub fn new(outlet: Outlet, inference_id: String) -> Self {
        Self { outlet, inference_id, index: 0, streamed: Vec::new() }
    }

    pub fn delivered(&mut self, channel: &ChannelRef, text: &str) {
        let state = self.outlet.servers.state.lock();
        let Some(generation) = state.registry.generation(&channel.server) else { return };
        let recipient = Recipient { channel: channel.clone(), generation };
        let Ok((_permit, link)) = recipient.permit(&state, Use::Stream) else { return };
        let earlier = self.streamed.iter_mut().find(|(to, _)| *to == recipient);
        let chunk = OutgoingChunk {
            inference_id: self.inference_id.clone(),
            conversation_id: self.outlet.permissions.name().to_owned(),
            channel_id: channel.channel.to_string(),
            index: self.index,
            delta: if earlier.is_some() { format!("\n\n{text}") } else { text.to_owned() },
        };
        link.peer.notify_now(method::CHANNELS_OUTGOING_CHUNK, &chunk);
        self.index += 1;
        match earlier {
            Some((_, joined)) => joined.push_str(&chunk.delta),
            None => self.streamed.push((recipient, chunk.delta)),
        }
    }

    pub fn complete(&mut self) {
        let state = self.outlet.servers.state.lock();
        for (recipient, text) in self.streamed.drain(..) {
            let Ok((_permit, link)) = recipient.permit(&state, Use::Cancel) else { continue };
            let complete = OutgoingComplete {
                inference_id: self.inference_id.clone(),
                conversation_id: self.outlet.permissions.name().to_owned(),
                channel_id: recipient.channel.channel.to_string(),
                content: vec![Content::text(text)],
            };
            link.peer.notify_now(method::CHANNELS_OUTGOING_COMPLETE, &complete);
        }
    }
}

impl Drop for Outgoing {
    fn drop(&mut self) {
        self.complete();
    }
}
