//! Gathers a turn's record as the turn runs. It rides on commits that are made anyway.

use std::sync::Arc;

use channel_registry::{ChannelRef, Outcome};
use jiff::Timestamp;
use parking_lot::Mutex;
use prose_routing::{Fate, Form, Piece};
use serde::{Deserialize, Serialize};

use super::{Turn, TurnState};
use crate::clock::Clock;
use crate::json::encode;
use crate::message::Destination;
use crate::port::Port;
use crate::record::{Place, Speech, SpeechFate, Timings, TurnEnding, TurnRecord};
use crate::store::{MessageId, Write};

/// What the record needs, and the rest of a turn's state does not hold.
#[derive(Default, Serialize, Deserialize)]
pub struct Notes {
    agent: String,
    incarnation: String,
    pub read: Vec<MessageId>,
    /// Each with the number of pieces of plain speech that came before it.
    sends: Vec<(usize, Speech)>,
    /// The server's id for each piece that it named, by the piece's position.
    pub post_ids: Vec<(usize, String)>,
    pub tools: Vec<String>,
    pub notices: Vec<String>,
    pub timings: Timings,
}

/// The running turn's timings, which the gate and its streams share with the turn.
#[derive(Clone)]
pub struct Stopwatch(Clock, Arc<Mutex<Timings>>);

impl Notes {
    pub fn new(port: &Port, message: Timestamp) -> Self {
        let (agent, incarnation) = (port.name().to_owned(), port.key.to_string());
        Self { agent, incarnation, timings: Timings { message, ..Timings::default() }, ..Self::default() }
    }
}

impl Stopwatch {
    pub fn new(clock: Clock) -> Self {
        Self(clock, Arc::default())
    }

    /// Only the first mark of each kind counts.
    pub fn mark(&self, moment: fn(&mut Timings) -> &mut Option<Timestamp>) {
        moment(&mut self.1.lock()).get_or_insert_with(|| self.0.now());
    }

    pub fn set(&self, timings: Timings) {
        *self.1.lock() = timings;
    }

    pub fn read(&self) -> Timings {
        *self.1.lock()
    }
}

impl Turn<'_> {
    /// Notes a tool's send before it is made, so that a crash leaves a trace of it.
    pub fn begin_send(&mut self, tool: &str, text: &str, to: Option<&Destination>) {
        let place = to.map(|to| place(to, self.agent.hub.lock().describe(&to.channel)));
        self.state.notes.sends.push((self.state.routing.ledger().len(), Speech::new(Some(tool), text, place)));
    }

    /// Gives the latest send its fate, unless it has one.
    pub fn end_send(&mut self, outcome: &Outcome) {
        if let Some((_, send)) = self.state.notes.sends.last_mut().filter(|(_, send)| send.fate == SpeechFate::Sending)
        {
            send.settle(outcome);
        }
    }

    /// For a send whose call has ended without reaching a server.
    pub fn fail_unmade_send(&mut self, why: &str) {
        self.end_send(&Outcome::Failed { reason: why.to_owned(), detail: None });
    }

    /// The record of the turn that has just ended.
    pub fn record(&mut self, pieces: &[Piece<Destination>], ending: TurnEnding) -> TurnRecord {
        self.agent.gate.stopwatch.mark(|at| &mut at.receipt);
        let state = self.agent.hub.lock();
        let mut record = self.state.record(pieces, |channel| state.describe(channel));
        (record.ending, record.timings) = (ending, self.agent.gate.stopwatch.read());
        for cut in record.speech.iter_mut().filter(|speech| speech.fate == SpeechFate::Sending) {
            (cut.fate, cut.reason) = (SpeechFate::Unknown, Some("the host restarted before it had an answer".into()));
        }
        record
    }

    pub fn store_record(&mut self, mut record: TurnRecord) {
        if !self.agent.port.is_ephemeral() {
            return self.agent.journal.stage(record.write());
        }
        // A run's message numbers are those of its own store, which ends with it.
        (record.wakes, record.read) = Default::default();
        record.causes.iter_mut().for_each(|cause| cause.message = None);
        drop(self.agent.hub.store.commit(vec![record.write()]));
    }
}

