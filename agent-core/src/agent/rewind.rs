//! Sets the latest exchange aside, after a refusal or at the operator's order.

use prose_routing::Notice;

use super::{Agent, LastTurn};
use crate::message::{Follows, Message};
use crate::store::{MessageId, StoreError};

impl Agent {
    pub(super) async fn rewind(&mut self, if_running: Option<Notice>) -> Result<(), StoreError> {
        self.journal.rewind(if_running).await?;
        // What the agent was told of routing, and by hooks, may have gone with the exchange.
        self.memory.router.forget_told();
        self.memory.injected.clear();
        self.memory.told_live.clear();
        self.stage_memory();
        Ok(())
    }

    /// Carries out the operator's order: one rewind, and a retry with the latest turn's causes.
    pub(super) async fn unstick(&mut self, order: MessageId) -> Result<(), StoreError> {
        // Wakes that crashes parked never reached history, so there is nothing to rewind for them.
        if self.inbox.aside() > 0 {
            self.forgive_crashes();
            self.inbox.close([order], &mut self.journal);
            return Ok(());
        }
        if self.last_turn.is_some() {
            self.rewind(None).await?;
        }
        let retry = self.inbox.get(&order).map(|order| order.message.clone());
        self.inbox.close([order], &mut self.journal);
        if let (Some(retry), Some(LastTurn { opened_by, wakes })) = (retry, &self.last_turn) {
            // The retry takes the place of whatever else would have carried that turn on.
            self.inbox.close(wakes.iter().copied(), &mut self.journal);
            self.inbox.discard(&mut self.journal, |waiting| waiting.message.follows.is_some());
            let follows = Follows { opened_by: opened_by.clone(), opening: None };
            self.journal.stage(self.port.admit(&Message { follows: Some(follows.into()), ..retry }, None));
        }
        Ok(())
    }
}
