//! Which messages wake an agent. Those that do not are still read, in its next turn.

mod bots;
mod budget;
mod decision;
mod rules;

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::Mutex;

use self::bots::BotLoops;
pub(crate) use self::budget::{Allowance, Spending};
pub use self::decision::{Decision, Effect, Ground};
use self::rules::Counters;
pub use self::rules::{Behavior, Conditions, Filter, LONGEST_DEBOUNCE, Pattern, Rule, Rules, Scope};
use crate::cause::{Source, Standing};
use crate::hub::Hub;
use crate::message::Message;
use crate::port::Port;

/// An idle agent is rung after this many messages that do not wake it, so that it trims its backlog as it goes.
const QUIET_PER_RING: usize = 4096;

/// What deciding remembers. An agent shares it with its forks, and it starts afresh with the host.
#[derive(Default)]
pub(crate) struct Attention {
    counters: Mutex<Counters>,
    pub bots: Mutex<BotLoops>,
}

impl Hub {
    /// Decides whether and when a server's message wakes `agent`.
    pub(crate) fn decide_wake(&self, agent: &Port, message: &mut Message, is_opened_by_reply: bool) {
        let (rules, has) = (&agent.config.wake, |tag| message.tags.contains(tag));
        let is_looping = agent.attention.bots.lock().holds_back(message);
        let (allowance, at_once) = (self.allowance(agent), |decision| (decision, Duration::ZERO));
        let (mut decision, wait) = match () {
            () if message.barges_in => at_once(Decision { effect: Effect::Wakes, by: Ground::BargeIn }),
            () if has("chat:from-self") => at_once(Decision::deferred(Ground::OwnMessage)),
            () if rules.rules.is_empty() && is_opened_by_reply && has("chat:ambient") => {
                at_once(Decision::deferred(Ground::OpenedByReply))
            }
            () => rules.decide(message, &mut agent.attention.counters.lock()),
        };
        let is_affordable = allowance.admits(&message.cause) || message.barges_in && allowance == Allowance::Addressed;
        match decision.effect {
            Effect::Deferred => {}
            _ if is_looping => decision = Decision::deferred(Ground::BotLoop),
            _ if !is_affordable => decision = Decision::deferred(Ground::Budget),
            _ => {}
        }
        message.decide(decision, wait);
    }
}

impl Port {
    /// Applies the rules to a message of the operator's. Only one that names that scope can hold it back.
    pub(crate) fn decide_operators_wake(&self, message: &mut Message) {
        if matches!(message.cause.source, Source::Module { .. }) && message.is_outside() && message.wakes_at.is_some() {
            let (decision, wait) = self.config.wake.decide(message, &mut self.attention.counters.lock());
            if decision.by != Ground::Default {
                message.decide(decision, wait);
            }
        }
    }

    /// Whether the agent must hear at once that this message has been stored.
    pub(crate) fn rings_for(&self, message: &Message) -> bool {
        message.wakes_at.is_some() || self.quiet_arrivals.fetch_add(1, Relaxed) % QUIET_PER_RING == QUIET_PER_RING - 1
    }
}

impl Message {
    pub(crate) fn decide(&mut self, decision: Decision, wait: Duration) {
        let cause = &mut self.cause;
        self.wakes_at = cause.timestamp.checked_add(wait).ok().filter(|_| decision.effect != Effect::Deferred);
        if decision.effect == Effect::Debounced && cause.standing == Standing::Unaddressed && cause.reply_to.is_some() {
            cause.standing = Standing::Ambient;
        }
        self.wake = Some(decision);
    }
}
