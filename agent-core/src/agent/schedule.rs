//! What an agent does next, and when to look again.

use std::collections::BTreeSet;
use std::time::Duration;

use channel_registry::{Refusal, Use};
use prose_routing::LocusRule;
use tokio::time::Instant;

use super::Agent;
use super::inbox::Waiting;
use super::turn::SERVER_PATIENCE;
use crate::cause::{Reason, Source};
use crate::hub::{RunState, State};
use crate::message::{Destination, Message};
use crate::port::Role;
use crate::store::MessageId;

/// How long after the start a reply that the last run owed waits for its channel to be registered again.
const CHANNEL_PATIENCE: Duration = Duration::from_secs(30);

pub(super) enum Next {
    Resume,
    /// The cut turn makes way for other conversations, and is taken up once its channel is back.
    Postpone,
    Open(MessageId),
    Unstick(MessageId),
}

impl Agent {
    pub(super) fn next_in(&self, state: &mut State) -> Option<Next> {
        if self.hub.started.elapsed() <= CHANNEL_PATIENCE {
            self.restore_placeholders(state);
        }
        self.next(|to| self.is_back(state, to))
    }

    /// A reply that the last run owed goes ahead only once its channel `is_back`.
    pub(super) fn next(&self, is_back: impl Fn(Option<&Destination>) -> bool) -> Option<Next> {
        if *self.hub.run_state.borrow() != RunState::Running {
            return None;
        }
        // The cut turn's history may end in a call, so nothing can go before it.
        let Some(turn) = &self.cut_turn else { return self.next_wake(is_back) };
        if !turn.has_more_to_say() || is_back(turn.routing.default_destination()) {
            return Some(Next::Resume);
        }
        self.next_wake(is_back).filter(|_| self.hub.started.elapsed() >= SERVER_PATIENCE).map(|_| Next::Postpone)
    }

    /// This wake, and every other that may share its turn.
    pub(super) fn wakes_sharing(&self, first: MessageId) -> Vec<MessageId> {
        let Some(first) = self.inbox.get(&first) else { return Vec::new() };
        let sharing = |first: &'_ Waiting| -> Vec<&Waiting> {
            self.inbox.all().filter(|other| other.id == first.id || self.shares_turn(first, other)).collect()
        };
        let mut taken = sharing(first);
        // An ambient batch spans the channels that no other wake is about to bring a turn to.
        if taken.iter().all(|waiting| waiting.opened_by.is_ambient()) {
            let (ambient, others): (Vec<_>, Vec<_>) =
                self.inbox.all().filter(|waiting| waiting.is_due()).partition(|waiting| waiting.opened_by.is_ambient());
            let is_free =
                |waiting: &&Waiting| others.iter().all(|other| other.opened_by.topic() != waiting.opened_by.topic());
            taken.extend(ambient.into_iter().filter(is_free));
        }
        taken.iter().map(|waiting| waiting.id).collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn shares_turn(&self, first: &Waiting, other: &Waiting) -> bool {
        let may_merge =
            |waiting: &Waiting| !waiting.opened_by.is_private() && !waiting.opened_by.origin().reason.is_heartbeat();
        let merges_channels = self.port.config.locus_rule == LocusRule::LatestInbound
            && self.port.role == Role::Resident
            && may_merge(first)
            && may_merge(other);
        other.wakes()
            && (!other.is_timer_running() || other.batch().is_some())
            && (merges_channels || first.opened_by.topic() == other.opened_by.topic())
    }

    fn is_back(&self, state: &State, to: Option<&Destination>) -> bool {
        let refusal = to.and_then(|to| state.registry.permit(&to.channel, Use::Publish).err());
        !matches!(refusal, Some(Refusal::Offline(_) | Refusal::NotBack(_) | Refusal::Removed(_)))
            || self.hub.started.elapsed() >= CHANNEL_PATIENCE
    }

    /// When the budget renews, or a wait for a channel ends. `is_held` says that a reply waits for its channel.
    pub(super) fn alarm(&self, is_held: bool) -> Option<Instant> {
        let patience = if self.hub.started.elapsed() < SERVER_PATIENCE { SERVER_PATIENCE } else { CHANNEL_PATIENCE };
        let renewal = self.hub.budget_renews_at(&self.port).map(|midnight| self.hub.clock.instant(midnight));
        [renewal, is_held.then(|| self.hub.started + patience)].into_iter().flatten().min()
    }

    /// Brings back the channels that the last run knew only from a push, since no server will register them.
    fn restore_placeholders(&self, state: &mut State) {
        let is_owed = |waiting: &&Waiting| waiting.id <= self.left_over && waiting.wakes();
        let messages = self.inbox.all().filter(is_owed).map(|waiting| &waiting.message);
        for Message { cause, label, author, tags, .. } in messages.filter(|message| message.in_placeholder) {
            let Some(Destination { channel, .. }) = &cause.reply_to else { continue };
            // Its first registrations come before this, in case it has declared the channel since.
            if state.servers.get(&channel.server).is_some_and(|server| server.has_started) {
                let dm_with = author.as_ref().filter(|_| tags.contains("chat:dm"));
                state.registry.placeholder(channel, label.as_deref(), dm_with);
            }
        }
    }

    fn next_wake(&self, is_back: impl Fn(Option<&Destination>) -> bool) -> Option<Next> {
        let is_cut = |waiting: &Waiting| self.cut_turn.as_ref().is_some_and(|turn| turn.wakes.contains(&waiting.id));
        let due = || self.inbox.all().filter(|waiting| waiting.is_due() && !is_cut(waiting));
        if let Some(unstick) = due().find(|waiting| waiting.is_unstick_order()) {
            return Some(Next::Unstick(unstick.id));
        }
        if let Some(barge_in) = due().find(|waiting| waiting.message.barges_in && waiting.id > self.left_over) {
            return Some(Next::Open(barge_in.id));
        }
        let (is_asleep, allowance) = (self.inbox.asleep_until().is_some(), self.hub.allowance(&self.port));
        let is_ready = |waiting: &&Waiting| {
            let origin = waiting.opened_by.origin();
            let is_operators = matches!(waiting.message.cause.source, Source::Module { .. });
            (is_operators || !is_asleep && allowance.admits(origin))
                && (waiting.id > self.left_over || is_back(origin.reply_to.as_ref()))
        };
        // Oldest first, unless that would put the operator and those who address the agent behind a flood.
        let is_flooded = self.inbox.is_flooded();
        let first = due().filter(is_ready).min_by_key(|waiting| (is_flooded.then_some(waiting.lane), waiting.id));
        first.map(|waiting| Next::Open(waiting.id))
    }
}

impl Waiting {
    /// The operator's order, as against the retry that it becomes.
    fn is_unstick_order(&self) -> bool {
        self.message.cause.reason == Reason::Unstick && self.message.follows.is_none()
    }
}
