//! Nobody is left in silence: the host recovers by itself, and says what is wrong.

mod absent_channels;
mod bad_endings;
mod clocks;
mod fallbacks;
mod log;
mod lost_content;
mod outages;
mod panics;
mod provider;
mod repairs;
mod signs;
mod summaries;

use std::sync::Arc;

use agent_core::HostConfig;
use agent_core::model::ErrorKind;
use serde_json::{Value, json};
use system_tests::*;

use self::log::Log;
use self::provider::{Answer, Asked, Provider, refusal};

const LOOK_UP: &str = "mcpl--chat--look_up";
const HOUR: u64 = 3600;

/// A server `chat` with three channels and two tools.
fn chat() -> TestServer {
    let chat = TestServer::new("chat", ["general", "ops", "random"].map(channel));
    let tool = |name| json!({"name": name, "inputSchema": {"type": "object"}});
    chat.state().tools = vec![tool("look_up"), tool("send_dm")];
    chat
}

/// With a model that the test plays by hand.
async fn scripted() -> (World, TestServer) {
    let chat = chat();
    (World::start(&[&chat]).await, chat)
}

/// With a model that answers by itself.
async fn stage() -> (World, TestServer, Provider) {
    stage_with(|_| {}).await
}

async fn stage_with(configure: impl Fn(&mut HostConfig) + 'static) -> (World, TestServer, Provider) {
    let chat = chat();
    let provider = Provider::new("first");
    let model = Arc::new(provider.clone());
    let world = World::with(&[&chat], move |config| {
        config.agents[0].model = model.clone();
        configure(config);
    })
    .await;
    (world, chat, provider)
}

/// A mention, and time for any retries within its turn. Gives the message's id.
async fn ask(chat: &TestServer, channel: &str, text: &str) -> String {
    deliver(chat, message(channel, text)).await
}

async fn deliver(chat: &TestServer, message: Value) -> String {
    let id = message["messageId"].as_str().unwrap().to_owned();
    assert_eq!(chat.deliver(message).await["accepted"], true);
    pass_seconds(4).await;
    id
}

/// The intents with which a message was acknowledged, in order.
fn signs(chat: &TestServer, message_id: &str) -> Vec<String> {
    let signs = chat.got("channels/acknowledge").into_iter().filter(|sign| sign["messageId"] == message_id);
    signs.map(|sign| sign["intent"].as_str().unwrap().to_owned()).collect()
}

fn sorted_posts(chat: &TestServer) -> Vec<String> {
    let mut posts = chat.posts();
    posts.sort();
    posts
}

async fn unstick(world: &World) {
    world.handle().unstick("screen", None).await.unwrap();
    settle().await;
}
