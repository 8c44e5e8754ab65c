//! What an agent keeps in the store beside its history, and how it takes up where the last run stopped.

use std::sync::Arc;

use prose_routing::{Fate, Notice, Sent};

use super::crashes::Begun;
use super::gate::{Gate, notice_after_crash};
use super::history::journal::Journal;
use super::inbox::Inbox;
use super::tools::ToolOutput;
use super::turn::{Cut, Turn, TurnState};
use super::{Agent, Memory, STORE_RETRY};
use crate::hub::Hub;
use crate::json::decode;
use crate::keys;
use crate::port::Port;
use crate::store::StoreError;

/// A turn that the host keeps dying in, with no response in between, fails at the restart after this many.
const MOST_RESTARTS: u32 = 3;

const UNDER_WAY: &str = "The host restarted while this call was under way, so its outcome is unknown. \
                         Repeating it could do it twice.";

impl Agent {
    pub async fn load(hub: Arc<Hub>, port: Arc<Port>) -> Result<Self, StoreError> {
        let mut journal = Journal::new(&port);
        let (mut memory, mut cut_turn, mut last_turn) = (None::<Memory>, None::<Box<TurnState>>, None);
        let (mut drafts, mut heard) = (Vec::new(), Vec::new());
        let (mut begun, mut missed) = (Begun::default(), 0);
        for (key, value) in port.store.state(&port.key).await? {
            match key.as_str() {
                keys::MEMORY => memory = Some(decode("agent memory", &value)?),
                keys::BEGUN => begun = decode("count of crashes", &value)?,
                keys::MISSED => missed = decode("count of messages", &value)?,
                keys::TURN => cut_turn = Some(decode("turn", &value)?),
                keys::LAST_TURN => last_turn = Some(decode("turn", &value)?),
                _ if let Some(id) = key.strip_prefix(keys::DRAFT) => {
                    drafts.push((id.to_owned(), decode("draft", &value)?))
                }
                _ if let Some(notice) = notice_after_crash(&key, &value)? => {
                    heard.push(String::from(notice));
                    journal.unset(key);
                }
                _ => {}
            }
        }
        if let Some(parent) = port.parent.as_ref().filter(|_| memory.is_none()) {
            journal.inherit(parent).await?;
            journal.set(keys::MEMORY, &Memory::default());
        }
        let mut memory = memory.unwrap_or_default();
        drafts.into_iter().for_each(|(id, draft)| memory.router.drafts.restore(id, draft));
        match &mut cut_turn {
            Some(turn) => {
                begun.forget(&turn.wakes);
                turn.notices.extend(heard);
                journal.set(keys::TURN, turn);
            }
            None => journal.tell(heard),
        }
        let mut inbox = Inbox::new(missed);
        inbox.set_aside(begun.fatal());
        if inbox.aside() > 0 {
            let ids: Vec<_> = begun.fatal().map(|id| id.0).collect();
            tracing::error!(agent = %port.name(), messages = ?ids,
                "the host died twice in a turn on these messages, so they wait for an unstick or an orderly restart");
        }
        inbox.refresh(&port, &hub.clock, &mut journal).await?;
        let (gate, left_over) = (Gate::new(hub.clone(), port.clone()), inbox.newest());
        Ok(Self {
            port,
            hub,
            gate,
            journal,
            compactor: Default::default(),
            inbox,
            toolset: None,
            memory,
            cut_turn,
            last_turn,
            left_over,
            begun,
        })
    }

    pub(super) fn stage_memory(&mut self) {
        self.journal.set(keys::MEMORY, &self.memory);
        for (id, draft) in self.memory.router.drafts.take_changes() {
            match draft {
                Some(draft) => self.journal.set(format!("{}{id}", keys::DRAFT), &draft),
                None => self.journal.unset(format!("{}{id}", keys::DRAFT)),
            }
        }
    }
}

impl TurnState {
    /// Whether resuming it may post anything.
    pub fn has_more_to_say(&self) -> bool {
        self.end.is_none() || self.routing.ledger().iter().any(|piece| piece.fate == Fate::Queued)
    }
}

impl Turn<'_> {
    /// Commits, however long that takes. No later round could make up for a turn's last words.
    pub async fn wait_for_disk(&mut self) {
        let mut is_logged = false;
        while let Err(error) = self.agent.journal.commit().await {
            if !std::mem::replace(&mut is_logged, true) {
                tracing::error!(agent = %self.agent.port.name(), "a reply waits until it can be stored: {error}");
            }
            if tokio::time::timeout(STORE_RETRY, self.agent.gate.halted()).await.is_ok() {
                return;
            }
        }
    }

    /// Finishes a turn that a stop or a crash cut short. Nothing that may have happened is done again.
    pub async fn resume(mut self, is_postponed: bool) {
        self.route(|routing| routing.recover());
        if std::mem::take(&mut self.state.has_live_speech) {
            self.route(|routing| routing.abandon_unposted());
        }
        // Calls run in order, each after a commit, so only the first that has no result can have begun.
        let mut may_have_begun = true;
        while let Some(call) = self.state.open_calls.front() {
            if may_have_begun && call.is_send {
                self.route(|routing| routing.sent(Sent::Anywhere));
            }
            let why = if may_have_begun { UNDER_WAY } else { "The host restarted before this call ran." };
            self.close_call(ToolOutput::error(why));
            may_have_begun = false;
        }
        self.speak().await;
        self.state.restarts += 1;
        if is_postponed || self.state.end.is_none() && self.state.restarts > MOST_RESTARTS {
            self.finish(Err(if is_postponed { Cut::Postponed } else { Cut::Restarts })).await;
            return;
        }
        if self.state.end.is_none() {
            self.state.notices.push(Notice::turn_resumed().into());
        }
        self.flush_notices();
        // The count of restarts must outlast the next one. A disk that fails here fails the turn's next commit too.
        let _ = self.commit().await;
        self.run().await;
    }
}
