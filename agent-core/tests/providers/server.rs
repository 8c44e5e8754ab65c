//! A scripted HTTP/1.1 server, and helpers that all the tests share.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use agent_core::model::{Block, Conversation, Entry, Event, Model, ModelError, Opaque, Part, Prompt};
use agent_core::provider::{Anthropic, OpenAiCompatible, OpenAiResponses, ProviderConfig};
use futures_util::StreamExt;
use serde_json::Value;
use serde_json::value::RawValue;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;

pub const KEY: &str = "sk-canary";
pub const STREAM_HEAD: &str =
    "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n";

#[derive(Clone, Copy, Debug)]
pub enum Format {
    Anthropic,
    OpenAi,
    Responses,
}

impl Format {
    pub const ALL: [Self; 3] = [Self::Anthropic, Self::OpenAi, Self::Responses];

    pub fn model(self, config: ProviderConfig) -> Box<dyn Model> {
        match self {
            Self::Anthropic => Box::new(Anthropic::new(config).unwrap()),
            Self::Responses => Box::new(OpenAiResponses::new(config).unwrap()),
            Self::OpenAi => Box::new(OpenAiCompatible::new(config).unwrap()),
        }
    }
}

#[derive(Default)]
pub struct State {
    pub reply: Vec<u8>,
    pub hang_up: bool,
    pub connections: usize,
    /// The last request.
    pub head: String,
    pub body: String,
}

pub struct Server {
    pub url: String,
    pub state: Arc<Mutex<State>>,
    /// Notified when a connection ends.
    pub closed: Arc<Notify>,
}

impl Server {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, state: Arc::default(), closed: Arc::default() };
        let (state, closed) = (server.state.clone(), server.closed.clone());
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                state.lock().unwrap().connections += 1;
                let (state, closed) = (state.clone(), closed.clone());
                tokio::spawn(async move {
                    serve(socket, &state).await;
                    closed.notify_one();
                });
            }
        });
        server.answer(400, "", "");
        server
    }

    pub fn config(&self) -> ProviderConfig {
        self.config_for("m")
    }

    pub fn open(&self, format: Format) -> Box<dyn Conversation> {
        format.model(self.config()).open(&Prompt::default())
    }

    /// `headers` are whole lines.
    pub fn answer(&self, status: u16, headers: &str, body: &str) {
        self.raw(format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()));
    }

    /// Each piece is an HTTP chunk, which the client reads by itself.
    pub fn stream<'a>(&self, pieces: impl IntoIterator<Item = &'a [u8]>) {
        let chunks = pieces.into_iter().filter(|piece| !piece.is_empty()).flat_map(chunk);
        self.raw(Vec::from_iter(STREAM_HEAD.bytes().chain(chunks).chain(chunk(b""))));
    }

    pub fn raw(&self, reply: impl Into<Vec<u8>>) {
        self.state.lock().unwrap().reply = reply.into();
    }

    pub fn config_for(&self, model: &str) -> ProviderConfig {
        ProviderConfig { api_key: Some(KEY.into()), ..ProviderConfig::new(model, &self.url) }
    }

    /// The request that a model makes of a history.
    pub async fn request(&self, model: &dyn Model, prompt: &Prompt, history: &[Entry]) -> Value {
        let mut conversation = model.open(prompt);
        history.iter().for_each(|entry| conversation.push(entry));
        parse(&unmarked(&self.sent(&mut *conversation).await))
    }

    pub fn has_sent_header(&self, line: &str) -> bool {
        self.state.lock().unwrap().head.lines().any(|sent| sent == line)
    }

    /// The response that a model reads from `stream`, as the host would store it.
    pub async fn stored(&self, model: &dyn Model, stream: &str) -> Vec<Block> {
        self.stream([stream.as_bytes()]);
        let mut blocks = BTreeMap::new();
        let mut written = BTreeMap::<usize, String>::new();
        for event in respond(&mut *model.open(&Prompt::default())).await {
            match event.unwrap() {
                Event::Text { block, text } | Event::Arguments { block, fragment: text } => {
                    written.entry(block).or_default().push_str(&text);
                }
                Event::CallStarted { block, id, name } => drop(blocks.insert(block, call(&id, &name, "{}"))),
                Event::Opaque { block, opaque } => match blocks.get_mut(&block) {
                    Some(Block::Call { attached, .. }) => *attached = Some(opaque),
                    _ => drop(blocks.insert(block, Block::Reasoning(opaque))),
                },
                Event::Finished { .. } => {}
            }
        }
        for (block, text) in written {
            match blocks.get_mut(&block) {
                Some(Block::Call { arguments, .. }) => *arguments = raw(&text),
                _ => drop(blocks.insert(block, Block::Text(text))),
            }
        }
        blocks.into_values().collect()
    }

    /// The body that the conversation sends next.
    pub async fn sent(&self, conversation: &mut dyn Conversation) -> String {
        self.state.lock().unwrap().body.clear();
        respond(conversation).await;
        self.state.lock().unwrap().body.clone()
    }
}

async fn serve(socket: TcpStream, state: &Mutex<State>) -> Option<()> {
    socket.set_nodelay(true).ok()?;
    let mut socket = BufReader::new(socket);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            socket.read_line(&mut head).await.ok().filter(|&read| read > 0)?;
        }
        let mut body = vec![0; head.lines().find_map(|line| line.strip_prefix("content-length: "))?.parse().ok()?];
        socket.read_exact(&mut body).await.ok()?;
        let (reply, hang_up) = {
            let mut state = state.lock().unwrap();
            (state.head, state.body) = (head, String::from_utf8(body).unwrap());
            (state.reply.clone(), state.hang_up)
        };
        socket.write_all(&reply).await.ok().filter(|()| !hang_up)?;
    }
}

pub fn chunk(bytes: &[u8]) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.len()).as_bytes(), bytes, b"\r\n"].concat()
}

pub async fn respond(conversation: &mut dyn Conversation) -> Vec<Result<Event, ModelError>> {
    conversation.respond().collect().await
}

/// The messages of the request for a history, without cache markers.
pub async fn messages(format: Format, history: &[Entry]) -> Value {
    let server = Server::start().await;
    let mut conversation = server.open(format);
    history.iter().for_each(|entry| conversation.push(entry));
    let list = if matches!(format, Format::Responses) { "input" } else { "messages" };
    parse(&unmarked(&server.sent(&mut *conversation).await))[list].take()
}

pub fn unmarked(body: &str) -> String {
    body.replace(r#","cache_control":{"type":"ephemeral","ttl":"1h"}"#, "")
}

pub fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

pub fn raw(json: &str) -> Box<RawValue> {
    RawValue::from_string(json.into()).unwrap()
}

pub fn user(text: &str) -> Entry {
    Entry::User(vec![Part::Text(text.into())])
}

pub fn said(text: &str) -> Entry {
    Entry::Assistant(vec![Block::Text(text.into())])
}

pub fn reasoning(format: &str, data: &str) -> Block {
    Block::Reasoning(Opaque { format: format.into(), data: raw(data) })
}

pub fn call(id: &str, name: &str, arguments: &str) -> Block {
    Block::Call { id: id.into(), name: name.into(), arguments: raw(arguments), attached: None }
}

pub fn result(id: &str, text: &str) -> Entry {
    Entry::ToolResult { call_id: id.into(), content: vec![Part::Text(text.into())], is_error: false }
}
