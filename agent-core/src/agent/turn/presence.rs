//! What servers see of a turn that is not its words: the typing indicator, and its start and end.

use std::sync::Arc;
use std::time::Duration;

use channel_registry::{ChannelRef, Use};
use mcpl_proto::{Capability, LifecycleParams, Phase, TypingOp, TypingParams, method};
use prose_routing::{Mode, TurnKind};
use serde_json::{Value, json};
use tokio::task::AbortHandle;

use super::{Turn, TurnState};
use crate::hub::Hub;
use crate::message::Destination;
use crate::model::Usage;

const TYPING_INTERVAL: Duration = Duration::from_secs(7);

/// The typing indicator, on in at most one channel. Dropping it turns it off.
#[derive(Default)]
pub struct Typing {
    locus: Option<Destination>,
    shown: Option<(Indicator, AbortHandle)>,
}

#[derive(Clone)]
struct Indicator {
    hub: Arc<Hub>,
    channel: ChannelRef,
    metadata: Option<Value>,
}

/// Tells each server that heard of the turn's start how it ended, even if the turn is dropped.
pub struct Lifecycle {
    hub: Arc<Hub>,
    told: Vec<(Arc<str>, channel_registry::Generation)>,
    end: LifecycleParams,
}

impl Turn<'_> {
    /// Notes where the locus is, and moves the indicator if that has changed.
    pub fn follow_locus(&mut self) {
        let TurnState { routing, own, .. } = &mut self.state;
        if let Some(locus) = routing.locus().channel().filter(|&locus| own.last() != Some(locus)) {
            own.push(locus.clone());
        }
        let locus = match routing.mode() {
            _ if matches!(routing.kind(), TurnKind::Heartbeat | TurnKind::SilentTick) => None,
            Mode::Explicit | Mode::Disabled => self.state.context.opened_by.origin().reply_to.as_ref(),
            Mode::Locus | Mode::Hybrid | Mode::Locked => routing.default_destination(),
        };
        let Some(locus) = locus.filter(|&locus| self.typing.locus.as_ref() != Some(locus)).cloned() else { return };
        self.typing.stop();
        self.typing.locus = Some(locus.clone());
        // Zulip shows typing in one topic, which it takes from the message's metadata.
        let message = self.latest_message().filter(|message| message.cause.reply_to.as_ref() == Some(&locus));
        let topic = message.and_then(|message| message.metadata.as_ref()?.get("topic"));
        let metadata = topic.map(|topic| json!({ "topic": topic }));
        let indicator = Indicator { hub: self.agent.hub.clone(), channel: locus.channel.clone(), metadata };
        if indicator.send(TypingOp::Start) {
            let repeat = tokio::spawn(indicator.clone().repeat());
            self.typing.shown = Some((indicator, repeat.abort_handle()));
        }
    }
}

impl Typing {
    pub fn stop_in(&mut self, channel: &ChannelRef) {
        if self.locus.as_ref().is_some_and(|locus| locus.channel == *channel) {
            self.stop();
        }
    }

    pub fn stop(&mut self) {
        if let Some((indicator, repeat)) = self.shown.take() {
            repeat.abort();
            indicator.send(TypingOp::Stop);
        }
    }
}

impl Drop for Typing {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Indicator {
    async fn repeat(self) {
        loop {
            tokio::time::sleep(TYPING_INTERVAL).await;
            self.send(TypingOp::Start);
        }
    }

    /// Whether the channel takes typing. A server with a full queue misses it, and its indicator times out.
    fn send(&self, op: TypingOp) -> bool {
        let state = self.hub.lock();
        let Ok(_permit) = state.registry.permit(&self.channel, Use::Typing) else { return false };
        if let Some(slot) = state.link(&self.channel.server).and_then(|link| link.peer.try_reserve().ok()) {
            let params =
                TypingParams { channel_id: self.channel.channel.to_string(), op, metadata: self.metadata.clone() };
            slot.notify(method::CHANNELS_TYPING, &params);
        }
        true
    }
}

impl Lifecycle {
    pub fn start(Turn { agent, state, .. }: &Turn<'_>) -> Self {
        let started = LifecycleParams {
            inference_id: state.context.turn_id.clone(),
            conversation_id: agent.port.config.name.clone(),
            turn_index: state.routing.id(),
            phase: Phase::Started,
            model: None,
            usage: None,
        };
        let mut told = Vec::new();
        for (id, link) in agent.hub.lock().links(&agent.port) {
            if link.grant.allows(Capability::InferenceLifecycle)
                && let Ok(slot) = link.peer.try_reserve()
            {
                let model = link.grant.allows(Capability::ModelInfo).then(|| agent.port.config.model.info().into());
                slot.notify(method::INFERENCE_LIFECYCLE, &LifecycleParams { model, ..started.clone() });
                told.push((id.clone(), link.generation));
            }
        }
        Self { hub: agent.hub.clone(), told, end: LifecycleParams { phase: Phase::Aborted, ..started } }
    }

    pub fn ends_as(&mut self, phase: Phase, usage: Usage) {
        self.end.phase = phase;
        self.end.usage = (phase == Phase::Completed).then(|| usage.into());
    }
}

impl Drop for Lifecycle {
    fn drop(&mut self) {
        let state = self.hub.lock();
        for (server, generation) in &self.told {
            if let Some(link) = state.link(server)
                && link.generation == *generation
                && link.grant.allows(Capability::InferenceLifecycle)
            {
                link.peer.notify_now(method::INFERENCE_LIFECYCLE, &self.end);
            }
        }
    }
}
