//! The time that the host adds between a model's fragment and its chunk, beside a relay that only copies bytes.
//!
//! The host runs as the binary runs it, on one thread, with the Anthropic provider and SQLite. This thread plays both
//! the model, over loopback TCP, and the voice server, over a Unix socket, so one clock times both ends.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use agent_core::provider::{Anthropic, ProviderConfig};
use agent_core::store::SqliteStore;
use agent_core::{AgentConfig, Host, HostConfig, ServerConfig};
use mcpl_transport::{Endpoint, Link, ServerSpec};
use serde_json::{Value, json};
use system_tests::{message, voice};
use tokio::sync::oneshot;

const TURNS: usize = 60;
const FRAGMENTS: usize = 50;
const FRAGMENT: &str = "sixteen bytes of";
/// Lets the host fall asleep between fragments, as it does behind a real model.
const PACE: Duration = Duration::from_millis(2);

fn main() {
    let directory = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let endpoint = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", endpoint.local_addr().unwrap());
    let (near, far) = UnixStream::pair().unwrap();
    let (stop, stopped) = oneshot::channel();
    let path = directory.path().to_owned();
    let host = thread::spawn(move || run_host(&path, url, near, stopped));

    let mut server = Server::greet(far);
    let (mut relay_in, mut relay_out) = relay();
    let [mut first, mut later, mut floor, mut publish] = [const { Vec::new() }; 4];
    for turn in 0..TURNS {
        server
            .send(json!({"id": turn, "method": "channels/incoming", "params": {"messages": [message("room", "Go")]}}));
        let mut model = accept(&endpoint);
        begin_call(&mut model, &format!("call_{turn}"));
        let fragment = arguments(FRAGMENT);
        for seq in 0..FRAGMENTS {
            let began = paced_write(&mut model, &fragment);
            let (chunk, arrived) = server.until("channels/outgoing/chunk");
            assert!(chunk["seq"] == seq && chunk["content"] == FRAGMENT, "{chunk}");
            if seq == 0 { &mut first } else { &mut later }.push(arrived - began);

            let mut copy = vec![0; fragment.len()];
            let began = paced_write(&mut relay_in, &fragment);
            relay_out.read_exact(&mut copy).unwrap();
            floor.push(began.elapsed());
        }
        let block_stop = event(json!({"type": "content_block_stop", "index": 0}));
        let began = paced_write(&mut model, &[arguments("\"}"), block_stop, ending("tool_use")].concat());
        publish.push(server.until("channels/publish").1 - began);
        accept(&endpoint).write_all(&ending("end_turn")).unwrap();
        // A message that came before the turn ended would join it.
        thread::sleep(PACE * 10);
    }
    let cancel = (0..TURNS).map(|turn| time_cancel(&mut server, &endpoint, turn)).collect();
    stop.send(()).unwrap();
    drop(server);
    host.join().unwrap();

    println!("| Path | Samples | Median, µs | 90%, µs | 99%, µs |\n|---|--:|--:|--:|--:|");
    let floor = row("Bare relay", floor);
    let first = row("Fragment to chunk, first of a stream", first);
    let later = row("Fragment to chunk, later", later);
    row("End of response to publish", publish);
    row("Interruption to cancel", cancel);
    println!("\nMedian over the relay: first chunk {:.0} µs, later chunks {:.0} µs", first - floor, later - floor);
}

/// Speaks over a call that is being written, and gives the time until its cancel.
fn time_cancel(server: &mut Server, endpoint: &TcpListener, turn: usize) -> Duration {
    let incoming = |message| json!({"id": turn, "method": "channels/incoming", "params": {"messages": [message]}});
    server.send(incoming(message("room", "Go")));
    let mut model = accept(endpoint);
    begin_call(&mut model, &format!("cut_{turn}"));
    model.write_all(&arguments(FRAGMENT)).unwrap();
    let mut interruption = message("room", "Wait");
    let stream_id = server.until("channels/outgoing/chunk").0["streamId"].take();
    interruption["metadata"] = json!({"interrupts": {"streamId": stream_id, "heardChars": 7}});
    thread::sleep(PACE);
    let began = Instant::now();
    server.send(incoming(interruption));
    let (end, arrived) = server.until("channels/outgoing/complete");
    assert_eq!(end["cancelled"], true);
    accept(endpoint).write_all(&ending("end_turn")).unwrap();
    thread::sleep(PACE * 10);
    arrived - began
}

