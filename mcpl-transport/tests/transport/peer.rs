use futures_util::FutureExt;
use mcpl_proto::{Fault, code};
use mcpl_transport::RequestError::{NotSent, Rejected, Unanswered};
use mcpl_transport::{Inbound, Incoming, Peer, Pending, Responder, Why};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::time::{Duration, Instant, advance, timeout};

use crate::wire::*;

const MINUTE: Duration = Duration::from_secs(60);

fn start(capacity: usize) -> (Peer, Inbound, Wire) {
    let (link, wire) = Wire::new(capacity);
    let (peer, inbound) = Peer::start(link);
    (peer, inbound, wire)
}

/// A peer whose writer is stuck inside a request that the other side is not reading.
async fn clogged() -> (Peer, Inbound, Wire, Pending) {
    let (peer, inbound, wire) = start(64);
    let clog = peer.try_reserve().unwrap().request("clog", &["x".repeat(1000)], Duration::MAX);
    advance(IDLE).await;
    (peer, inbound, wire, clog)
}

fn ask(peer: &Peer, method: &str) -> Pending {
    peer.try_reserve().unwrap().request(method, &(), MINUTE)
}

async fn calls(inbound: &mut Inbound) -> Vec<Responder> {
    let mut responders = Vec::new();
    while let Ok(Some(Incoming::Call { responder, .. })) = timeout(IDLE, inbound.next()).await {
        responders.push(responder);
    }
    responders
}

#[tokio::test(start_paused = true)]
async fn answers_find_their_requests_even_when_a_call_has_the_same_id() {
    let (peer, mut inbound, mut wire) = start(4096);
    let (first, second) = (ask(&peer, "a"), ask(&peer, "b"));
    let sent = wire.frames().await;
    wire.send([call(1, "theirs", json!({})), json!({ "id": 2, "error": "boom" }), ok(&sent[0], json!(5))]).await;
    assert_eq!(calls(&mut inbound).await.len(), 1);
    assert_eq!(first.await.unwrap().get(), "5");
    assert!(matches!(second.await, Err(Rejected(error)) if error.message == "boom" && error.code.is_none()));
}

