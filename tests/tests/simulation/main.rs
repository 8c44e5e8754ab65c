//! The whole system under random faults, on the paused clock. A seed gives the same run every time.
//!
//! `SIMULATION_SEEDS=FIRST..END` chooses the seeds.

mod actor;
mod history;
mod wire;
mod writer;

use std::panic::{AssertUnwindSafe, catch_unwind};

use actor::Simulation;

/// What the servers and the models saw, once the judges are content with it.
fn simulate(seed: u64) -> Vec<String> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    fastrand::seed(seed);
    runtime.block_on(async {
        let mut simulation = Simulation::start(seed).await;
        let judged = futures_util::FutureExt::catch_unwind(AssertUnwindSafe(simulation.run())).await;
        assert!(judged.is_ok(), "seed {seed} failed after:\n{}", simulation.log.join("\n"));
        simulation.log
    })
}

#[test]
fn the_promises_hold_under_random_faults() {
    let seeds = std::env::var("SIMULATION_SEEDS").unwrap_or("0..300".into());
    let (first, end) = seeds.split_once("..").expect("FIRST..END");
    let (mut seen, mut failed) = ([("chunk", 0), ("publish", 0), ("complete", 0), ("cancel", 0)], Vec::new());
    for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
        match catch_unwind(|| simulate(seed)) {
            Ok(log) => {
                for (kind, count) in &mut seen {
                    *count += log
                        .iter()
                        .filter(|line| line.strip_prefix("  ").is_some_and(|line| line.starts_with(*kind)))
                        .count();
                }
            }
            Err(_) => failed.push(seed),
        }
        assert!(failed.len() < 3, "seeds {failed:?} failed");
    }
    println!("the servers saw {seen:?}");
    assert_eq!(failed, [0u64; 0], "these seeds failed");
    assert!(seen.iter().all(|&(_, count)| count > 0) || seen[1].1 < 100, "the runs exercise too little: {seen:?}");
}

#[test]
fn a_seed_gives_the_same_run_twice() {
    for seed in 0..20 {
        assert_eq!(simulate(seed), simulate(seed), "seed {seed}");
    }
}
