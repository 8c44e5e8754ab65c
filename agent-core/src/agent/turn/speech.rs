//! Carries out what routing decides for a turn's plain speech.

use channel_registry::Outcome;
use prose_routing::{Fate, Form, Mode, Notice, Piece, Router, Routing, Step, TurnKind};

use super::{Turn, TurnState};
use crate::agent::Agent;
use crate::agent::gate::{EarlySpeech, Via, stream_ending};
use crate::agent::names::Names;
use crate::hub::Hub;
use crate::message::Destination;
use crate::module::{Loaded, Writing};
use crate::port::Port;
use crate::record::delivery;
use crate::trace::{Logged, Trace};

impl TurnState {
    pub fn route<T>(
        &mut self,
        router: &mut Router<Destination>,
        hub: &Hub,
        speaker: &Port,
        work: impl FnOnce(&mut Routing<'_, Destination>) -> T,
    ) -> T {
        let names = Names { state: &hub.lock(), speaker, own: &self.own };
        work(&mut router.drive(&mut self.routing, &names, hub.clock.now().as_second().unsigned_abs()))
    }
}

impl Turn<'_> {
    pub fn route<T>(&mut self, work: impl FnOnce(&mut Routing<'_, Destination>) -> T) -> T {
        let Agent { memory, hub, port, .. } = &mut *self.agent;
        self.state.route(&mut memory.router, hub, port, work)
    }

    /// Tells the agent what it must know before it writes.
    pub fn announce(&mut self) {
        let notices = self.route(|routing| routing.announce());
        self.agent.journal.tell(notices);
        let Some(module) = self.live_module().map(|module| module.name.clone()) else { return };
        if !self.agent.memory.told_live.contains(&module) {
            self.agent.journal.tell([Notice::shown_live(&module)]);
            self.agent.memory.told_live.push(module);
        }
    }

    pub fn show_writing(&self, writing: Writing<'_>) {
        if let Some(module) = self.live_module() {
            module.call(|module| module.on_writing(self.agent.port.name(), writing, &self.state.context));
        }
    }

    /// Offers and posts every piece that has been routed.
    pub async fn speak(&mut self) {
        while let Some(step) = self.route(|routing| routing.next_step()) {
            match step {
                Step::Offer(piece) => self.offer(&piece),
                Step::Post(piece, to) => {
                    // A round's pieces share one fate, so they meet their streams in order.
                    let live = self.live.pop_front_if(|_| piece.form == Form::Plain).filter(EarlySpeech::has_streamed);
                    let outcome = self.post(&piece.text, &to, live).await;
                    if let Outcome::Delivered { message_id: Some(id), .. } = &outcome {
                        self.state.notes.post_ids.push((piece.id.index, id.clone()));
                    }
                    self.route(|routing| routing.posted(piece.id, delivery(&outcome)));
                }
            }
        }
    }

    pub async fn post(&mut self, text: &str, to: &Destination, mut live: Option<EarlySpeech>) -> Outcome {
        self.stage_post();
        if self.state.end.is_some() {
            self.wait_for_disk().await;
        }
        let via = Via::Speech(&mut self.state.notices, live.as_mut());
        let outcome = self.agent.gate.publish(to, text, via, &mut self.agent.journal).await;
        if let Some(stream) = live {
            self.end_stream(stream, stream_ending(&outcome));
        } else if matches!(outcome, Outcome::Delivered { partial: false, .. }) {
            self.outgoing.delivered(&to.channel, text);
        }
        outcome
    }

    fn offer(&mut self, piece: &Piece<Destination>) {
        let agent = self.agent.port.name();
        let places = self.agent.hub.modules.offer(agent, &piece.text, piece.is_final, &self.state.context);
        let (id, named) = (piece.id, || places.iter().map(|place| place.trim()).filter(|place| !place.is_empty()));
        for place in named().map(Logged) {
            match piece.fate {
                Fate::NoChannel => tracing::info!(%agent, piece = %id, %place, "[routeSpeech] shown, with no channel"),
                Fate::Held(_) => tracing::info!(%agent, piece = %id, %place, "[speechRouted] shown, and held"),
                _ => tracing::debug!(%agent, piece = %id, %place, "[speechRouted] shown"),
            }
        }
        if piece.fate == Fate::NoChannel && named().next().is_none() {
            tracing::info!(%agent, piece = %id, "[routeSpeech] no locus, and no module showed it");
            let (conversation_id, turn_id) = self.ids();
            self.agent.hub.trace(Trace::SpeechUndeliverable { conversation_id, turn_id });
        }
        self.route(|routing| routing.shown(piece.id, places));
    }

    /// The module that sees this turn's words as they are written: the one that opened it, if it wants to, and only
    /// in the modes where no prefix can keep words from it.
    fn live_module(&self) -> Option<&Loaded> {
        let routing = &self.state.routing;
        let is_plain = matches!(routing.mode(), Mode::Locus | Mode::Locked) && routing.kind() == TurnKind::Private;
        self.agent.hub.modules.live(&self.state.context.opened_by).filter(|_| is_plain)
    }
}
