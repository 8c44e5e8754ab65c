//! Months of traffic on the paused clock, through the Anthropic provider and SQLite.

mod endpoint;
mod lockstep;

use std::sync::Arc;

use agent_core::provider::{Anthropic, ProviderConfig};
use agent_core::store::SqliteStore;

use self::endpoint::Endpoint;
use self::lockstep::LockstepModel;
use crate::*;

/// With this between turns, 20,000 of them take six months.
const PAUSE_SECONDS: u64 = 790;
const ROOMS: [&str; 3] = ["general", "ops", "random"];

#[tokio::test(start_paused = true)]
async fn a_few_days() {
    soak(300, 8, 20_000).await;
}

#[tokio::test(start_paused = true)]
#[ignore = "takes minutes, even in a release build"]
async fn six_months() {
    let memory = soak(20_000, 50, 100_000).await;
    assert!(memory[9] < memory[1] * 5 / 4, "memory grew: {memory:?}");
}

/// Gives the resident memory in KiB after each tenth of the turns.
async fn soak(turns: usize, messages_a_turn: usize, budget: u32) -> Vec<usize> {
    let directory = tempfile::tempdir().unwrap();
    let store = Arc::new(Unhurried(SqliteStore::open(directory.path()).unwrap()));
    let endpoint = Endpoint::start();
    let model = Arc::new(LockstepModel::new(Anthropic::new(ProviderConfig::new("m", &endpoint.url)).unwrap()));
    let chat = TestServer::new("chat", ROOMS.map(channel));
    chat.state().tools = vec![json!({"name": "look_up", "inputSchema": {"type": "object"}})];
    let mut world = World::with(&[&chat], move |config| {
        let agent = &mut config.agents[0];
        (config.store, config.modules, agent.model, agent.context.tokens) =
            (store.clone(), Vec::new(), model.clone(), budget);
        agent.context.recent_tokens = budget * 12 / 100;
    })
    .await;

    let (mut random, mut memory) = (fastrand::Rng::with_seed(1), Vec::new());
    for turn in 1..=turns {
        let room = ROOMS[turn % ROOMS.len()];
        let mut line = || (0..random.usize(3..16)).map(|_| format!("w{} ", random.u32(..3000))).collect::<String>();
        let messages: Vec<_> = (0..messages_a_turn).map(|_| message(room, &line())).collect();
        chat.ask("channels/incoming", json!({ "messages": messages })).await;
        pass_seconds(PAUSE_SECONDS).await;
        assert_eq!(chat.posts(), [format!("{room}: {}", endpoint::REPLY)], "in turn {turn}");
        chat.state().frames.clear();
        if turn % 97 == 0 {
            chat.disconnect().await;
            pass_seconds(60).await;
        }
        // Only early on, so that a restart cannot hide a leak.
        if turn == 150 {
            world.restart().await;
        }
        if turn % (turns / 10) == 0 {
            memory.push(resident_kib());
        }
    }

    let seen = endpoint.seen();
    let repeated = seen.repeated_bytes as f64 / seen.bytes as f64;
    let with_summaries = seen.repeated_bytes as f64 / (seen.bytes + seen.summary_bytes) as f64;
    println!("{seen:#?}\nrepeated: {repeated:.4}, counting summaries: {with_summaries:.4}\nKiB: {memory:?}");
    assert!(seen.largest <= budget as usize * 4);
    assert!(seen.summaries >= turns / 50 && seen.errors >= turns / 50);
    assert!(repeated >= 0.95);
    memory
}

/// Zero where the system does not say.
fn resident_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let size = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    size.unwrap_or(0)
}
