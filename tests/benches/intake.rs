//! Messages stored and acknowledged a second, and what a backlog of them costs the next start and turn.
//!
//! The host runs as the binary runs it, on one thread beside SQLite's. Two more threads play a server on a Unix socket.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use agent_core::provider::{Echo, ProviderConfig};
use agent_core::store::SqliteStore;
use agent_core::wake::{Behavior, Conditions, Pattern, Rule, Rules};
use agent_core::{AgentConfig, Host, HostConfig, Post, ServerConfig, Trace};
use mcpl_transport::{Endpoint, Link, ServerSpec};
use serde_json::{Value, json};
use system_tests::{channel, message};

struct Case {
    messages: usize,
    per_frame: usize,
    /// None of them matches.
    rules: usize,
    /// If so, the agent is paused.
    wakes: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("| Messages | In a frame | Rules | Waking | A second | Start, ms | First turn, ms | Peak memory, MB |");
    println!("|--:|--:|--:|---|--:|--:|--:|--:|");
    let cases = [
        (1000, 1, 0, false),
        (1000, 1, 0, true),
        (100_000, 1, 0, false),
        (100_000, 1, 1000, false),
        (100_000, 100, 0, false),
        (1_000_000, 1, 0, false),
        (1_000_000, 1, 0, true),
    ];
    for (messages, per_frame, rules, wakes) in cases {
        let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let rate = fill(directory.path(), Case { messages, per_frame, rules, wakes }).await;
        let (start, turn) = restart(directory.path()).await;
        let (waking, memory) = (if wakes { "yes" } else { "no" }, peak_megabytes().unwrap_or_default());
        println!("| {messages} | {per_frame} | {rules} | {waking} | {rate:.0} | {start:.1} | {turn:.1} | {memory} |");
    }
}

fn config(directory: &Path) -> HostConfig {
    let agent = AgentConfig::new("ada", Arc::new(Echo::new(ProviderConfig::new("echo", ""))));
    HostConfig::new(Arc::new(SqliteStore::open(directory).unwrap()), vec![agent])
}

async fn fill(directory: &Path, case: Case) -> f64 {
    let (near, far) = UnixStream::pair().unwrap();
    near.set_nonblocking(true).unwrap();
    let dial = move || Link::new(tokio::net::UnixStream::from_std(near.try_clone().unwrap()).unwrap());
    let rule = |at| {
        let when = Conditions { channel: Some(Pattern::new(&format!("room-{at}"))), ..Conditions::default() };
        Rule { name: format!("rule-{at}"), when, behavior: Behavior::Always }
    };
    let mut config = config(directory);
    config.agents[0].wake = Rules { rules: (0..case.rules).map(rule).collect(), defers_by_default: !case.wakes }.into();
    config.servers.push(ServerConfig::new(ServerSpec::new("chat", Endpoint::Custom(Arc::new(dial)))));
    let host = Host::start(config).await.unwrap();
    host.handle().set_paused(case.wakes);
    let rate = tokio::task::spawn_blocking(move || serve(&far, &case)).await.unwrap();
    host.stop(None).await;
    rate
}

/// Sends as fast as the host reads, and stops the clock at the last acknowledgement.
fn serve(socket: &UnixStream, case: &Case) -> f64 {
    let mut lines = BufReader::new(socket).lines().map(Result::unwrap);
    let send = |frame: Value| writeln!(&*socket, "{frame}").unwrap();
    for frame in lines.by_ref().map(|line| serde_json::from_str::<Value>(&line).unwrap()) {
        let Some(method) = frame["method"].as_str().filter(|_| frame.get("id").is_some()) else { continue };
        let capabilities = json!({"experimental": {"mcpl": {"version": "0.5", "channels": true}}});
        let result =
            json!({"protocolVersion": "2024-11-05", "capabilities": capabilities, "accepted": true, "tools": []});
        send(json!({"jsonrpc": "2.0", "id": frame["id"], "result": result}));
        match method {
            "featureSets/update" => send(
                json!({"jsonrpc": "2.0", "id": 0, "method": "channels/register", "params": {"channels": [channel("room")]}}),
            ),
            "channels/open" => break,
            _ => {}
        }
    }
    let mut sample = message("room", "A line of chat about as long as most lines of chat are, or a little longer.");
    sample["messageId"] = "ID".into();
    let (sample, began) = (sample.to_string(), Instant::now());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut out = BufWriter::new(socket);
            for first in (1..=case.messages).step_by(case.per_frame) {
                let messages: Vec<_> =
                    (first..first + case.per_frame).map(|id| sample.replacen("ID", &id.to_string(), 1)).collect();
                let params = format!(r#"{{"messages":[{}]}}"#, messages.join(","));
                writeln!(out, r#"{{"jsonrpc":"2.0","id":{first},"method":"channels/incoming","params":{params}}}"#)
                    .unwrap();
            }
        });
        let mut accepted = 0;
        while accepted < case.messages {
            accepted += lines.next().unwrap().matches(r#""accepted":true"#).count();
        }
    });
    case.messages as f64 / began.elapsed().as_secs_f64()
}

/// Milliseconds to open the store and start, and then to answer the operator.
async fn restart(directory: &Path) -> (f64, f64) {
    let began = Instant::now();
    let host = Host::start(config(directory)).await.unwrap();
    let (started, mut traces) = (began.elapsed(), host.handle().traces());
    let post = Post { module: "bench".into(), author: "operator".into(), text: "Hi".into(), agent: None, wakes: true };
    host.handle().post(post).await.unwrap();
    while !matches!(traces.recv().await.unwrap(), Trace::InferenceCompleted { .. }) {}
    let answered = began.elapsed() - started;
    host.stop(None).await;
    (started.as_secs_f64() * 1e3, answered.as_secs_f64() * 1e3)
}

/// Of the whole process so far, where Linux tells it.
fn peak_megabytes() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes: u64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kilobytes / 1000)
}
