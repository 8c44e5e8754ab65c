//! Takes in an event that replaces or withdraws an earlier one of its subject.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use mcpl_proto::{Coalesce, CoalesceOutcome, Coalesced};

use super::dispatcher::Placed;
use super::{Agent, Dispatcher};
use crate::attention::{Earlier, Subject};
use crate::spec::LONGEST_DEBOUNCE;
use crate::store::format::{self, HOST, Receipt};
use crate::store::{StoreError, Write};
use crate::types::{Message, Source, Tag, digest, hex_digest};

/// How long a retry gets its first answer again. The protocol asks for an hour, and a clock may run fast.
const RETRY_WINDOW: SignedDuration = SignedDuration::from_hours(2);

/// One server's coalesced events, which it takes one at a time.
pub(super) struct Coalescer {
    server: Arc<str>,
    /// `None` until the first such event.
    receipts: Option<Receipts>,
}

/// The answers that a retry may ask for again, by a digest of the event's id.
#[derive(Default)]
struct Receipts {
    answers: HashMap<String, Coalesced>,
    by_age: BTreeSet<(Timestamp, String)>,
}

pub(super) struct Occurrence {
    pub event_id: String,
    pub coalesce: Coalesce,
    pub placed: Placed,
}

impl Coalescer {
    pub fn new(server: Arc<str>) -> Self {
        Self { server, receipts: None }
    }

    /// One commit takes the earlier event out, and stores this one with its answer.
    pub async fn take(
        &mut self,
        dispatcher: &Dispatcher,
        agent: &Arc<Agent>,
        occurrence: Occurrence,
    ) -> Result<Coalesced, StoreError> {
        let Occurrence { event_id, coalesce, mut placed } = occurrence;
        let receipts = match &mut self.receipts {
            Some(receipts) => receipts,
            empty => empty.insert(Receipts::load(agent, &self.server).await?),
        };
        let event = hex_digest(&event_id);
        if let Some(answer) = receipts.answers.get(&event) {
            return Ok(answer.clone());
        }

        let subjects = &agent.resources.attention.subjects;
        let subject = subject_of(&self.server, &coalesce, &placed.message);
        let earlier = subjects.withdraw(subject, coalesce.initial);
        let outcome = outcome(&coalesce, &earlier, &placed.message);
        let answer =
            Coalesced { outcome, prior_event_id: earlier.unread.as_ref().and_then(|unread| unread.event_id.clone()) };
        let now = agent.resources.runtime.clock.now();
        let mut writes = receipts.expire(&self.server, now);
        let receipt = Receipt { answer: answer.clone(), at: now };
        writes.push(format::put(&HOST.into(), &(self.server.clone(), event.clone()), Some(&receipt)));
        let replaced = earlier.unread.as_ref().and_then(|unread| unread.id);
        writes.extend(replaced.into_iter().flat_map(|id| [Write::Done(id), Write::Hide(id)]));

        take_over(&mut placed.message, &earlier, coalesce.retract);
        // A subject may well go back to what it said before.
        placed.fingerprint.take_if(|_| earlier.latest.is_some());
        if !coalesce.retract {
            subjects.add(subject, event_id, &mut placed.message);
        }
        let is_shown = !matches!(outcome, CoalesceOutcome::Retracted | CoalesceOutcome::Consumed);
        let stored = dispatcher.admit(agent, Vec::from_iter(is_shown.then_some(placed)), writes).await;
        let ids = stored.inspect_err(|_| subjects.restore(subject, earlier))?;
        ids.last().copied().flatten().into_iter().for_each(|id| subjects.note_stored(subject, id));
        receipts.add(event, receipt);
        Ok(answer)
    }
}

impl Receipts {
    async fn load(agent: &Agent, server: &Arc<str>) -> Result<Self, StoreError> {
        let prefix = format::prefix_under::<Receipt>(server);
        let mut receipts = Self::default();
        for ((_, event), receipt) in format::load_by_prefix::<Receipt>(&*agent.store, HOST, &prefix).await? {
            receipts.add(event, receipt);
        }
        Ok(receipts)
    }

