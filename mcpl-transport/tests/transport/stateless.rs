//! A server of MCP's stateless revision, on a link that could have carried MCPL.

use mcpl_proto::method::*;
use mcpl_proto::{Policy, STATELESS_VERSION, code};
use mcpl_transport::{Event, Peer, RequestError, Why};
use serde_json::{Value, json};
use tokio::task::JoinHandle;
use tokio::time::advance;

use crate::rig::*;
use crate::wire::*;

const VERSION_KEY: &str = "io.modelcontextprotocol/protocolVersion";

/// Connects, and leaves the requests that follow the handshake on the wire.
async fn discovered(capabilities: Value) -> (Rig, Peer) {
    let (mut rig, initialize) = Rig::dial(Policy::default()).await;
    assert_eq!(rig.send([error(&initialize, code::UNSUPPORTED_PROTOCOL_VERSION)]).await, "");
    let discover = rig.wire.expect(DISCOVER).await;
    assert_eq!(discover["params"]["_meta"][VERSION_KEY], STATELESS_VERSION);
    let meta = json!({ "io.modelcontextprotocol/serverInfo": { "name": "new" } });
    let answer = json!({ "supportedVersions": [STATELESS_VERSION], "capabilities": capabilities, "_meta": meta });
    rig.wire.send([ok(&discover, answer)]).await;
    let Some(Event::Connected { peer, server, .. }) = rig.connection.next().await else { panic!("not connected") };
    assert_eq!(server.name, "new");
    assert_eq!(rig.events().await, "granted(tools)");
    (rig, peer)
}

/// A tool call in progress, and its first request.
async fn calling() -> (Rig, JoinHandle<Result<String, RequestError>>, Value) {
    let (mut rig, peer) = discovered(json!({ "tools": {} })).await;
    assert_eq!(rig.list_tools().await, "tools(t)");
    let pending =
        peer.try_reserve().unwrap().request(TOOLS_CALL, &json!({ "name": "t", "arguments": { "a": 1 } }), SECOND);
    let outcome = tokio::spawn(async { pending.await.map(|result| result.get().to_owned()) });
    let call = rig.wire.expect(TOOLS_CALL).await;
    (rig, outcome, call)
}

fn again(call: &Value, questions: Value) -> Value {
    ok(call, json!({ "resultType": "input_required", "requestState": "opaque", "inputRequests": questions }))
}

#[tokio::test(start_paused = true)]
async fn it_gets_no_mcpl_even_if_it_offers_some() {
    let (mut rig, _) = discovered(json!({ "tools": {}, "experimental": { "mcpl": manifest() } })).await;
    assert_eq!(rig.wire.expect(TOOLS_LIST).await["params"]["_meta"][VERSION_KEY], STATELESS_VERSION);
    assert!(rig.departures[0].contains("Only its tools"));
}

#[tokio::test(start_paused = true)]
async fn change_notices_are_asked_for_again_when_they_end() {
    let (mut rig, _) = discovered(json!({ "tools": { "listChanged": true } })).await;
    let frames = rig.wire.frames().await;
    assert_eq!(methods(&frames), [LISTEN, TOOLS_LIST]);
    assert_eq!(frames[0]["params"]["notifications"], json!({ "toolsListChanged": true }));
    assert_eq!(rig.send([ok(&frames[1], json!({})), ok(&frames[0], json!({}))]).await, "tools()");
    assert!(rig.wire.frames().await.is_empty());
    advance(5 * SECOND).await;
    rig.events().await;
    assert_eq!(methods(&rig.wire.frames().await), [LISTEN, TOOLS_LIST]);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_made_again_with_the_servers_state_and_no_made_up_answer() {
    let (mut rig, outcome, first) = calling().await;
    rig.send([again(&first, json!({ "sure": { "method": "elicitation/create" } }))]).await;
    let second = rig.wire.expect(TOOLS_CALL).await;
    assert_ne!(second["id"], first["id"]);
    let params = &second["params"];
    assert_eq!([&params["arguments"], &params["requestState"]], [&json!({ "a": 1 }), &json!("opaque")]);
    assert_eq!(params["inputResponses"], json!({ "sure": { "action": "cancel" } }));
    assert_eq!(
        [&params["_meta"]["progressToken"], &params["_meta"][VERSION_KEY]],
        [&second["id"], &json!(STATELESS_VERSION)]
    );
    rig.send([ok(&second, json!({ "content": [] }))]).await;
    assert_eq!(outcome.await.unwrap().unwrap(), r#"{"content":[]}"#);
}

#[tokio::test(start_paused = true)]
async fn a_later_round_is_the_one_that_is_cancelled() {
    let (mut rig, outcome, first) = calling().await;
    rig.send([again(&first, Value::Null)]).await;
    let second = rig.wire.expect(TOOLS_CALL).await;
    assert_eq!(outcome.await.unwrap(), Err(RequestError::Unanswered(Why::TimedOut)));
    assert_eq!(rig.wire.expect(CANCELLED).await["params"]["requestId"], second["id"]);
}

#[tokio::test(start_paused = true)]
async fn a_call_that_cannot_finish_fails_and_says_why() {
    let (mut rig, outcome, call) = calling().await;
    rig.send([again(&call, json!({ "words": { "method": "sampling/createMessage" } }))]).await;
    assert!(outcome.await.unwrap().unwrap_err().to_string().contains("needs sampling/createMessage"));

    let (mut rig, outcome, mut call) = calling().await;
    for _ in 1..10 {
        rig.send([again(&call, Value::Null)]).await;
        call = rig.wire.expect(TOOLS_CALL).await;
    }
    rig.send([again(&call, Value::Null)]).await;
    assert!(outcome.await.unwrap().unwrap_err().to_string().contains("10 times"));
}
