//! Carries out what routing decides for a turn's plain speech.

use channel_registry::Outcome;
use prose_routing::{Delivery, Fate, Piece, Step};

use super::gate::Via;
use super::turn::Turn;
use crate::message::Destination;
use crate::trace::Logged;

impl Turn<'_> {
    /// Offers and posts every piece that has been routed.
    pub async fn speak(&mut self) {
        while let Some(step) = self.state.routing.next_step() {
            match step {
                Step::Offer(piece) => self.offer(&piece),
                Step::Post(piece, to) => {
                    let delivery = self.post(&piece.text, &to).await;
                    self.state.routing.posted(piece.id, delivery);
                }
            }
        }
    }

    fn offer(&mut self, piece: &Piece<Destination>) {
        let agent = &self.agent.config.name;
        let places = self.agent.hub.modules.offer(agent, &piece.text, piece.is_final, &self.state.context);
        for place in &places {
            tracing::debug!(%agent, piece = %piece.id, place = %Logged(place), "speech was shown");
        }
        if places.is_empty() && piece.fate == Fate::NoChannel {
            tracing::info!(%agent, piece = %piece.id, "speech had no locus, and no module showed it");
        }
        self.state.routing.shown(piece.id, places);
    }

    async fn post(&mut self, text: &str, to: &Destination) -> Delivery {
        self.stage();
        match self.agent.gate.publish(to, text, Via::Speech(&mut self.state.notices), &mut self.agent.journal).await {
            Outcome::Delivered { partial: false, .. } => {
                self.outgoing.delivered(&to.channel, text);
                Delivery::Delivered
            }
            Outcome::Delivered { partial: true, .. } => Delivery::Unknown("the server posted only part of it".into()),
            outcome if outcome.is_notified() => Delivery::SentUnconfirmed,
            Outcome::Failed { reason, .. } => Delivery::Failed(reason),
            Outcome::Unknown { reason, .. } => Delivery::Unknown(reason),
        }
    }
}
