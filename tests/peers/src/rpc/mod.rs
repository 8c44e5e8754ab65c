//! Calls of an echo tool between two processes, with one library on both ends.

mod jsonrpsee;
mod ours;
mod rmcp;

use std::cell::Cell;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::runtime::{Builder, Runtime};

use crate::rig::Cat;
use crate::table::{median, rate_row};

const TEXT: &str = "A line of chat about as long as most lines of chat are.";
const PASS: Duration = Duration::from_millis(500);
/// The libraries take turns, and each is judged by its median.
const ROUNDS: usize = 5;
/// A Rust peer runs on each of these, and its better rate counts.
const RUNTIMES: [&str; 2] = ["one-thread", "threads"];

pub fn compare() {
    // One at a time, the rate mostly measures how fast a core wakes, so it has no target.
    for (path, in_flight, target) in [("one at a time", 1, None), ("64 in flight", 64, Some(5.0))] {
        let [ours, first, second, rmcp, pipe] = medians([
            &|| runtime(RUNTIMES[0]).block_on(ours::over_stdio(in_flight)),
            &|| typescript("1", in_flight),
            &|| typescript("2", in_flight),
            &|| best(|kind| runtime(kind).block_on(rmcp::over_stdio(kind, in_flight))),
            &bare_pipe,
        ]);
        let peers = [("TypeScript SDK 1:", first), ("SDK 2:", second), ("rmcp", rmcp)];
        let floor = Vec::from_iter((in_flight == 1).then_some(("(blocking `cat`)", pipe)));
        rate_row(&format!("JSON-RPC over stdio, {path}"), "/s", ours, &peers, &floor, target);
    }
    let [ours, peer] = medians([
        &|| {
            listening("ours-websocket", RUNTIMES[0], |url| runtime(RUNTIMES[0]).block_on(ours::over_websocket(url, 64)))
        },
        &|| best(|kind| listening("jsonrpsee", kind, |url| runtime(kind).block_on(jsonrpsee::over_websocket(url, 64)))),
    ]);
    rate_row("JSON-RPC over WebSocket, 64 in flight", "/s", ours, &[("jsonrpsee", peer)], &[], Some(2.0));
}

/// The other process. One that listens prints its address first.
pub fn serve(library: &str, kind: &str) {
    runtime(kind).block_on(async {
        match library {
            "ours" => ours::serve_stdio().await,
            "ours-websocket" => ours::serve_websocket().await,
            "rmcp" => rmcp::serve().await,
            _ => jsonrpsee::serve().await,
        }
    });
}

/// Calls a second, after a pass to warm up.
async fn rate(in_flight: usize, call: impl AsyncFn() -> String) -> f64 {
    let pass = async |length| {
        let (began, calls) = (Instant::now(), Cell::new(0u32));
        let caller = async |_| {
            while began.elapsed() < length {
                assert_eq!(call().await, TEXT);
                calls.set(calls.get() + 1);
            }
        };
        join_all((0..in_flight).map(&caller)).await;
        f64::from(calls.get()) / began.elapsed().as_secs_f64()
    };
    pass(PASS / 5).await;
    pass(PASS).await
}

fn medians<const N: usize>(measures: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let rounds = [(); ROUNDS].map(|()| measures.map(|measure| measure()));
    std::array::from_fn(|at| median(rounds.map(|round| round[at])))
}

fn best(measure: impl Fn(&'static str) -> f64) -> f64 {
    RUNTIMES.map(measure).into_iter().fold(0.0, f64::max)
}

fn runtime(kind: &str) -> Runtime {
    if kind == "threads" { Builder::new_multi_thread() } else { Builder::new_current_thread() }
        .enable_all()
        .build()
        .unwrap()
}

fn server(library: &str, kind: &str) -> Command {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["serve", library, kind]);
    command
}

fn listening(library: &str, kind: &str, measure: impl FnOnce(String) -> f64) -> f64 {
    let mut child: Child = server(library, kind).stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let rate = measure(format!("ws://{address}"));
    child.kill().unwrap();
    child.wait().unwrap();
    rate
}

fn typescript(version: &str, in_flight: usize) -> f64 {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/sdk.js");
    let arguments = [script, version, &in_flight.to_string(), &(PASS * 2).as_millis().to_string()];
    let output = Command::new("node").args(arguments).stderr(Stdio::inherit()).output().unwrap();
    String::from_utf8(output.stdout).unwrap().trim().parse().unwrap()
}

fn bare_pipe() -> f64 {
    let (mut cat, began) = (Cat::start(), Instant::now());
    let hops = std::iter::repeat_with(|| cat.hop(TEXT.as_bytes())).take_while(|_| began.elapsed() < PASS).count();
    hops as f64 / began.elapsed().as_secs_f64()
}
