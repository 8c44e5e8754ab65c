//! Routing through the real host: the modes, the tools, the hook and timers.

mod cases;
mod hook;
mod limit;
mod log;
mod property;
mod timers;

use agent_core::{AgentConfig, LocusRule, Mode};
use serde_json::{Value, json};
use system_tests::*;

/// A server `chat` with the groups `general` and `ops`, the direct channel `dm`, and `ears`, which is inbound-only.
fn chat() -> TestServer {
    TestServer::new("chat", [channel("general"), channel("ops"), channel("dm"), inbound(channel("ears"))])
}

async fn stage(configure: impl Fn(&mut AgentConfig) + 'static) -> (World, TestServer) {
    let chat = chat();
    (World::with_agent(&[&chat], configure).await, chat)
}

fn direct(text: &str) -> Value {
    let mut message = message("dm", text);
    message["tags"] = json!(["chat:dm"]);
    message
}

async fn heartbeat(chat: &TestServer, is_silent: bool) {
    let origin = json!({"source": "heartbeat", "silent": is_silent});
    let payload = json!({"content": [{"type": "text", "text": "tick"}]});
    let id = format!("beat-{}", chat.state().frames.len());
    let event = json!({"featureSet": "heartbeat", "eventId": id, "timestamp": "2027-01-02T10:00:00Z", "origin": origin, "payload": payload});
    assert_eq!(chat.ask("push/event", event).await["result"]["accepted"], true);
}

fn with_heartbeats(chat: TestServer) -> TestServer {
    chat.state().manifest["featureSets"]["heartbeat"] = json!({"description": "Ticks", "uses": ["pushEvents"]});
    chat
}

fn offered(world: &World) -> Vec<String> {
    world.screen.offered.lock().iter().map(|(text, ..)| text.clone()).collect()
}

async fn assert_idle(world: &World) {
    assert!(world.model.try_asked().await.is_none(), "the host asked the model again");
}