    fn add(&mut self, event: String, Receipt { answer, at }: Receipt) {
        self.by_age.insert((at, event.clone()));
        self.answers.insert(event, answer);
    }

    /// Forgets the old ones, and gives the writes that do the same in the store.
    fn expire(&mut self, server: &Arc<str>, now: Timestamp) -> Vec<Write> {
        let mut writes = Vec::new();
        while self.by_age.first().is_some_and(|(at, _)| at.duration_until(now) > RETRY_WINDOW)
            && let Some((_, event)) = self.by_age.pop_first()
        {
            self.answers.remove(&event);
            writes.push(format::put::<Receipt>(&HOST.into(), &(server.clone(), event), None));
        }
        writes
    }
}

/// A push is in a channel's scope only if its `coalesce` says so, whatever its origin names.
fn subject_of(server: &str, coalesce: &Coalesce, message: &Message) -> Subject {
    let scope = match (&message.cause.source, &coalesce.channel_id) {
        (Source::Push { feature_set, .. }, None) => ("feature set", Some(feature_set.as_str())),
        _ => ("channel", message.cause.reply_to.as_ref().map(|to| &*to.channel.channel)),
    };
    digest(&(server, scope, &coalesce.key))
}

fn outcome(coalesce: &Coalesce, earlier: &Earlier, message: &Message) -> CoalesceOutcome {
    match (coalesce.retract, earlier.may_have_been_read) {
        (false, _) if earlier.unread.is_some() => CoalesceOutcome::Replaced,
        (false, false) => CoalesceOutcome::First,
        (false, true) => CoalesceOutcome::Appended,
        (true, false) => CoalesceOutcome::Retracted,
        (true, true) if message.content.is_empty() => CoalesceOutcome::Consumed,
        (true, true) => CoalesceOutcome::Noted,
    }
}

/// Gives a message what it keeps of the earlier ones.
fn take_over(message: &mut Message, earlier: &Earlier, is_retraction: bool) {
    let Some(latest) = earlier.latest.as_deref() else { return };
    if latest.cause.audience.is_private() {
        message.cause.audience = latest.cause.audience.clone();
    }
    let is_replacement = earlier.unread.is_some() && !is_retraction;
    // Or a subject that keeps changing would never be out of its debounce.
    if is_replacement
        && latest.cause.timestamp.duration_until(message.cause.timestamp).unsigned_abs() <= LONGEST_DEBOUNCE
    {
        message.cause.timestamp = latest.cause.timestamp;
    }
    if !is_version_of(message, latest) {
        return;
    }
    message.author.clone_from(&latest.author);
    message.external_id.clone_from(&latest.external_id);
    message.cause.reply_to.clone_from(&latest.cause.reply_to);
    if is_replacement {
        // An edit wakes nobody, so a question that was edited while it waited would go unanswered.
        message.tags.remove(Tag::Edited.as_str());
        message.tags.extend(latest.tags.iter().cloned());
        message.cause.source = latest.cause.source.clone();
        message.cause.standing = message.cause.standing.max(latest.cause.standing);
        message.metadata = latest.metadata.clone().or(message.metadata.take());
    } else if !is_retraction {
        // Whatever its server calls it, it is no new message, and so no answer to the host's question.
        message.tags.insert(Tag::Edited.as_str().into());
    }
}

/// Whether both are of one chat message. A key may also span several, or none.
fn is_version_of(message: &Message, latest: &Message) -> bool {
    let is_in = |message: &Message| message.cause.reply_to.as_ref().map(|to| to.channel.clone());
    let has_other_author = message
        .author
        .as_ref()
        .is_some_and(|author| Some(&author.id) != latest.author.as_ref().map(|author| &author.id));
    latest.external_id.as_ref().is_some_and(|id| message.external_id.as_ref().is_none_or(|own| own == id))
        && is_in(message) == is_in(latest)
        && message.cause.audience == latest.cause.audience
        && !has_other_author
}
