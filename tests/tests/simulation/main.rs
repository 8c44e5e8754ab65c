//! The whole system under random faults, on the paused clock. A seed gives the same run every time.
//!
//! `SIMULATION_SEEDS=FIRST..END` chooses the seeds, and `SIMULATION_STEPS=3,8,9` keeps only those steps of each.

mod actor;
mod answers;
mod consent;
mod history;
mod people;
mod places;
mod provider;
mod run;
mod setup;
mod shrink;
mod streams;
mod wire;
mod words;
mod writer;

use std::collections::BTreeMap;
use std::thread;

use parking_lot::Mutex;
use run::{Run, run};

const STEPS: u64 = 120;
/// What a few hundred seeds must each come across, or the judges have too little to judge.
const EXPECTED: [&str; 17] = [
    "agreed",
    "always",
    "call",
    "cancel",
    "chunk",
    "complete",
    "delayed",
    "failed",
    "no",
    "overlap",
    "publish",
    "question",
    "reader",
    "rejection",
    "subagent",
    "summary",
    "yes",
];

#[derive(Default)]
struct Tally {
    runs: usize,
    /// How often each kind of thing happened.
    seen: BTreeMap<&'static str, usize>,
    /// The seeds that failed each check. Only the first is shrunk.
    failed: BTreeMap<String, Vec<u64>>,
}

#[test]
fn the_promises_hold_under_random_faults() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let seeds = first.parse::<u64>().unwrap()..end.parse().unwrap();
    let steps: Vec<u64> = match std::env::var("SIMULATION_STEPS") {
        Ok(steps) => steps.split_terminator(',').map(|step| step.parse().expect("a step's number")).collect(),
        Err(_) => (0..STEPS).collect(),
    };
    let tally = Mutex::new(Tally::default());
    let waiting = Mutex::new(seeds.clone());
    let next_seed = || waiting.lock().next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| std::iter::from_fn(next_seed).for_each(|seed| try_seed(seed, &steps, &tally)));
        }
    });
    let Tally { seen, failed, .. } = tally.into_inner();
    println!("seeds {seeds:?} came across {seen:?}");
    assert!(failed.is_empty(), "these checks failed, for these seeds: {failed:?}");
    let missing: Vec<_> = EXPECTED.into_iter().filter(|kind| !seen.contains_key(kind)).collect();
    assert!(missing.is_empty() || seeds.count() < 300, "no run came across {missing:?}");
}

/// In turn: a stop between two cuts, a summary and then a crash, a row that another turn withholds, and a line
/// to another channel that is never answered.
#[test]
fn a_withheld_message_gets_its_sign_whatever_comes_between() {
    let steps: Vec<u64> = (0..STEPS).collect();
    for seed in [30_296, 53_816, 54_920, 65_117] {
        assert_eq!(run(seed, &steps).failure.map(|failure| failure.check), None, "{seed}");
    }
}

#[test]
fn a_seed_gives_the_same_run_twice() {
    let steps: Vec<u64> = (0..STEPS).collect();
    for seed in 0..20 {
        let [first, second] = [(); 2].map(|()| run(seed, &steps).log.lines);
        let difference = first.iter().zip(&second).find(|(first, second)| first != second);
        assert!(first == second, "seed {seed} differs at {difference:#?}");
    }
}

fn try_seed(seed: u64, steps: &[u64], tally: &Mutex<Tally>) {
    let outcome = run(seed, steps);
    let mut tally = tally.lock();
    tally.runs += 1;
    if tally.runs.is_multiple_of(1000) {
        println!("{} seeds have run, and {} failed", tally.runs, tally.failed.values().flatten().count());
    }
    outcome.log.events.iter().for_each(|kind| *tally.seen.entry(kind).or_default() += 1);
    let Some(failure) = &outcome.failure else { return };
    let alike = tally.failed.entry(failure.check.clone()).or_default();
    alike.push(seed);
    println!("seed {seed} failed at {}", failure.check);
    if alike.len() == 1 {
        drop(tally);
        report(seed, steps, outcome);
    }
}

/// Prints the shortest run found that fails the same check, and the command that repeats it.
fn report(seed: u64, steps: &[u64], mut shortest: Run) {
    let check = shortest.failure.as_ref().map(|failure| failure.check.clone());
    let steps = shrink::shrink(steps.to_vec(), |steps| {
        let outcome = run(seed, steps);
        let fails_alike = outcome.failure.as_ref().map(|failure| &failure.check) == check.as_ref();
        if fails_alike {
            shortest = outcome;
        }
        fails_alike
    });
    let failure = shortest.failure.expect("only runs that fail are kept");
    let steps: Vec<String> = steps.iter().map(u64::to_string).collect();
    println!(
        "{}\nSeed {seed} fails in {} steps, at {}: {}\n\
         Replay: SIMULATION_SEEDS={seed}..{} SIMULATION_STEPS={} cargo test --test simulation promises\n",
        shortest.log.lines.join("\n"),
        steps.len(),
        failure.check,
        failure.message,
        seed + 1,
        steps.join(",")
    );
}
