//! An Anthropic endpoint that follows a script.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::seen::Shared;

pub enum Reply {
    Text(String),
    Call { id: String, tool: &'static str, arguments: Value },
}

#[derive(Clone)]
pub struct Request(Value);

impl Request {
    /// Every string in the request's messages, one to a line.
    pub fn text(&self) -> String {
        strings(&self.0["messages"]).join("\n")
    }

    pub fn blocks(&self) -> impl Iterator<Item = &Value> {
        let messages = self.0["messages"].as_array().unwrap();
        messages.iter().filter_map(|message| message["content"].as_array()).flatten()
    }

    pub fn result_of(&self, call_id: &str) -> Option<String> {
        let result = self.blocks().find(|block| block["tool_use_id"] == call_id)?;
        Some(strings(&result["content"]).join("\n"))
    }

    /// The text that follows the last mention of `word`.
    pub fn after(&self, word: &str) -> String {
        self.text().rsplit_once(word).map(|(_, after)| after.to_owned()).unwrap_or_default()
    }
}

pub fn serve(stream: TcpStream, shared: &Shared) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let head = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let mut body = vec![0; head.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last()?];
    stream.read_exact(&mut body).ok()?;
    let request = Request(serde_json::from_slice(&body).unwrap());

    let (content_type, body) = if request.0["stream"] == true {
        ("text/event-stream", events(choose_reply(request, shared)))
    } else {
        ("application/json", summary(&request))
    };
    write!(stream.get_mut(), "HTTP/1.1 200 OK\r\ncontent-type: {content_type}\r\nconnection: close\r\n\r\n{body}").ok()
}

fn choose_reply(request: Request, shared: &Shared) -> Reply {
    let text = request.text();
    shared.update(|seen| {
        seen.requests.push(request);
        match seen.script.iter().position(|(word, _)| text.contains(word)) {
            Some(index) => seen.script.remove(index).1,
            None => Reply::Text("Noted.".into()),
        }
    })
}

fn events(reply: Reply) -> String {
    let (block, delta, stop_reason) = match reply {
        Reply::Text(text) => {
            (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": text}), "end_turn")
        }
        Reply::Call { id, tool, arguments } => (
            json!({"type": "tool_use", "id": id, "name": tool, "input": {}}),
            json!({"type": "input_json_delta", "partial_json": arguments.to_string()}),
            "tool_use",
        ),
    };
    let events = [
        json!({"type": "message_start", "message": {"usage": {"input_tokens": 1}}}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": {"output_tokens": 1}}),
        json!({"type": "message_stop"}),
    ];
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
}

/// Keeps every marker word, so that a test can tell what a new summary was made from.
fn summary(request: &Request) -> String {
    let text = request.text();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let markers: BTreeSet<_> = words.filter(|word| word.starts_with("mark")).collect();
    let content = json!([{"type": "text", "text": format!("A new summary of {markers:?}")}]);
    let usage = json!({"input_tokens": 1, "output_tokens": 1});
    json!({"type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn", "usage": usage})
        .to_string()
}

fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::String(string) => vec![string],
        Value::Array(items) => items.iter().flat_map(strings).collect(),
        Value::Object(members) => members.values().flat_map(strings).collect(),
        _ => Vec::new(),
    }
}
