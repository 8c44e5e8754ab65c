//! Turns from end to end: replies, receipts, tools, retries and restarts.

mod calls;
mod conversations;
mod disk;
mod replies;
mod restarts;
mod retries;

use agent_core::HostConfig;
use serde_json::json;
use system_tests::*;

const PUBLISH: &str = "channel_publish";
const LOOK_UP: &str = "mcpl--chat--look_up";

/// A server `chat` with two channels and two tools.
async fn stage() -> (World, TestServer) {
    stage_with(|_| {}).await
}

async fn stage_with(configure: impl Fn(&mut HostConfig) + 'static) -> (World, TestServer) {
    let chat = TestServer::new("chat", [channel("general"), channel("ops")]);
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    chat.state().tools = vec![tool("look_up"), tool("send_message")];
    (World::with(&[&chat], configure).await, chat)
}

/// Wakes the agent in `ops`.
async fn ask(world: &World, chat: &TestServer) -> Responding {
    chat.say("ops", "status?").await;
    world.model.asked().await
}

async fn assert_idle(world: &World) {
    assert!(world.model.try_asked().await.is_none(), "the host asked the model again");
}
