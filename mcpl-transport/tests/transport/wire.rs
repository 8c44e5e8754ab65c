//! The far end of a link, as raw lines.

use mcpl_transport::Link;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};
use tokio::time::{Duration, timeout};

/// Under the paused clock, this much time passes only once every task is idle.
pub const IDLE: Duration = Duration::from_millis(1);

pub struct Wire(pub BufReader<DuplexStream>);

impl Wire {
    pub fn new(capacity: usize) -> (Link, Self) {
        let (near, far) = tokio::io::duplex(capacity);
        (Link::new(near), Self(BufReader::new(far)))
    }

    /// Sends the frames in one write.
    pub async fn send(&mut self, frames: impl IntoIterator<Item = Value>) {
        let lines: String = frames.into_iter().map(|frame| format!("{frame}\n")).collect();
        self.0.write_all(lines.as_bytes()).await.unwrap();
    }

    /// Every frame that arrives before the other side goes idle.
    pub async fn frames(&mut self) -> Vec<Value> {
        let (mut frames, mut line) = (Vec::new(), String::new());
        while let Ok(Ok(1..)) = timeout(IDLE, self.0.read_line(&mut line)).await {
            frames.push(serde_json::from_str(&std::mem::take(&mut line)).unwrap());
        }
        frames
    }

    /// The one frame that was sent, which must be a call of `method`.
    pub async fn expect(&mut self, method: &str) -> Value {
        let mut frames = self.frames().await;
        assert_eq!(methods(&frames), [method]);
        frames.remove(0)
    }
}

pub fn methods(frames: &[Value]) -> Vec<&str> {
    frames.iter().map(|frame| frame["method"].as_str().unwrap_or("answer")).collect()
}

pub fn call(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

pub fn notice(method: &str) -> Value {
    json!({ "jsonrpc": "2.0", "method": method })
}

pub fn ok(request: &Value, result: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })
}

pub fn error(request: &Value, code: i64) -> Value {
    json!({ "jsonrpc": "2.0", "id": request["id"], "error": { "code": code, "message": "no" } })
}

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn with_paused_clock(test: impl Future<Output = ()>) {
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap().block_on(test);
}
