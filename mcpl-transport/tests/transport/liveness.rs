//! A server that keeps its link open, and stops answering.

use mcpl_proto::code;
use mcpl_proto::method::*;
use mcpl_transport::{Connection, Event, ServerSpec};
use serde_json::{Value, json};
use tokio::time::{Duration, advance};

use crate::rig::*;
use crate::wire::*;

const INTERVAL: Duration = Duration::from_secs(15);

async fn pinged(adjust: impl FnOnce(ServerSpec) -> ServerSpec) -> Rig {
    let connect = |spec| Connection::new(adjust(ServerSpec { ping_interval: Some(INTERVAL), ..spec }));
    let (mut rig, initialize) = Rig::dial_with(connect).await;
    rig.send([hello(&initialize, manifest())]).await;
    let update = rig.wire.frames().await.remove(1);
    rig.send([accept(&update)]).await;
    rig.list_tools().await;
    rig
}

/// How many intervals pass before the host gives up, if it does within 100. The server answers as `answer` says.
async fn intervals_survived(rig: &mut Rig, answer: impl Fn(&Value) -> Option<Value>) -> Option<u32> {
    for intervals in 1..=100 {
        advance(INTERVAL).await;
        if rig.events().await.contains("disconnected") {
            return Some(intervals);
        }
        let answers: Vec<_> = rig.wire.frames().await.iter().filter_map(&answer).collect();
        assert_eq!(rig.send(answers).await, "");
    }
    None
}

#[tokio::test(start_paused = true)]
async fn a_silent_server_has_the_time_of_a_request_to_answer_its_ping_and_is_then_dialled_again() {
    // The ping goes at the end of the second interval, since the first had answers in it.
    for (seconds, expected) in [(1, 5), (60, 6), (600, 42)] {
        let mut rig = pinged(|spec| ServerSpec { request_timeout: seconds * SECOND, ..spec }).await;
        assert_eq!(intervals_survived(&mut rig, |_| None).await, Some(expected), "{seconds} s");
        rig.redial(5 * SECOND).await;
    }
}

#[tokio::test(start_paused = true)]
async fn any_answer_keeps_a_server() {
    let servers: [fn(&Value) -> Option<Value>; 3] = [
        |request| Some(ok(request, json!({}))),
        |request| Some(error(request, code::METHOD_NOT_FOUND)),
        |request| (request["method"] == TOOLS_LIST).then(|| ok(request, json!({ "tools": [] }))),
    ];
    for server in servers {
        assert_eq!(intervals_survived(&mut pinged(|spec| spec).await, server).await, None);
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_talks_but_does_not_answer_is_dialled_again() {
    let mut rig = pinged(|spec| spec).await;
    assert_eq!(intervals_survived(&mut rig, |_| Some(notice("still/here"))).await, Some(6));
}

#[tokio::test(start_paused = true)]
async fn silence_does_not_count_while_the_server_waits_for_the_host() {
    let mut rig = pinged(|spec| spec).await;
    rig.wire.send([push("news")]).await;
    let Some(Event::Call(_, responder)) = rig.connection.next().await else { panic!("no call") };
    assert_eq!(intervals_survived(&mut rig, |_| None).await, None);
    drop(responder);
    assert_eq!(intervals_survived(&mut rig, |_| None).await, Some(5));
}

#[tokio::test(start_paused = true)]
async fn a_host_that_was_suspended_does_not_blame_the_server() {
    let mut rig = pinged(|spec| spec).await;
    for _ in 0..3 {
        advance(3600 * SECOND).await;
        assert_eq!(rig.events().await, "");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_would_not_be_dialled_again_is_not_pinged() {
    let mut rig = pinged(|spec| ServerSpec { reconnect: None, ..spec }).await;
    assert_eq!(intervals_survived(&mut rig, |frame| panic!("sent {frame}")).await, None);
}
