//! A message in a conversation's queue.

use jiff::Timestamp;
use tokio::time::Instant;

use crate::spec::LONGEST_DEBOUNCE;
use crate::store::Lane;
use crate::types::{Clock, Decision, Effect, Message, MessageId, OpenedBy, Reason, WakeReason};

#[derive(Clone, Debug)]
pub(crate) struct Waiting {
    pub id: MessageId,
    pub lane: Lane,
    pub(super) bytes: usize,
    pub message: Message,
    /// What a turn that it opens is opened by.
    pub opened_by: OpenedBy,
    /// In history, and owed a turn that ends well.
    pub is_read: bool,
    /// Whether an earlier run of the host stored it.
    pub is_left_over: bool,
    pub(super) loaded_at: Instant,
    /// When it was first due. `None` if it wakes nobody.
    pub(super) wakes_at: Option<Instant>,
    /// When it has waited as long as a debounced message may.
    pub(super) overdue_at: Instant,
    pub(super) failed: Option<Failed>,
}

/// The turns on a wake that have failed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Failed {
    pub times: usize,
    /// `None` if it is parked.
    pub retry_at: Option<(Instant, Timestamp)>,
}

impl Waiting {
    pub fn new(id: MessageId, lane: Lane, message: Message, clock: &Clock) -> Self {
        let mut cause = message.cause.clone();
        cause.message = (cause.reason == Reason::Message).then_some(id);
        let opened_by = match &message.follows {
            Some(earlier) => earlier.opened_by.followed_by(cause),
            None => OpenedBy::new(cause),
        };
        let arrived = message.cause.timestamp;
        Self {
            id,
            lane,
            bytes: 0,
            opened_by,
            is_read: false,
            is_left_over: false,
            loaded_at: Instant::now(),
            wakes_at: message.wakes_at.map(|at| clock.end_of(arrived, at)),
            overdue_at: clock.end_of(arrived, arrived.checked_add(LONGEST_DEBOUNCE).unwrap_or(Timestamp::MAX)),
            failed: None,
            message,
        }
    }

    pub fn wakes(&self) -> bool {
        self.wakes_at.is_some()
    }

    pub fn has_failed(&self) -> bool {
        self.failed.is_some()
    }

    pub fn is_parked(&self) -> bool {
        self.failed.is_some_and(|failed| failed.retry_at.is_none())
    }

    /// The rule that debounced it, until a turn has taken it.
    pub fn batch(&self) -> Option<&str> {
        match &self.message.wake {
            Some(Decision { effect: Effect::Debounced, by: WakeReason::Rule(rule) })
                if self.wakes() && !self.is_read && self.failed.is_none() =>
            {
                Some(rule)
            }
            _ => None,
        }
    }

    /// The operator's order, as against the retry that it becomes.
    pub fn is_unstick_order(&self) -> bool {
        self.message.cause.reason == Reason::Unstick && self.message.follows.is_none()
    }
}
