//! Listing and calling a server's tools.

use mcpl_proto::method::*;
use mcpl_proto::{Policy, code};
use mcpl_transport::{Connection, Event, Peer, Pending, RequestError, ServerSpec, Why};
use serde_json::{Value, json};
use tokio::time::{Instant, advance, sleep};

use crate::rig::*;
use crate::wire::*;

const TIMED_OUT: RequestError = RequestError::Unanswered(Why::TimedOut);

fn start() -> (Peer, Wire) {
    let (link, wire) = Wire::new(1 << 20);
    let (peer, mut inbound) = Peer::start(link);
    tokio::spawn(async move { while inbound.next().await.is_some() {} });
    (peer, wire)
}

fn request(peer: &Peer, method: &str) -> Pending {
    peer.try_reserve().unwrap().request(method, &json!({ "name": "t", "_meta": { "own": 1 } }), 10 * SECOND)
}

fn progress(token: &Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": PROGRESS, "params": { "progressToken": token, "progress": 1 } })
}

/// A plain server, and the first `tools/list` that it was sent.
async fn listing() -> (Rig, Value) {
    let (mut rig, initialize) = Rig::dial(Policy::default()).await;
    rig.send([hello(&initialize, Value::Null)]).await;
    let list = rig.wire.frames().await.remove(1);
    (rig, list)
}

fn page(list: &Value, name: &str, next_cursor: Option<&str>) -> Value {
    ok(list, json!({ "tools": [{ "name": name }], "nextCursor": next_cursor }))
}

#[tokio::test(start_paused = true)]
async fn a_call_that_times_out_or_is_dropped_is_cancelled_once() {
    let (peer, mut wire) = start();
    for is_dropped in [false, true] {
        let pending = request(&peer, TOOLS_CALL);
        let call = wire.expect(TOOLS_CALL).await;
        if is_dropped {
            drop(pending);
        } else {
            assert_eq!(pending.await.unwrap_err(), TIMED_OUT);
        }
        assert_eq!(wire.expect(CANCELLED).await["params"]["requestId"], call["id"]);
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_else_is_cancelled() {
    let (peer, mut wire) = start();
    drop(request(&peer, TOOLS_CALL));
    let answered = request(&peer, TOOLS_CALL);
    let call = wire.expect(TOOLS_CALL).await;
    wire.send([ok(&call, json!({}))]).await;
    answered.await.unwrap();
    request(&peer, CHANNELS_PUBLISH).await.unwrap_err();
    assert_eq!(wire.expect(CHANNELS_PUBLISH).await["params"]["_meta"], json!({ "own": 1 }));
}

#[tokio::test(start_paused = true)]
async fn progress_extends_only_its_own_call_and_only_to_ten_timeouts() {
    let (peer, mut wire) = start();
    let started = Instant::now();
    let busy = request(&peer, TOOLS_CALL);
    let meta = wire.expect(TOOLS_CALL).await["params"]["_meta"].take();
    assert_eq!(meta["own"], 1);
    let silent = request(&peer, TOOLS_CALL);
    tokio::spawn(async move {
        let token = &meta["progressToken"];
        for token in [token.clone(), json!(token.to_string())].iter().cycle() {
            sleep(7 * SECOND).await;
            wire.send([progress(token)]).await;
        }
    });
    assert_eq!(silent.await.unwrap_err(), TIMED_OUT);
    assert_eq!(started.elapsed().as_secs(), 10);
    assert_eq!(busy.await.unwrap_err(), TIMED_OUT);
    assert_eq!(started.elapsed().as_secs(), 100);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_reports_progress_is_alive_although_it_answers_no_ping() {
    let pinged = |spec| Connection::new(ServerSpec { ping_interval: Some(SECOND), request_timeout: SECOND, ..spec });
    let (mut rig, initialize) = Rig::dial_with(pinged).await;
    rig.wire.send([hello(&initialize, Value::Null)]).await;
    let Some(Event::Connected { peer, .. }) = rig.connection.next().await else { panic!("not connected") };
    let pending = request(&peer, TOOLS_CALL);
    rig.events().await;
    for _ in 0..20 {
        advance(SECOND).await;
        assert!(!rig.send([progress(&json!(pending.id()))]).await.contains("disconnected"));
    }
}

#[tokio::test(start_paused = true)]
async fn instructions_come_with_the_connection() {
    let (mut rig, initialize) = Rig::dial(Policy::default()).await;
    rig.wire.send([ok(&initialize, json!({ "protocolVersion": "2025-11-25", "instructions": "Open first." }))]).await;
    let Some(Event::Connected { instructions, .. }) = rig.connection.next().await else { panic!("not connected") };
    assert_eq!(instructions.as_deref(), Some("Open first."));
}

#[tokio::test(start_paused = true)]
async fn a_failed_listing_is_tried_again_at_growing_intervals() {
    let (mut rig, list) = listing().await;
    assert_eq!(rig.send([error(&list, code::INTERNAL_ERROR)]).await, "tools()");
    advance(SECOND).await;
    rig.events().await;
    let list = rig.wire.expect(TOOLS_LIST).await;
    assert_eq!(rig.send([error(&list, code::INTERNAL_ERROR)]).await, "");
    advance(SECOND).await;
    rig.events().await;
    assert!(rig.wire.frames().await.is_empty());
    advance(SECOND).await;
    rig.events().await;
    assert_eq!(rig.list_tools().await, "tools(t)");
}

#[tokio::test(start_paused = true)]
async fn a_server_without_the_method_is_not_asked_again() {
    let (mut rig, list) = listing().await;
    assert_eq!(rig.send([error(&list, code::METHOD_NOT_FOUND)]).await, "tools()");
    advance(1000 * SECOND).await;
    rig.events().await;
    assert!(rig.wire.frames().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_empty_cursor_is_followed_whether_it_leads_on_back_or_nowhere() {
    type Answer = fn(&Value) -> Value;
    let cases: [(Answer, _); 3] = [
        (|list| page(list, "b", None), "tools(a b)"),
        (|list| page(list, "a", Some("")), "tools(a)"),
        (|list| error(list, code::INVALID_PARAMS), "tools(a)"),
    ];
    for (answer, expected) in cases {
        let (mut rig, list) = listing().await;
        assert_eq!(rig.send([page(&list, "a", Some(""))]).await, "");
        let list = rig.wire.expect(TOOLS_LIST).await;
        assert_eq!(list["params"], json!({ "cursor": "" }));
        assert_eq!(rig.send([answer(&list)]).await, expected);
    }
}
