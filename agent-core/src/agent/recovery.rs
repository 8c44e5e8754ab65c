//! Takes up where the last run stopped.

use std::sync::Arc;

use prose_routing::{Notice, Round, Sent, is_send_tool};

use super::gate::{Gate, notice_after_crash};
use super::inbox::Inbox;
use super::journal::Journal;
use super::tools::ToolOutput;
use super::turn::{Turn, TurnState};
use super::{Agent, Memory, Port};
use crate::hub::Hub;
use crate::store::{StoreError, decode};

pub(super) const MEMORY_KEY: &str = "memory";
pub(super) const TURN_KEY: &str = "turn";

const UNDER_WAY: &str = "The host restarted while this call was under way, so its outcome is unknown. \
                         Repeating it could do it twice.";

impl Agent {
    pub async fn load(hub: Arc<Hub>, port: Arc<Port>) -> Result<Self, StoreError> {
        let mut journal = Journal::new(port.name.clone(), hub.store.clone());
        let (mut memory, mut cut_turn, mut heard) = (Memory::default(), None::<TurnState>, Vec::new());
        for (key, value) in hub.store.state(&port.name).await? {
            if key == MEMORY_KEY {
                memory = decode("agent memory", &value)?;
            } else if key == TURN_KEY {
                cut_turn = Some(decode("turn", &value)?);
            } else if let Some(notice) = notice_after_crash(&key, &value)? {
                heard.push(String::from(notice));
                journal.unset(key);
            }
        }
        match &mut cut_turn {
            Some(turn) => turn.notices.extend(heard),
            None => journal.tell(heard),
        }
        let mut inbox = Inbox::default();
        inbox.refresh(&*hub.store, &port.name).await?;
        let (config, left_over) = (port.config.clone(), inbox.newest());
        let gate = Gate::new(hub.clone(), config.clone());
        Ok(Self { port, config, hub, gate, journal, inbox, toolset: None, memory, cut_turn, left_over })
    }
}

impl Turn<'_> {
    /// Finishes a turn that a stop or a crash cut short. Nothing that may have happened is done again.
    pub async fn resume(mut self) {
        self.state.routing.recover();
        // Calls run in order, each after a commit, so only the first that has no result can have begun.
        let mut may_have_begun = true;
        while let Some(call) = self.state.open_calls.front() {
            if may_have_begun && is_send_tool(&call.name) {
                self.state.sends.push(Sent::Anywhere);
            }
            let why = if may_have_begun { UNDER_WAY } else { "The host restarted before this call ran." };
            self.close_call(ToolOutput::error(why));
            may_have_begun = false;
        }
        let sends = std::mem::take(&mut self.state.sends);
        self.state.routing.route([""; 0], Round { is_final: false, sends });
        self.speak().await;
        if !self.state.is_over {
            self.state.notices.push(Notice::turn_resumed().into());
        }
        self.flush_notices();
        // Opening the journal commits the results above, and the stored turn must not still be owed them.
        self.stage();
        self.run().await;
    }
}
