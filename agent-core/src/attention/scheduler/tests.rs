//! What holds for any order of messages, turns and circumstances.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;
use crate::spec::LONGEST_DEBOUNCE;
use crate::store::Lane;
use crate::types::{Cause, Clock, Decision, Effect, Message, Reason, Source, Standing};

const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Mention,
    Unaddressed,
    BargeIn,
    Operator,
    Quiet,
    Debounced { rule: &'static str, seconds: u64 },
    Timer { seconds: u64 },
}

#[derive(Clone, Copy, Debug)]
struct Weather {
    is_paused: bool,
    is_asleep: bool,
    allowance: Allowance,
    has_outage: bool,
    away: Option<&'static str>,
}

const CLEAR: Weather =
    Weather { is_paused: false, is_asleep: false, allowance: Allowance::Everything, has_outage: false, away: None };

#[derive(Clone, Copy, Debug)]
enum Step {
    Arrive { kind: Kind, channel: &'static str, is_flooded: bool },
    Pass { seconds: u64 },
    Change(Weather),
    Turn(Ending),
    Unstick,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    Answered,
    Failed,
    FailedAfterReading,
    KilledTheHost,
}

/// A scheduler, driven as a conversation drives it, and what the test knows without asking it.
struct Driver {
    scheduler: Scheduler,
    clock: Clock,
    weather: Weather,
    /// Each message that has had no answer, with its time of arrival.
    open: BTreeMap<MessageId, (Kind, Instant)>,
    crashed: BTreeSet<MessageId>,
    arrivals: i64,
}

impl Driver {
    fn new() -> Self {
        Self {
            scheduler: Scheduler::default(),
            clock: Clock::following_tokio(),
            weather: CLEAR,
            open: BTreeMap::new(),
            crashed: BTreeSet::new(),
            arrivals: 0,
        }
    }

