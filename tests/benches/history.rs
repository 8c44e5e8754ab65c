//! What start-up, a turn and a search cost with a small store and with a large one.
//!
//! A real host fills each store, turn by turn. The two are then timed alternately, under one budget.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use agent_core::model::*;
use agent_core::store::{Recall, SqliteStore, Store};
use agent_core::{AgentConfig, Clock, Handle, Host, HostConfig, Post};
use futures_util::future::{BoxFuture, join_all};
use futures_util::stream::{self, BoxStream, StreamExt};

const SIZES: [usize; 2] = [1000, 1_000_000];
const MESSAGES_A_TURN: usize = 200;
/// Small enough that the smaller store has outgrown it too.
const BUDGET: u32 = 25_000;
const STARTS: usize = 41;
const TURNS_A_START: usize = 10;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let directories = SIZES.map(|_| tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    for (directory, size) in directories.iter().zip(SIZES) {
        let (host, _) = start(directory.path()).await;
        for turn in 0..size / MESSAGES_A_TURN {
            let handle = host.handle();
            join_all((1..MESSAGES_A_TURN).map(|line| post(&handle, turn * MESSAGES_A_TURN + line, false))).await;
            take_turn(&handle).await;
        }
        host.stop(None).await;
    }

    let mut samples = [const { [const { Vec::new() }; 3] }; 2];
    for _ in 0..STARTS {
        for (directory, [starts, turns, searches]) in directories.iter().zip(&mut samples) {
            let began = Instant::now();
            let (host, store) = start(directory.path()).await;
            take_turn(&host.handle()).await;
            starts.push(began.elapsed());
            for _ in 0..TURNS_A_START {
                turns.push(take_turn(&host.handle()).await);
            }
            let began = Instant::now();
            let found = store.recall("ada", Recall::Before(i64::MAX, vec!["line".into(), "7".into()]), 10).await;
            searches.push(began.elapsed());
            assert_eq!(found.unwrap().len(), 1);
            host.stop(None).await;
        }
    }

    println!(
        "| Stored messages | Store, MB | Start to first reply, ms | Turn, ms | Search, ms |\n|--:|--:|--:|--:|--:|"
    );
    for ((directory, size), samples) in directories.iter().zip(SIZES).zip(samples) {
        let megabytes = directory.path().join("host.db").metadata().unwrap().len() as f64 / 1e6;
        let [start, turn, search] = samples.map(median_ms);
        println!("| {size} | {megabytes:.0} | {start:.2} | {turn:.2} | {search:.2} |");
    }
}

async fn start(directory: &Path) -> (Host, Arc<SqliteStore>) {
    let store = Arc::new(SqliteStore::open(directory).unwrap());
    let mut agent = AgentConfig::new("ada", Arc::new(Instantly));
    agent.context.tokens = BUDGET;
    let (agents, servers, modules) = (vec![agent], Vec::new(), Vec::new());
    let config = HostConfig { store: store.clone(), agents, servers, modules, clock: Clock::default() };
    (Host::start(config).await.unwrap(), store)
}

async fn post(handle: &Handle, number: usize, wakes: bool) {
    let text = format!("This is line {number}, and it is about as long as a line of chat tends to be.");
    handle.post(Post { module: "bench".into(), author: "operator".into(), text, agent: None, wakes }).await.unwrap();
}

async fn take_turn(handle: &Handle) -> Duration {
    let began = Instant::now();
    post(handle, 0, true).await;
    handle.idle().await;
    began.elapsed()
}

fn median_ms(mut samples: Vec<Duration>) -> f64 {
    samples.sort_unstable();
    samples[samples.len() / 2].as_secs_f64() * 1e3
}

/// A model that takes no time.
struct Instantly;

impl Model for Instantly {
    fn info(&self) -> ModelInfo {
        ModelInfo { id: "instant".into(), vendor: "bench".into(), context_window: 200_000 }
    }

    fn open(&self, _: &Prompt) -> Box<dyn Conversation> {
        Box::new(Self)
    }

    fn complete(&self, _: &Prompt, _: &str) -> BoxFuture<'static, Result<Completion, ModelError>> {
        Box::pin(async {
            Ok(Completion { text: "They talked. ".repeat(200), stop: Stop::Complete, usage: Usage::default() })
        })
    }
}

impl Conversation for Instantly {
    fn push(&mut self, _: &Entry) {}

    fn respond(&mut self) -> BoxStream<'static, Result<Event, ModelError>> {
        let finished = Event::Finished { stop: Stop::Complete, usage: Usage::default() };
        stream::iter([Ok(Event::Text { block: 0, text: "Noted.".into() }), Ok(finished)]).boxed()
    }
}