fn begin_call(model: &mut TcpStream, id: &str) {
    let call = json!({"type": "tool_use", "id": id, "name": "channel_publish", "input": {}});
    model.write_all(&event(json!({"type": "content_block_start", "index": 0, "content_block": call}))).unwrap();
    model.write_all(&arguments(r#"{"channelId":"room","serverId":"voice","content":""#)).unwrap();
}

#[tokio::main(flavor = "current_thread")]
async fn run_host(directory: &Path, url: String, socket: UnixStream, stopped: oneshot::Receiver<()>) {
    socket.set_nonblocking(true).unwrap();
    let dial = move || Link::new(tokio::net::UnixStream::from_std(socket.try_clone().unwrap()).unwrap());
    let model = Arc::new(Anthropic::new(ProviderConfig::new("paced", url)).unwrap());
    let config = HostConfig {
        clock: Default::default(),
        store: Arc::new(SqliteStore::open(directory).unwrap()),
        agents: vec![AgentConfig { speculative_channel_chunks: true, ..AgentConfig::new("ada", model) }],
        servers: vec![ServerConfig::new(ServerSpec::new("voice", Endpoint::Custom(Arc::new(dial))))],
        modules: Vec::new(),
    };
    let host = Host::start(config).await.unwrap();
    stopped.await.unwrap();
    host.stop(Some(Duration::from_secs(1))).await;
}

struct Server(BufReader<UnixStream>);

impl Server {
    fn greet(socket: UnixStream) -> Self {
        socket.set_read_timeout(Some(Duration::from_secs(10))).unwrap();
        let mut server = Self(BufReader::new(socket));
        server.until("featureSets/update");
        server.send(json!({"id": "register", "method": "channels/register", "params": {"channels": [voice("room")]}}));
        server.until("channels/open");
        server
    }

    /// Answers requests up to the next frame with this method, and gives its params and the time when it was read.
    fn until(&mut self, method: &str) -> (Value, Instant) {
        loop {
            let mut line = String::new();
            self.0.read_line(&mut line).unwrap();
            let arrived = Instant::now();
            let mut frame: Value = serde_json::from_str(&line).unwrap();
            if let (Some(asked), Some(id)) = (frame["method"].as_str(), frame.get("id")) {
                let mcpl = json!({"mcpl": {"version": "0.5", "channels": true}});
                let result = match asked {
                    "initialize" => json!({"protocolVersion": "2024-11-05", "capabilities": {"experimental": mcpl}}),
                    "tools/list" => json!({"tools": []}),
                    "channels/open" => json!({"channel": voice("room")}),
                    "channels/publish" => json!({"delivered": true}),
                    _ => json!({"accepted": true}),
                };
                self.send(json!({"id": id, "result": result}));
            }
            if frame["method"] == method {
                return (frame["params"].take(), arrived);
            }
        }
    }

    fn send(&mut self, mut frame: Value) {
        frame["jsonrpc"] = "2.0".into();
        self.0.get_mut().write_all(format!("{frame}\n").as_bytes()).unwrap();
    }
}

/// Reads the host's next request, and begins the response.
fn accept(endpoint: &TcpListener) -> TcpStream {
    let mut request = BufReader::new(endpoint.accept().unwrap().0);
    let head = request.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
    let length = head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last().unwrap();
    request.read_exact(&mut vec![0; length]).unwrap();
    let mut stream = request.into_inner();
    stream.set_nodelay(true).unwrap();
    let head =
        b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\nconnection: close\r\n\r\n";
    stream.write_all(head).unwrap();
    stream.write_all(&event(json!({"type": "message_start", "message": {"usage": {"input_tokens": 1}}}))).unwrap();
    stream
}

/// A thread that copies from a TCP socket to a Unix socket.
fn relay() -> (TcpStream, UnixStream) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut source = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let input = listener.accept().unwrap().0;
    input.set_nodelay(true).unwrap();
    let (mut sink, output) = UnixStream::pair().unwrap();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = source.read(&mut buffer) {
            sink.write_all(&buffer[..length]).unwrap();
        }
    });
    (input, output)
}

fn paced_write(stream: &mut TcpStream, bytes: &[u8]) -> Instant {
    thread::sleep(PACE);
    let began = Instant::now();
    stream.write_all(bytes).unwrap();
    began
}

fn event(data: Value) -> Vec<u8> {
    let event = format!("event: {}\ndata: {data}\n\n", data["type"].as_str().unwrap());
    format!("{:x}\r\n{event}\r\n", event.len()).into()
}

fn arguments(fragment: &str) -> Vec<u8> {
    let delta = json!({"type": "input_json_delta", "partial_json": fragment});
    event(json!({"type": "content_block_delta", "index": 0, "delta": delta}))
}

fn ending(reason: &str) -> Vec<u8> {
    let delta = json!({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 1}});
    [event(delta), event(json!({"type": "message_stop"})), b"0\r\n\r\n".into()].concat()
}

/// Prints a row, and gives its median.
fn row(path: &str, mut times: Vec<Duration>) -> f64 {
    times.sort();
    let at = |percent: usize| times[times.len() * percent / 100].as_secs_f64() * 1e6;
    println!("| {path} | {} | {:.0} | {:.0} | {:.0} |", times.len(), at(50), at(90), at(99));
    at(50)
}