#[tokio::test(start_paused = true)]
async fn a_waiter_wakes_only_after_the_frames_read_with_its_answer() {
    let (peer, mut inbound, mut wire) = start(4096);
    let mut pending = ask(&peer, "open");
    let open = wire.expect("open").await;
    wire.send([ok(&open, json!({})), notice("changed"), notice("changed")]).await;
    for _ in 0..2 {
        assert!(matches!(inbound.next().await, Some(Incoming::Call { .. })));
        assert!((&mut pending).now_or_never().is_none());
    }
    assert!(inbound.next().now_or_never().is_none());
    assert!(pending.now_or_never().unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_request_given_up_while_queued_is_never_written() {
    let (peer, _inbound, mut wire, _clog) = clogged().await;
    drop(ask(&peer, "dropped"));
    let unpolled = ask(&peer, "unpolled");
    assert_eq!(ask(&peer, "late").await.unwrap_err(), NotSent(Why::TimedOut));
    let kept = ask(&peer, "kept");
    assert_eq!(methods(&wire.frames().await), ["clog", "kept"]);
    assert_eq!(unpolled.await.unwrap_err(), NotSent(Why::TimedOut));
    assert_eq!(kept.await.unwrap_err(), Unanswered(Why::TimedOut));
}

#[tokio::test(start_paused = true)]
async fn a_disconnect_tells_written_requests_from_queued_ones() {
    let (peer, mut inbound, mut wire, written) = clogged().await;
    let (queued, slot) = (ask(&peer, "queued"), peer.try_reserve().unwrap());
    wire.0.shutdown().await.unwrap();
    assert!(inbound.next().await.is_none());
    assert_eq!(written.await.unwrap_err(), Unanswered(Why::Disconnected));
    assert_eq!(queued.await.unwrap_err(), NotSent(Why::Disconnected));
    assert_eq!(slot.request("after", &(), MINUTE).await.unwrap_err(), NotSent(Why::Disconnected));
    assert_eq!(methods(&wire.frames().await), ["clog"]);
}

#[tokio::test(start_paused = true)]
async fn a_full_queue_still_takes_answers_and_stream_ends_in_order() {
    let (peer, mut inbound, mut wire, _clog) = clogged().await;
    while let Ok(slot) = peer.try_reserve() {
        slot.notify("chunk", &());
    }
    assert_eq!(peer.try_reserve().err(), Some(NotSent(Why::QueueFull)));
    assert_eq!(peer.request("late", &(), MINUTE).await.unwrap_err(), NotSent(Why::TimedOut));
    peer.notify_now("end", &());
    wire.send([call(1, "a", json!({}))]).await;
    calls(&mut inbound).await.remove(0).ok(&());
    let frames = wire.frames().await;
    assert_eq!(methods(&frames)[256..], ["chunk", "end", "answer"]);
}

#[tokio::test(start_paused = true)]
async fn every_request_gets_one_answer_and_no_notification_does() {
    let (_peer, mut inbound, mut wire) = start(4096);
    wire.send([notice("n"), call("x", "dropped", json!({}))]).await;
    let mut responders = calls(&mut inbound).await;
    responders.remove(0).ok(&());
    drop(responders);
    let frames = wire.frames().await;
    assert_eq!(
        (frames.len(), &frames[0]["id"], &frames[0]["error"]["code"]),
        (1, &json!("x"), &json!(code::INTERNAL_ERROR))
    );
}

#[tokio::test(start_paused = true)]
async fn a_frame_over_a_limit_settles_its_request_by_name() {
    let (peer, mut inbound, mut wire) = start(4096);
    let pending = ask(&peer, "a");
    let request = wire.expect("a").await;
    let deep = (0..130).fold(json!(0), |inner, _| json!([inner]));
    wire.send([ok(&request, deep.clone()), call(8, "b", deep)]).await;
    assert!(matches!(inbound.next().await, Some(Incoming::Refused(Fault::TooDeep))));
    assert!(calls(&mut inbound).await.is_empty());
    assert_eq!(pending.await.unwrap_err(), Unanswered(Why::Frame(Fault::TooDeep)));
    let answer = wire.expect("answer").await;
    assert_eq!(answer["id"], 8);
    assert!(answer["error"]["message"].as_str().unwrap().contains("depth limit of 127"));
}

#[tokio::test(start_paused = true)]
async fn a_burst_is_read_more_slowly_until_its_answers_are_written() {
    let (link, Wire(far)) = Wire::new(1024);
    let (_peer, mut inbound) = Peer::start(link);
    let (mut answers, mut requests) = tokio::io::split(far);
    let burst: String = (0..6000).map(|id| format!("{}\n", call(id, "a", Value::Null))).collect();
    tokio::spawn(async move { requests.write_all(burst.as_bytes()).await });

    let held = calls(&mut inbound).await;
    let mut read = held.len();
    assert!((1024..1100).contains(&read), "{read}");
    held.into_iter().for_each(|responder| responder.ok(&["x".repeat(1000)]));
    read += calls(&mut inbound).await.len();
    assert!(read < 1200, "{read} were read with the answers unwritten");

    tokio::spawn(async move { tokio::io::copy(&mut answers, &mut tokio::io::sink()).await });
    while let more @ 1.. = calls(&mut inbound).await.len() {
        read += more;
    }
    assert_eq!(read, 6000);
}

#[tokio::test(start_paused = true)]
async fn closing_flushes_but_does_not_wait_for_ever() {
    let (peer, _inbound, mut wire) = start(4096);
    peer.notify_now("last", &());
    peer.close().await;
    wire.expect("last").await;

    let (peer, _inbound, _wire, clog) = clogged().await;
    let (queued, start) = (ask(&peer, "queued"), Instant::now());
    peer.close().await;
    assert_eq!(start.elapsed(), Duration::from_secs(2));
    assert_eq!(
        (clog.await.unwrap_err(), queued.await.unwrap_err()),
        (Unanswered(Why::Disconnected), NotSent(Why::Disconnected))
    );
}