impl TurnState {
    /// The record so far.
    pub fn record(&self, pieces: &[Piece<Destination>], name: impl Fn(&ChannelRef) -> String) -> TurnRecord {
        let Notes { agent, incarnation, read, sends, post_ids, tools, notices, timings } = &self.notes;
        let mut plain: Vec<_> = pieces.iter().map(|piece| speech(piece, &name)).collect();
        for (at, id) in post_ids {
            plain.get_mut(*at).into_iter().for_each(|speech| speech.post_id = Some(id.clone()));
        }
        let mut speech: Vec<_> = sends.iter().cloned().chain(plain.into_iter().enumerate()).collect();
        speech.sort_by_key(|(at, _)| *at);
        TurnRecord {
            agent: agent.clone(),
            incarnation: incarnation.clone(),
            turn_id: self.context.turn_id.clone(),
            causes: self.context.opened_by.causes().to_vec(),
            wakes: self.wakes.clone(),
            read: read.clone(),
            mode: self.routing.mode(),
            kind: self.routing.kind(),
            speech: speech.into_iter().map(|(_, speech)| speech).collect(),
            tools: tools.clone(),
            notices: notices.clone(),
            receipt: None,
            ending: TurnEnding::Running,
            follow_on: None,
            rewinds: self.rewinds,
            usage: self.usage,
            timings: *timings,
        }
    }
}

impl TurnRecord {
    /// The write that adds it to a store's ledger.
    pub fn write(&self) -> Write {
        let posts = self.speech.iter().filter_map(|speech| speech.post_id.clone()).collect();
        Write::Ledger { agent: self.agent.as_str().into(), record: encode(self), messages: self.messages(), posts }
    }

    /// The record so far, from the stored state of a turn that has not ended.
    #[cfg(feature = "sqlite")]
    pub(crate) fn of_running(stored: &str) -> Result<Self, crate::store::StoreError> {
        let state: TurnState = crate::json::decode("turn", stored)?;
        Ok(state.record(state.routing.ledger(), ChannelRef::to_string))
    }
}

fn place(to: &Destination, name: String) -> Place {
    Place { channel: to.channel.clone(), thread: to.thread.clone(), name }
}

fn speech(piece: &Piece<Destination>, name: impl Fn(&ChannelRef) -> String) -> Speech {
    use prose_routing::Reason::{Bounced, ExplicitSend, NoDestination};
    let (fate, reason) = match &piece.fate {
        Fate::Queued | Fate::Posting => (SpeechFate::Sending, None),
        Fate::Attempted(delivery) => SpeechFate::after(delivery.clone()),
        Fate::Held(ExplicitSend) => (SpeechFate::Held, Some("a send tool may already have said it".into())),
        Fate::Held(NoDestination) => (SpeechFate::Held, Some("it had no destination".into())),
        Fate::Held(Bounced) => (SpeechFate::Held, Some("it bounced".into())),
        Fate::Bounced(why) => (SpeechFate::Bounced, Some(why.clone())),
        Fate::Private => (SpeechFate::Private, None),
        Fate::Returned => (SpeechFate::Returned, None),
        Fate::NoChannel => (SpeechFate::NoChannel, None),
        Fate::Suppressed => (SpeechFate::Suppressed, None),
        Fate::Abandoned => (SpeechFate::Abandoned, None),
    };
    let destination = piece.destination.as_ref().map(|to| place(to, name(&to.channel)));
    Speech {
        fate,
        reason,
        draft: piece.draft.clone(),
        resends: piece.resends.clone(),
        shown_in: piece.places.clone(),
        ..Speech::new((piece.form == Form::Resend).then_some("drafts"), &piece.text, destination)
    }
}
