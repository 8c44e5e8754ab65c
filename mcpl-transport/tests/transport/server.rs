use mcpl_proto::method::*;
use mcpl_proto::{Capability, Grant, Implementation, Manifest, code};
use mcpl_transport::{Server, ServerEvent};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::wire::*;

/// Sends the frames and ends the input. Returns the grants that the server saw and the frames that it wrote.
async fn serve(frames: impl IntoIterator<Item = Value>) -> (Vec<Grant>, Vec<Value>) {
    let (link, mut wire) = Wire::new(1 << 16);
    let mut server = Server::new(link, Implementation::default(), Manifest::new(json!({ "channels": true }), true));
    wire.send(frames).await;
    wire.0.shutdown().await.unwrap();
    let (mut grants, mut calls) = (Vec::new(), Vec::new());
    while let Some(event) = server.next().await {
        match event {
            ServerEvent::Granted(grant) => grants.push(grant),
            ServerEvent::Call { method, responder, .. } => calls.push((method, responder)),
        }
    }
    calls.into_iter().for_each(|(method, responder)| responder.ok(&method));
    server.close().await;
    (grants, wire.frames().await)
}

#[tokio::test(start_paused = true)]
async fn the_manifest_is_shown_only_to_a_host_that_speaks_mcpl() {
    let plain = call(1, INITIALIZE, json!({ "protocolVersion": "2024-11-05" }));
    let mcpl = call(2, INITIALIZE, json!({ "capabilities": { "experimental": { "mcpl": {} } } }));
    let (_, frames) = serve([plain, mcpl]).await;
    assert_eq!(frames[0]["result"]["protocolVersion"], "2024-11-05");
    assert_eq!(frames[0]["result"]["capabilities"], json!({ "tools": {} }));
    assert_eq!(frames[1]["result"]["capabilities"]["experimental"]["mcpl"], json!({ "channels": true }));
}

#[tokio::test(start_paused = true)]
async fn only_a_consistent_policy_request_grants() {
    let update = |id: Value, denied: Value| {
        call(
            id,
            FEATURE_SETS_UPDATE,
            json!({ "effectiveCapabilities": ["tools", "channels"], "deniedCapabilities": denied }),
        )
    };
    let (grants, frames) =
        serve([update(Value::Null, json!([])), update(json!(1), json!([])), update(json!(2), json!(["tools"]))]).await;
    assert_eq!(grants, [Grant::from_iter([Capability::Tools]), Grant::default()]);
    assert_eq!(
        (&frames[0]["result"]["accepted"], &frames[1]["error"]["code"]),
        (&json!(true), &json!(code::INVALID_PARAMS))
    );
}

#[tokio::test(start_paused = true)]
async fn calls_come_in_order_and_are_answered_after_the_input_ends() {
    let (_, frames) =
        serve([call(1, CHANNELS_OPEN, json!({})), call(2, PING, json!({})), call(3, TOOLS_LIST, json!({}))]).await;
    assert_eq!(
        Vec::from_iter(frames.iter().map(|frame| frame["result"].clone())),
        [json!({}), json!(CHANNELS_OPEN), json!(TOOLS_LIST)]
    );
}
