//! Anthropic's Messages API on loopback, without TLS, and with connections that stay open.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub struct Model {
    url: String,
    requests: Receiver<Request>,
}

/// A request, and its response so far. Nothing is written until [`Request::flush`].
pub struct Request {
    /// When its last byte was read.
    pub arrived: Instant,
    pub body: Vec<u8>,
    stream: TcpStream,
    unsent: Vec<u8>,
}

impl Model {
    pub fn listen() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (url, (sender, requests)) = (format!("http://{}", listener.local_addr().unwrap()), mpsc::channel());
        thread::spawn(move || {
            for (stream, sender) in listener.incoming().flatten().zip(std::iter::repeat(sender)) {
                thread::spawn(move || read_requests(stream, &sender));
            }
        });
        Self { url, requests }
    }

    /// A recipe's entry for an agent that uses it.
    pub fn agent(&self, name: &str) -> Value {
        json!({"name": name, "baseUrl": self.url, "systemPrompt": "Be brief.", "speculativeChannelChunks": true})
    }

    /// Answers every request with `text`, `delay` after it came, until the process ends.
    pub fn answer_after(self, delay: Duration, text: &'static str) {
        thread::spawn(move || {
            for request in self.requests {
                thread::sleep(delay.saturating_sub(request.arrived.elapsed()));
                request.say(text);
            }
        });
    }

    pub fn request(&self) -> Request {
        self.requests.recv_timeout(Duration::from_secs(120)).expect("the host asks the model")
    }
}

impl Request {
    /// The whole response: plain speech, which may be empty. Gives the time when it began to write.
    pub fn say(mut self, text: &str) -> Instant {
        self.event(json!({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": text}}));
        self.end("end_turn")
    }

    pub fn call(mut self, tool: &str, arguments: Value) -> Instant {
        self.begin_call(tool);
        self.arguments(&arguments.to_string());
        self.end("tool_use")
    }

    /// A `channel_publish` call to `room`, as far as the start of its text.
    pub fn begin_publish(&mut self, server: &str) {
        self.begin_call("channel_publish");
        self.arguments(&format!(r#"{{"channelId":"room","serverId":"{server}","content":""#));
    }

    pub fn end_publish(mut self) -> Instant {
        self.arguments("\"}");
        self.end("tool_use")
    }

    pub fn arguments(&mut self, fragment: &str) {
        let delta = json!({"type": "input_json_delta", "partial_json": fragment});
        self.event(json!({"type": "content_block_delta", "index": 0, "delta": delta}));
    }

    /// Gives the time when it began to write.
    pub fn flush(&mut self) -> Instant {
        let began = Instant::now();
        self.stream.write_all(&self.unsent).unwrap();
        self.unsent.clear();
        began
    }

    fn begin_call(&mut self, tool: &str) {
        let call = json!({"type": "tool_use", "id": format!("call_{}", fastrand::u64(..)), "name": tool, "input": {}});
        self.event(json!({"type": "content_block_start", "index": 0, "content_block": call}));
    }

    fn end(mut self, reason: &str) -> Instant {
        self.event(json!({"type": "content_block_stop", "index": 0}));
        self.event(json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 1}}));
        self.event(json!({"type": "message_stop"}));
        self.unsent.extend(b"0\r\n\r\n");
        self.flush()
    }

    fn event(&mut self, data: Value) {
        let event = format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap());
        write!(self.unsent, "{:x}\r\n{event}\r\n", event.len()).unwrap();
    }
}

/// A request for a summary is answered here, since it may come at any time.
fn read_requests(stream: TcpStream, requests: &Sender<Request>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let (mut reader, mut body) = (BufReader::new(stream), Vec::new());
    loop {
        let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        body.resize(head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok())?, 0);
        reader.read_exact(&mut body).ok()?;
        let (arrived, mut stream) = (Instant::now(), reader.get_ref().try_clone().ok()?);
        if head.iter().any(|line| line == "accept: application/json") {
            let summary = r#"{"content":[{"type":"text","text":"People talked."}],"stop_reason":"end_turn"}"#;
            write!(stream, "HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{summary}", summary.len()).ok()?;
            continue;
        }
        let unsent = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n".into();
        requests.send(Request { arrived, body: body.clone(), stream, unsent }).ok()?;
    }
}
