//! The chat server that the stores were written with.

use std::io::ErrorKind;
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::{Error, accept};

use crate::seen::Shared;

pub const GENERAL: &str = "chat:general";
pub const OPS: &str = "chat:ops";
pub const NEWS: &str = "chat:news";
pub const VOICE: &str = "chat:voice";
pub const LOBBY: &str = "chat:lobby";
/// The only channel that starts closed.
pub const ATTIC: &str = "chat:attic";
/// The only direct channel.
pub const DIRECT: &str = "chat:dm:bea";

/// How long a read waits before the server looks at its outbox.
const POLL: Duration = Duration::from_millis(5);

pub fn serve(stream: TcpStream, shared: &Shared) -> Option<()> {
    let mut socket = accept(stream).ok()?;
    socket.get_ref().set_read_timeout(Some(POLL)).ok()?;
    let mut is_registered = false;
    loop {
        let mut outgoing = Vec::new();
        match socket.read() {
            Ok(frame) if frame.is_text() => {
                let frame: Value = serde_json::from_slice(&frame.into_data()).unwrap();
                is_registered |= frame["id"] == "register";
                outgoing = answer(&frame);
                shared.update(|seen| seen.frames.push(frame));
            }
            Ok(_) => {}
            Err(Error::Io(error)) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
            Err(_) => return None,
        }
        if is_registered {
            outgoing.extend(shared.lock().outbox.drain(..));
        }
        for mut frame in outgoing {
            frame["jsonrpc"] = "2.0".into();
            socket.send(frame.to_string().into()).ok()?;
        }
    }
}

/// A request that delivers a message for the agent. `word` is the message's text, its id and the request's id.
pub fn incoming(channel: &str, word: &str) -> Value {
    let (author, tags) = if channel == DIRECT {
        ("bea", json!(["chat:dm", "chat:private", "chat:from-human"]))
    } else {
        ("cal", json!(["chat:mention", "chat:from-human"]))
    };
    let message = json!({
        "channelId": channel,
        "messageId": word,
        "author": {"id": format!("u-{author}"), "name": author},
        "timestamp": "2025-01-06T12:00:00Z",
        "content": [{"type": "text", "text": word}],
        "tags": tags,
    });
    json!({"id": word, "method": "channels/incoming", "params": {"messages": [message]}})
}

fn answer(frame: &Value) -> Vec<Value> {
    let (Some(id), Some(method)) = (frame.get("id"), frame["method"].as_str()) else { return Vec::new() };
    let result = match method {
        "initialize" => {
            let capabilities = json!({"tools": {}, "experimental": {"mcpl": {"version": "0.5", "channels": true}}});
            json!({"protocolVersion": "2024-11-05", "capabilities": capabilities})
        }
        "featureSets/update" => {
            let channels = [GENERAL, OPS, NEWS, VOICE, LOBBY, ATTIC, DIRECT].map(descriptor);
            let register = json!({"id": "register", "method": "channels/register", "params": {"channels": channels}});
            return vec![json!({"id": id, "result": {"accepted": true}}), register];
        }
        "tools/list" => {
            let schema = json!({"type": "object", "properties": {"job": {"type": "string"}}});
            json!({"tools": [{"name": "work", "description": "Does a job.", "inputSchema": schema}]})
        }
        "tools/call" => json!({"content": [{"type": "text", "text": "done"}]}),
        "channels/open" => json!({"channel": descriptor(frame["params"]["channelId"].as_str().unwrap())}),
        "channels/close" => json!({"closed": true}),
        "channels/publish" => json!({"delivered": true}),
        _ => json!({}),
    };
    vec![json!({"id": id, "result": result})]
}

fn descriptor(id: &str) -> Value {
    let mut descriptor = json!({
        "id": id,
        "type": "chat",
        "label": id.replace("chat:", "#"),
        "direction": "bidirectional",
        "initiallyOpen": id != ATTIC,
        "capabilities": {"streaming": {"speculative": id == VOICE}},
    });
    if id == DIRECT {
        descriptor["label"] = "DM: bea".into();
        descriptor["metadata"] = json!({"channelType": "dm", "recipientId": "u-bea", "recipientName": "bea"});
    }
    descriptor
}