    fn ask<T>(&self, now: Instant, question: impl FnOnce(&Scheduler, &Circumstances<'_>) -> T) -> T {
        let Weather { is_paused, is_asleep, allowance, has_outage, away } = self.weather;
        let circumstances = Circumstances {
            now,
            paused_since: is_paused.then_some(Timestamp::MIN),
            asleep_until: is_asleep.then_some(Timestamp::MAX),
            allowance,
            budget_renews_at: Timestamp::MAX,
            outage: has_outage.then_some("down"),
            is_away: &|id| Some(&*id.channel) == away,
        };
        question(&self.scheduler, &circumstances)
    }

    /// The wake that opens the next turn, and all that the turn takes.
    fn poll(&self, now: Instant) -> Option<(MessageId, Vec<MessageId>)> {
        match self.ask(now, Scheduler::poll)? {
            Next::Open { first, wakes } => Some((first, wakes)),
            Next::Unstick(order) => panic!("{order:?} is no order"),
        }
    }

    async fn take(&mut self, step: Step) {
        match step {
            Step::Arrive { kind, channel, is_flooded } => self.arrive(kind, channel, is_flooded),
            Step::Pass { seconds } => tokio::time::advance(Duration::from_secs(seconds)).await,
            Step::Change(weather) => self.weather = weather,
            Step::Turn(ending) => _ = self.turn(ending),
            Step::Unstick => {
                self.crashed.clear();
                self.scheduler.handle(Event::Unstuck);
            }
        }
    }

    fn arrive(&mut self, kind: Kind, channel: &str, is_flooded: bool) {
        let now = self.clock.now();
        let mut cause = match kind {
            Kind::Operator => Cause::new(Reason::Message, Source::Module { name: "terminal".into() }, now),
            Kind::Timer { .. } => Cause::new(Reason::Timer, Source::Host, now),
            _ => Cause::new(Reason::Message, Source::Channel { server: "chat".into() }, now),
        };
        cause.reply_to = (kind != Kind::Operator).then(|| ChannelRef::new("chat", channel).into());
        let mut message = Message::new(cause, Vec::new());
        match kind {
            Kind::Mention => message.cause.standing = Standing::Addressed,
            Kind::BargeIn => message.barges_in = true,
            Kind::Quiet => message.decide(Decision::deferred(WakeReason::Default), Duration::ZERO),
            Kind::Debounced { rule, seconds } => {
                let decision = Decision { effect: Effect::Debounced, by: WakeReason::Rule(rule.into()) };
                message.decide(decision, Duration::from_secs(seconds));
            }
            Kind::Timer { seconds } => message.wakes_at = Some(self.clock.after(Duration::from_secs(seconds))),
            Kind::Unaddressed | Kind::Operator => {}
        }
        self.arrivals += 1;
        let id = MessageId(self.arrivals);
        self.open.insert(id, (kind, Instant::now()));
        let waiting = Waiting::new(id, Lane::of(&message), message, &self.clock);
        self.scheduler.handle(Event::Loaded { messages: vec![waiting], is_flooded });
    }

    /// Runs the turn that is due, if one is, and gives its wakes.
    fn turn(&mut self, ending: Ending) -> Option<Vec<MessageId>> {
        let (_, wakes) = self.poll(Instant::now())?;
        if ending == Ending::FailedAfterReading {
            self.scheduler.handle(Event::Read(wakes.clone()));
        }
        let event = match ending {
            Ending::Answered => {
                self.open.retain(|id, _| !wakes.contains(id));
                Event::Closed(wakes.clone())
            }
            Ending::Failed | Ending::FailedAfterReading => {
                let wait = self.scheduler.retry_after(&wakes);
                let retry_at = wait.map(|wait| (Instant::now() + wait, self.clock.after(wait)));
                Event::Failed { wakes: wakes.clone(), retry_at }
            }
            Ending::KilledTheHost => {
                self.crashed.extend(&wakes);
                Event::Crashed(self.crashed.clone())
            }
        };
        self.scheduler.handle(event);
        Some(wakes)
    }

    /// Takes turns, and sleeps from deadline to deadline, until there is none. Gives the wakes of each turn.
    async fn run_out(&mut self, ending: Ending) -> Vec<Vec<MessageId>> {
        let mut turns = Vec::new();
        for _ in 0..10_000 {
            if let Some(wakes) = self.turn(ending) {
                turns.push(wakes);
            } else if let Some(deadline) = self.ask(Instant::now(), Scheduler::deadline) {
                tokio::time::advance(deadline - Instant::now()).await;
            } else {
                return turns;
            }
        }
        panic!("the scheduler never comes to rest");
    }

    fn owed(&self) -> Vec<MessageId> {
        self.open.iter().filter(|(_, (kind, _))| *kind != Kind::Quiet).map(|(id, _)| *id).collect()
    }

    fn explain(&self, id: MessageId) -> Option<Wait> {
        self.ask(Instant::now(), |scheduler, circumstances| scheduler.explain(id, circumstances))
    }

    fn check_turn_is_allowed(&self, first: MessageId, wakes: &[MessageId]) {
        let Weather { is_paused, is_asleep, allowance, has_outage, .. } = self.weather;
        assert!(!is_paused && !has_outage);
        assert!(wakes.contains(&first));
        assert_eq!(self.explain(first), None);
        let (opener, _) = self.open[&first];
        if !matches!(opener, Kind::Operator | Kind::BargeIn) {
            assert!(!is_asleep);
            assert!(allowance == Allowance::Everything || allowance == Allowance::Addressed && opener == Kind::Mention);
        }
        for id in wakes {
            let (kind, arrived) = self.open[id];
            assert!(kind != Kind::Quiet && !self.crashed.contains(id), "{id:?} may be in no turn");
            assert_ne!(self.explain(*id), Some(Wait::ChannelAway));
            if let Kind::Timer { seconds } = kind {
                assert!(arrived.elapsed().as_secs() >= seconds, "the timer {id:?} is early");
            }
        }
        let is_interrupting = |id: &MessageId| self.open[id].0 == Kind::BargeIn && self.explain(*id).is_none();
        assert!(opener == Kind::BargeIn || !self.owed().iter().any(is_interrupting));
    }

    fn check_every_wait_is_accounted_for(&self) {
        let deadline = self.ask(Instant::now(), Scheduler::deadline);
        for id in self.owed().into_iter().filter(|id| self.explain(*id).is_none()) {
            let (kind, arrived) = self.open[&id];
            let latest = match kind {
                Kind::Debounced { .. } => arrived + LONGEST_DEBOUNCE,
                Kind::Timer { seconds } => arrived + Duration::from_secs(seconds),
                _ => panic!("{id:?} waits for no reason"),
            };
            assert!(deadline.is_some_and(|deadline| deadline <= latest), "{id:?} would be overslept");
        }
        assert!(deadline.is_none_or(|deadline| deadline > Instant::now()), "the conversation would spin");
        let just_before = deadline.unwrap_or(Instant::now() + A_YEAR) - Duration::from_millis(1);
        assert_eq!(self.poll(just_before), None, "a turn falls due before the deadline");
    }
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let seconds = || select(&[1, 5, 29, 200, 300][..]);
    let channel = || select(&["a", "b"][..]);
    let seldom = || prop::bool::weighted(0.2);
    let kind = prop_oneof![
        3 => select(&[Kind::Mention, Kind::Unaddressed, Kind::BargeIn, Kind::Operator, Kind::Quiet][..]),
        3 => (select(&["one", "two"][..]), seconds()).prop_map(|(rule, seconds)| Kind::Debounced { rule, seconds }),
        1 => seconds().prop_map(|seconds| Kind::Timer { seconds: seconds * 3 }),
    ];
    let allowance =
        select(&[Allowance::Everything, Allowance::Everything, Allowance::Addressed, Allowance::Operator][..]);
    let weather = (seldom(), seldom(), allowance, seldom(), prop::option::of(channel())).prop_map(
        |(is_paused, is_asleep, allowance, has_outage, away)| Weather {
            is_paused,
            is_asleep,
            allowance,
            has_outage,
            away,
        },
    );
    let endings =
        &[Ending::Answered, Ending::Answered, Ending::Failed, Ending::FailedAfterReading, Ending::KilledTheHost];
    let step = prop_oneof![
        6 => (kind, channel(), seldom()).prop_map(|(kind, channel, is_flooded)| Step::Arrive { kind, channel, is_flooded }),
        5 => seconds().prop_map(|seconds| Step::Pass { seconds }),
        5 => select(&endings[..]).prop_map(Step::Turn),
        2 => weather.prop_map(Step::Change),
        1 => Just(Step::Unstick),
    ];
    vec(step, 0..40)
}

fn on_paused_clock(test: impl AsyncFnOnce(Driver)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async { test(Driver::new()).await });
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 500,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_turn_opens_only_when_it_may_and_every_wait_has_a_reason_or_a_deadline(steps in steps()) {
        on_paused_clock(async |mut driver| {
            for step in steps {
                driver.take(step).await;
                match driver.poll(Instant::now()) {
                    Some((first, wakes)) => driver.check_turn_is_allowed(first, &wakes),
                    None => driver.check_every_wait_is_accounted_for(),
                }
            }
        });
    }

