//! Agents beside the first, and the operator's hold on them.

mod derived;
mod isolated;
mod operator;
mod tune_out;

use std::sync::Arc;

use agent_core::{AgentConfig, Post};
use serde_json::{Value, json};
use system_tests::*;

const PUBLISH: &str = "channel_publish";

/// A server `chat` with the voice channels `general`, `ops` and `dm`, and a tool that sends.
async fn stage(configure: impl Fn(&mut AgentConfig) + 'static) -> (World, TestServer) {
    let chat = TestServer::new("chat", ["general", "ops", "dm"].map(voice));
    chat.state().tools = vec![json!({"name": "send_message", "inputSchema": {"type": "object"}})];
    (World::with_agent(&[&chat], configure).await, chat)
}

fn tagged(channel: &str, text: &str, tag: &str) -> Value {
    let mut message = message(channel, text);
    message["tags"] = json!([tag]);
    message
}

async fn tell(world: &World, agent: &str, text: &str) {
    let (module, author, agent) = ("screen".into(), "operator".into(), Some(agent.into()));
    world.handle().post(Post { module, author, text: text.into(), agent, wakes: true }).await.unwrap();
}

/// Has the model make one call, and gives the request that brings its result.
async fn call(model: &TestModel, tool: &str, arguments: Value) -> Responding {
    model.asked().await.call(tool, arguments).end().await;
    model.asked().await
}

/// Has the model publish `Hi` with its ids first, and gives the request that brings the result.
async fn speak_early(model: &TestModel, channel: &str) -> Responding {
    let responding = model.asked().await.begin_call(&format!("to_{channel}"), PUBLISH);
    responding.write(&format!(r#"{{"channelId": "{channel}", "serverId": "chat", "content": "Hi"#)).await;
    responding.write(r#""}"#).await;
    responding.end().await;
    model.asked().await
}

fn names(world: &World) -> Vec<String> {
    world.handle().status().agents.into_iter().map(|agent| agent.name).collect()
}

async fn assert_idle(world: &World) {
    assert!(world.model.try_asked().await.is_none(), "the host asked the model again");
}
