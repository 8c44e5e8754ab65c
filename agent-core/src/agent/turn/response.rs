//! Gets one response from the model, streaming its early speech as it is written.

use std::collections::{BTreeMap, VecDeque};

use futures_util::future::select_all;
use futures_util::{FutureExt, StreamExt};
use mcpl_transport::Peer;
use prose_routing::{Notice, split_pieces};
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use speculative_publish::Delivery;

use super::live::Live;
use super::{Cut, Turn};
use crate::agent::gate::{EarlySpeech, Gate};
use crate::agent::tools::PUBLISH_TOOL;
use crate::model::{Block, ErrorKind, Event, ModelError, Opaque, Stop};
use crate::module::Writing;
use crate::retry::Attempts;

const MAX_RESPONSE_BYTES: usize = 32 << 20;

/// A response, cleaned so that no provider will reject it as history.
pub struct Finished {
    pub blocks: Vec<Block>,
    pub pieces: Vec<String>,
    /// The streams of the first pieces, or of all of them.
    pub live: VecDeque<EarlySpeech>,
    /// The calls that are to run. `blocks` holds no others.
    pub calls: Vec<Call>,
    pub stop: Stop,
}

pub struct Call {
    pub id: String,
    pub name: String,
    pub arguments: Arguments,
}

pub enum Arguments {
    /// `channel_publish` has a reader of its own, so that its stream and its publish cannot disagree.
    Publish(Box<EarlySpeech>),
    Object(Box<RawValue>),
    /// Why they could not be read.
    Invalid(String),
}

/// A response that is still being written.
#[derive(Default)]
struct Draft {
    blocks: BTreeMap<usize, Written>,
    live: Live,
    bytes: usize,
    /// Whether some stream has text that waits for room on its connection.
    is_backed_up: bool,
}

enum Written {
    Text(String),
    Reasoning(Opaque),
    Call { id: String, name: String, arguments: String, attached: Option<Opaque>, publish: Option<Box<EarlySpeech>> },
}

impl Turn<'_> {
    pub async fn respond(&mut self) -> Result<Finished, Cut> {
        let hub = self.agent.hub.clone();
        let mut attempts = Attempts::new(&hub.holds, self.agent.port.config.model.endpoint());
        loop {
            tokio::select! {
                biased;
                () = self.agent.gate.halted() => return Err(Cut::Halted),
                () = attempts.ready() => {}
            }
            let mut draft = Draft { live: self.go_live(), ..Draft::default() };
            let cut = match self.attempt(&mut draft).await {
                Ok(stop) => return Ok(self.clean(draft, stop)),
                Err(cut) => cut,
            };
            self.discard(draft);
            match cut {
                Cut::Model(error) if attempts.retry_after(&error) => {
                    tracing::debug!(agent = %self.agent.port.config.name, error = ?error.message, "asking the model again");
                    self.flush_notices();
                }
                cut => return Err(cut),
            }
        }
    }

    async fn attempt(&mut self, draft: &mut Draft) -> Result<Stop, Cut> {
        let gate = self.agent.gate.clone();
        gate.stopwatch.mark(|at| &mut at.request);
        let mut events = self.agent.journal.respond();
        let mut halted = std::pin::pin!(gate.halted().fuse());
        loop {
            let backed_up = draft.backed_up_peers();
            let event = tokio::select! {
                biased;
                () = &mut halted => {
                    draft.streams().for_each(EarlySpeech::cancel);
                    // The host's stop leaves alone a publish that has streamed nothing, and gives it the time left.
                    if gate.is_interrupted() || publishes(&mut draft.blocks).all(|call| call.has_streamed()) {
                        return Err(Cut::Halted);
                    }
                    continue;
                }
                () = room_on(&backed_up), if !backed_up.is_empty() => {
                    for stream in draft.streams() {
                        stream.flush();
                        stream.store_record().await;
                    }
                    continue;
                }
                event = events.next() => event.ok_or_else(|| broken(ErrorKind::Transient, "broke off"))??,
            };
            if let Event::Finished { stop, usage } = event {
                self.state.usage += usage;
                self.agent.hub.spend(&self.agent.port, usage);
                return Ok(stop);
            }
            gate.stopwatch.mark(|at| &mut at.first_token);
            if let Event::Text { text, .. } = &event {
                self.show_writing(Writing::Text(text));
            }
            if let Some(stream) = draft.add(event, &gate) {
                stream.store_record().await;
                draft.is_backed_up |= stream.waiting_on().is_some();
            }
            if draft.bytes > MAX_RESPONSE_BYTES {
                return Err(broken(ErrorKind::Permanent, "passed the limit of 32 MiB").into());
            }
        }
    }

    fn clean(&mut self, draft: Draft, stop: Stop) -> Finished {
        let mut finished =
            Finished { blocks: Vec::new(), pieces: Vec::new(), live: VecDeque::new(), calls: Vec::new(), stop };
        if finished.stop == Stop::Refused {
            self.discard(draft);
            return finished;
        }
        finished.live = draft.live.streams;
        for written in draft.blocks.into_values() {
            match written {
                Written::Text(text) if text.trim().is_empty() => {}
                Written::Text(text) => finished.blocks.push(Block::Text(text)),
                Written::Reasoning(opaque) => finished.blocks.push(Block::Reasoning(opaque)),
                Written::Call { id, name, arguments, attached, publish } => {
                    let dropped = match &finished.stop {
                        Stop::Truncated => Notice::tool_call_cut_off(&name),
                        Stop::Other(reason) => Notice::tool_call_dropped(&name, reason),
                        _ => {
                            let (stored, arguments) = read_arguments(arguments, publish);
                            finished.blocks.push(Block::Call {
                                id: id.clone(),
                                name: name.clone(),
                                arguments: stored,
                                attached,
                            });
                            finished.calls.push(Call { id, name, arguments });
                            continue;
                        }
                    };
                    self.state.notices.push(dropped.into());
                    publish.into_iter().for_each(|call| self.end_stream(*call, Delivery::NotDelivered));
                }
            }
        }
        if finished.blocks.iter().all(|block| matches!(block, Block::Reasoning(_))) {
            finished.blocks.clear();
        }
        finished.pieces = split_pieces(finished.blocks.iter().map(|block| match block {
            Block::Text(text) => prose_routing::Block::Text(text),
            Block::Reasoning(_) => prose_routing::Block::Thinking,
            Block::Call { .. } => prose_routing::Block::ToolCall,
        }));
        finished
    }

    fn discard(&mut self, draft: Draft) {
        self.show_writing(Writing::Discarded);
        draft.live.streams.into_iter().for_each(|stream| self.end_stream(stream, Delivery::NotDelivered));
        for written in draft.blocks.into_values() {
            if let Written::Call { publish: Some(call), .. } = written {
                self.end_stream(*call, Delivery::NotDelivered);
            }
        }
    }

    pub fn end_stream(&mut self, call: EarlySpeech, delivery: Delivery) {
        self.state.notices.extend(call.end(delivery, &mut self.agent.journal).map(String::from));
    }
}