    #[test]
    fn after_an_unstick_each_wake_gets_one_turn_even_if_its_channel_stays_away(steps in steps()) {
        on_paused_clock(async |mut driver| {
            for step in steps.into_iter().chain([Step::Change(Weather { away: Some("b"), ..CLEAR }), Step::Unstick]) {
                driver.take(step).await;
            }
            let owed = driver.owed();
            let mut answered = driver.run_out(Ending::Answered).await.concat();
            answered.sort();
            assert_eq!(answered, owed);
        });
    }

    #[test]
    fn turns_that_keep_failing_end_with_every_wake_parked_and_the_newest_tried_in_full(steps in steps()) {
        on_paused_clock(async |mut driver| {
            let mention = Step::Arrive { kind: Kind::Mention, channel: "a", is_flooded: false };
            for step in steps.into_iter().chain([Step::Change(CLEAR), Step::Unstick, mention]) {
                driver.take(step).await;
            }
            let turns = driver.run_out(Ending::Failed).await;
            let tries = 1 + RETRY_AFTER.len();
            assert!(turns.len() <= tries * driver.owed().len());
            for id in driver.owed() {
                assert_eq!(driver.explain(id), Some(Wait::Parked));
                assert!(turns.iter().filter(|wakes| wakes.contains(&id)).count() >= tries, "{id:?} was given up early");
            }
        });
    }
}
