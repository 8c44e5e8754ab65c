//! The end of a turn: its receipt, its record, and the wake that follows it.

use std::time::Duration;

use jiff::Timestamp;
use prose_routing::{Ending, Fate, Finished, Notice, Opening, one_line};

use super::{Cut, End, Turn};
use crate::agent::{Agent, LastTurn};
use crate::cause::Reason;
use crate::hub::RunState;
use crate::keys;
use crate::message::{Destination, Follows, Message};
use crate::record::{TurnEnding, TurnRecord};
use crate::trace::Trace;

/// What a turn leaves for the caller of an ephemeral run.
#[derive(Default)]
pub(crate) struct Ended {
    /// The speech that had no channel.
    pub returned: String,
    pub failure: Option<String>,
    /// Word of posts that went wrong too late for the agent to read it.
    pub unread: Vec<Notice>,
}

impl Turn<'_> {
    pub async fn finish(mut self, result: Result<End, Cut>) -> Ended {
        self.typing.stop();
        self.outgoing.complete();
        let is_stopping = self.agent.hub.is_stopping();
        let mut ended = Ended { failure: result.as_ref().err().map(Cut::to_string), ..Ended::default() };
        let ending = match &result {
            // The next run goes on from the stored rounds.
            Err(Cut::Halted) if is_stopping && self.state.rounds > 0 => None,
            Err(Cut::Halted | Cut::Postponed) => Some(Ending::Interrupted),
            Err(cut) => Some(Ending::Failed(cut.to_string())),
            Ok(End::Reply) => Some(Ending::Completed),
            Ok(End::Tool) => Some(Ending::ByTool),
            Ok(End::CutOff) => Some(Ending::CutOff),
        };
        let mut retry_at = None;
        match &result {
            Err(Cut::Halted) if is_stopping => {}
            Err(Cut::Postponed) => {}
            Ok(_) | Err(Cut::Halted) => {
                self.agent.inbox.close(self.state.wakes.iter().copied(), &mut self.agent.journal)
            }
            Err(cut) => retry_at = self.put_off(cut),
        }
        self.agent.note_ended(&self.state.wakes);
        if is_stopping {
            // Only crashes count against a turn.
            self.state.restarts = 0;
        }
        self.flush_notices();
        self.stage();
        let mut closing = Vec::new();
        if let Some(ending) = ending {
            let how = match &ending {
                Ending::Completed if self.state.routing.is_skipped() => TurnEnding::Skipped,
                Ending::Completed => TurnEnding::Completed,
                Ending::ByTool => TurnEnding::ByTool,
                Ending::CutOff => TurnEnding::CutOff,
                Ending::Interrupted => TurnEnding::Interrupted,
                Ending::Failed(reason) => TurnEnding::Failed { reason: reason.clone(), retry_at },
            };
            let finished = self.route(|routing| routing.finish(ending));
            closing = finished.notices.clone();
            self.unread.extend(closing.iter().filter(|notice| !notice.quotes().is_empty()).cloned());
            let mut record = self.record(&finished.ledger, how);
            record.receipt = finished.receipt.as_ref().map(Notice::to_string);
            let others = closing.iter().filter(|&notice| Some(notice) != finished.receipt.as_ref());
            record.notices.extend(others.map(Notice::to_string));
            self.conclude(finished, record, &mut ended);
        }
        if let Err(error) = self.agent.journal.commit().await {
            let notices: Vec<_> = closing.iter().map(Notice::as_str).collect();
            tracing::error!(agent = %self.agent.port.name(), ?notices, "cannot store the end of a turn: {error}");
        }
        ended.unread = std::mem::take(&mut self.unread);
        ended
    }

    fn conclude(&mut self, finished: Finished<Destination>, mut record: TurnRecord, ended: &mut Ended) {
        let Finished { ledger, notices, follow_on, wake_in_seconds, text, if_rewound, .. } = finished;
        let (now, agent, context) = (self.agent.hub.clock.now(), &mut *self.agent, &self.state.context);
        if agent.port.is_ephemeral() {
            let returned = ledger.iter().filter(|piece| piece.fate == Fate::Returned).map(|piece| piece.text.as_str());
            ended.returned = returned.collect::<Vec<_>>().join("\n");
        } else if ended.failure.is_none() {
            agent.hub.modules.turn_spoke(agent.port.name(), &text, context);
        }
        agent.journal.tell(notices);
        agent.journal.end_turn(if_rewound);

        let is_paused = *agent.hub.run_state.borrow() == RunState::Paused;
        // An interruption during the last posts comes too late to cut the turn short, but not to end the run of them.
        let is_stopped = agent.gate.is_interrupted();
        let is_unasked = |opening: &Opening<_>| matches!(opening.cause, prose_routing::Cause::AutoContinue { .. });
        if let Some(opening) = follow_on.filter(|opening| !(is_stopped || is_paused && is_unasked(opening))) {
            let reason = match opening.cause {
                prose_routing::Cause::Bounce => Reason::Bounce,
                prose_routing::Cause::Asked => Reason::Asked,
                _ => Reason::AutoContinue,
            };
            record.follow_on = Some(reason);
            let follows = Follows { opened_by: context.opened_by.clone(), opening: Some(opening) };
            agent.wake_itself(
                Message { follows: Some(follows.into()), ..Message::wake(reason, None, now) },
                Duration::ZERO,
            );
        }
        if let Some(seconds) = wake_in_seconds {
            let alarm = Message::wake(Reason::SelfWake, Notice::self_wake(seconds), now);
            match agent.may_wake_itself() {
                Ok(()) => _ = agent.wake_itself(alarm, Duration::from_secs(seconds)),
                Err(refusal) => agent.journal.tell([refusal]),
            }
        }
        let last_turn = LastTurn { opened_by: context.opened_by.clone(), wakes: self.state.wakes.clone() };
        agent.journal.set(keys::LAST_TURN, agent.last_turn.insert(last_turn));
        agent.memory.last_turn_at = Some(now);
        agent.stage_memory();
        agent.journal.unset(keys::TURN);
        self.store_record(record);
    }

    /// Says when the turn is tried again, if a time is set.
    fn put_off(&mut self, cut: &Cut) -> Option<Timestamp> {
        let ((conversation_id, turn_id), reason) = (self.ids(), cut.to_string());
        let may_pass = !matches!(cut, Cut::Model(error) if !error.kind.may_pass()) && !matches!(cut, Cut::Restarts);
        let wait = self.agent.inbox.put_off(&self.state.wakes, may_pass && !self.agent.port.is_ephemeral());
        let next = match wait {
            _ if self.agent.port.is_ephemeral() => "It is not tried again.".to_owned(),
            Some(wait) => format!("It will be tried again in {} min.", wait.as_secs() / 60),
            None => "It will be tried again at the next message there, or after a restart.".to_owned(),
        };
        tracing::error!(agent = %conversation_id, "a turn failed: {}. {next}", one_line(reason.trim_end_matches('.')));
        self.agent.hub.trace(Trace::InferenceFailed { conversation_id, turn_id, reason });
        wait.map(|wait| self.agent.hub.clock.after(wait))
    }
}

impl Agent {
    pub fn may_wake_itself(&self) -> Result<(), Notice> {
        let turns = self.memory.unprompted_turns;
        if turns / 10 < self.port.config.limits.self_wakes.max(1) { Ok(()) } else { Err(Notice::timer_refused(turns)) }
    }

    /// Stages a wake of the agent's own making, and gives its wait. A long run of them is slowed down.
    pub fn wake_itself(&mut self, mut message: Message, mut wait: Duration) -> Duration {
        let limits = &self.port.config.limits;
        if self.memory.unprompted_turns >= limits.self_wakes {
            wait = wait.max(limits.slow_self_wake);
        }
        if !wait.is_zero() {
            message.wakes_at = Some(self.hub.clock.after(wait));
        }
        self.journal.stage(self.port.admit(&message, None));
        wait
    }
}