impl Draft {
    /// Gives the stream that the event fed, if it fed one.
    fn add(&mut self, event: Event, gate: &Gate) -> Option<&mut EarlySpeech> {
        match event {
            Event::Text { block, text } => {
                self.bytes += text.len();
                if let Written::Text(written) = self.blocks.entry(block).or_insert(Written::Text(String::new())) {
                    written.push_str(&text);
                    return self.live.write(block, &text, gate);
                }
            }
            Event::CallStarted { block, id, name } => {
                self.bytes += id.len() + name.len();
                self.live.call_started(&name);
                let publish = (name == PUBLISH_TOOL).then(|| Box::new(EarlySpeech::call(gate.clone(), &id)));
                self.blocks
                    .insert(block, Written::Call { id, name, arguments: String::new(), attached: None, publish });
            }
            Event::Arguments { block, fragment } => {
                self.bytes += fragment.len();
                let Some(Written::Call { arguments, publish, .. }) = self.blocks.get_mut(&block) else { return None };
                arguments.push_str(&fragment);
                let call = publish.as_deref_mut()?;
                call.push(&fragment);
                return Some(call);
            }
            Event::Opaque { block, opaque } => {
                self.bytes += opaque.data.get().len();
                match self.blocks.get_mut(&block) {
                    Some(Written::Call { attached, .. }) => *attached = Some(opaque),
                    _ => drop(self.blocks.insert(block, Written::Reasoning(opaque))),
                }
            }
            Event::Finished { .. } => {}
        }
        None
    }

    fn streams(&mut self) -> impl Iterator<Item = &mut EarlySpeech> {
        self.live.streams.iter_mut().chain(publishes(&mut self.blocks))
    }

    fn backed_up_peers(&mut self) -> Vec<Peer> {
        if !self.is_backed_up {
            return Vec::new();
        }
        let peers: Vec<Peer> = self.streams().filter_map(|call| call.waiting_on()).collect();
        self.is_backed_up = !peers.is_empty();
        peers
    }
}

fn publishes(blocks: &mut BTreeMap<usize, Written>) -> impl Iterator<Item = &mut EarlySpeech> {
    blocks.values_mut().filter_map(|written| match written {
        Written::Call { publish, .. } => publish.as_deref_mut(),
        _ => None,
    })
}

async fn room_on(peers: &[Peer]) {
    let _ = select_all(peers.iter().map(|peer| Box::pin(peer.reserve()))).await;
}

/// The arguments as history keeps them, which is always an object, and as the call gets them.
fn read_arguments(written: String, publish: Option<Box<EarlySpeech>>) -> (Box<RawValue>, Arguments) {
    let written = if written.is_empty() { "{}".to_owned() } else { written };
    let object = serde_json::from_str::<Map<String, Value>>(&written).and_then(|_| RawValue::from_string(written));
    let raw = |value: Value| to_raw_value(&value).unwrap_or_default();
    match (object, publish) {
        (object, Some(mut call)) => {
            // The reader mends a lone surrogate, which a provider would reject if it were sent back as written.
            let mended = match call.finish() {
                Ok(args) => json!({ "channelId": args.channel_id, "serverId": args.server_id, "content": args.text }),
                Err(_) => json!({}),
            };
            (object.unwrap_or_else(|_| raw(mended)), Arguments::Publish(call))
        }
        (Ok(object), None) => (object.clone(), Arguments::Object(object)),
        (Err(error), None) => (raw(json!({})), Arguments::Invalid(error.to_string())),
    }
}

fn broken(kind: ErrorKind, how: &str) -> ModelError {
    ModelError { kind, message: format!("the model's response {how}"), retry_after: None }
}
