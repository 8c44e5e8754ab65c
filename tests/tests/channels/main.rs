//! Channels from end to end: opening by delivery, the channel tools, and the races around a publish.

mod delivery;
mod model;
mod races;
mod tools;

use serde_json::{Value, json};
use system_tests::*;

const OPEN: &str = "channels/open";
const CLOSE: &str = "channels/close";
const PUBLISH: &str = "channels/publish";

fn closed(id: &str) -> Value {
    with(channel(id), "initiallyOpen", json!(false))
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

fn denying(capabilities: &[&str]) -> mcpl_proto::Policy {
    let disabled_capabilities = capabilities.iter().map(ToString::to_string).collect();
    mcpl_proto::Policy { disabled_capabilities, ..Default::default() }
}

/// The channel of each frame with this method.
fn channels_in(server: &TestServer, method: &str) -> Vec<String> {
    server.got(method).iter().map(|params| params["channelId"].as_str().unwrap().to_owned()).collect()
}

/// The traces of one type since the last look.
fn traced(world: &mut World, kind: &str) -> Vec<Value> {
    world.traces().into_iter().filter(|trace| trace["type"] == kind).collect()
}

/// Runs a turn that makes one call, and gives its result.
async fn call(world: &World, tool: &str, arguments: Value) -> Result<Value, String> {
    world.type_line("go").await;
    world.model.asked().await.call(tool, arguments).end().await;
    let after = world.model.asked().await;
    let result = after.request.result();
    after.end().await;
    result.map(|text| serde_json::from_str(&text).unwrap())
}

#[track_caller]
fn has(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "no {wanted:?} in:\n{text}");
}
