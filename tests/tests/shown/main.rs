//! What a model is shown: its primer and tools, messages and their headers, and what servers attach.

mod content;
mod headers;
mod offers;

use serde_json::{Value, json};
use system_tests::*;

/// A server `chat` with the channels `general`, `ops` and `dm`, and the tool `read`.
fn chat() -> TestServer {
    let chat = TestServer::new("chat", ["general", "ops", "dm"].map(channel));
    chat.state().tools = vec![json!({"name": "read", "inputSchema": {"type": "object"}})];
    chat
}

async fn stage() -> (World, TestServer) {
    let chat = chat();
    (World::start(&[&chat]).await, chat)
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}
