//! Plays Anthropic's API on loopback, with faults, and measures the requests as they were sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::LOOK_UP;

pub const REPLY: &str = "Noted, and thank you all.";
/// Markers move from one request to the next, and are no part of what is cached.
const CACHE_MARKER: &str = r#","cache_control":{"type":"ephemeral","ttl":"1h"}"#;

pub struct Endpoint {
    pub url: String,
    state: Arc<Mutex<State>>,
}

/// Requests that were answered with an error count only towards `errors` and `largest`.
#[derive(Clone, Debug, Default)]
pub struct Seen {
    pub requests: usize,
    pub bytes: usize,
    /// What each request had in common with the start of the one before.
    pub repeated_bytes: usize,
    pub summaries: usize,
    pub summary_bytes: usize,
    pub errors: usize,
    pub largest: usize,
}

#[derive(Default)]
struct State {
    seen: Seen,
    last: Vec<u8>,
    attempts: usize,
}

impl Endpoint {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let endpoint = Self { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = endpoint.state.clone();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let state = state.clone();
                thread::spawn(move || serve(socket, &state));
            }
        });
        endpoint
    }

    pub fn seen(&self) -> Seen {
        self.state.lock().seen.clone()
    }
}

impl State {
    fn answer(&mut self, body: Vec<u8>, streams: bool) -> (u16, String) {
        let seen = &mut self.seen;
        (self.attempts, seen.largest) = (self.attempts + 1, seen.largest.max(body.len()));
        let faults = [(29, 529), (101, 500), (if streams { usize::MAX } else { 23 }, 403)];
        if let Some((_, status)) = faults.into_iter().find(|(period, _)| self.attempts.is_multiple_of(*period)) {
            seen.errors += 1;
            return (status, "{}".into());
        }
        let usage = json!({"input_tokens": body.len() / 4});
        if !streams {
            (seen.summaries, seen.summary_bytes) = (seen.summaries + 1, seen.summary_bytes + body.len());
            let content = json!([{"type": "text", "text": "They talked. ".repeat(body.len() / 500)}]);
            return (200, json!({"content": content, "stop_reason": "end_turn", "usage": usage}).to_string());
        }
        (seen.requests, seen.bytes) = (seen.requests + 1, seen.bytes + body.len());
        let body = String::from_utf8(body).unwrap().replace(CACHE_MARKER, "").into_bytes();
        seen.repeated_bytes += body.iter().zip(&self.last).take_while(|(new, old)| new == old).count();
        self.last = body;
        // One tool call in a turn, on average.
        let call = |name, input| json!({"type": "tool_use", "id": format!("call_{}", seen.requests), "name": name, "input": input});
        let block = match seen.requests % 6 {
            _ if seen.requests.is_multiple_of(200) => call("history", json!({"query": "w7"})),
            2 | 4 | 5 => call(LOOK_UP, json!({})),
            _ => json!({"type": "text", "text": REPLY}),
        };
        let events = [
            json!({"type": "content_block_start", "index": 0, "content_block": block}),
            json!({"type": "content_block_stop", "index": 0}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage}),
            json!({"type": "message_stop"}),
        ];
        (200, events.map(|event: Value| format!("data: {event}\n\n")).concat())
    }
}

fn serve(socket: TcpStream, state: &Mutex<State>) -> Option<()> {
    let mut socket = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            socket.read_line(&mut head).ok().filter(|&read| read > 0)?;
        }
        let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
        socket.read_exact(&mut body).ok()?;
        let (status, answer) = state.lock().answer(body, head.contains("text/event-stream"));
        let answer = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\n\r\n{answer}", answer.len());
        socket.get_mut().write_all(answer.as_bytes()).ok()?;
    }
}
