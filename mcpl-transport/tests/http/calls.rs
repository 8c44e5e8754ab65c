use std::convert::Infallible;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use mcpl_proto::method::*;
use mcpl_transport::{HttpEndpoint, RequestError, Why};
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::timeout;

use crate::mock::*;

fn events(body: impl Into<Body>) -> Response {
    ([("content-type", "text/event-stream")], body.into()).into_response()
}

#[tokio::test]
async fn either_revision_is_found_and_each_request_has_the_headers() {
    for (is_stateless, version, handshakes) in [(true, "2026-07-28", 0), (false, "2025-06-18", 1)] {
        let mock = Mock::start(|facts| facts.is_stateless = is_stateless).await;
        let headers = [("authorization".to_owned(), "Bearer fixed".to_owned())].into();
        let mut host = Host::start(HttpEndpoint { headers, ..mock.endpoint() });
        assert_eq!(call(&host.outcome().await.unwrap()).await.unwrap(), "Bearer fixed");
        assert_eq!(mock.seen(TOOLS_CALL)[0].headers["mcp-protocol-version"], version);
        host.close().await;
        assert_eq!([mock.seen(INITIALIZE).len(), mock.seen("DELETE /mcp").len()], [handshakes; 2]);
        assert!(mock.state.lock().unwrap().seen.iter().all(|seen| seen.headers["authorization"] == "Bearer fixed"));
    }
}

#[tokio::test]
async fn an_older_server_may_meet_discovery_in_any_way() {
    let answers: [fn(&Value) -> Response; 5] = [
        |_| StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        |_| StatusCode::ACCEPTED.into_response(),
        |_| events(""),
        |request| axum::Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": {} })).into_response(),
        |_| {
            axum::Json(json!({ "jsonrpc": "2.0", "id": null, "error": { "code": -32601, "message": "no" } }))
                .into_response()
        },
    ];
    for answer in answers {
        let mock = Mock::start(|facts| _ = facts.overrides.insert(DISCOVER, answer)).await;
        Host::start(mock.endpoint()).outcome().await.unwrap();
    }
}

#[tokio::test]
async fn a_call_that_may_have_been_carried_out_is_unanswered_and_is_not_sent_again() {
    type Answer = fn(&Value) -> Response;
    let cases: [(Answer, Why); 3] = [
        (|_| StatusCode::GATEWAY_TIMEOUT.into_response(), Why::HttpStatus(504)),
        (|_| events(": nothing follows\n\n"), Why::BrokenResponse),
        (|_| "<html>".into_response(), Why::BrokenResponse),
    ];
    for is_stateless in [true, false] {
        let mock = Mock::start(|facts| facts.is_stateless = is_stateless).await;
        let mut host = Host::start(mock.endpoint());
        let peer = host.outcome().await.unwrap();
        for (answer, why) in cases {
            mock.answer(TOOLS_CALL, answer);
            assert_eq!(call(&peer).await, Err(RequestError::Unanswered(why)));
        }
        assert_eq!(mock.seen(TOOLS_CALL).len(), cases.len());
    }
}

#[tokio::test]
async fn a_call_whose_session_ends_before_its_answer_is_unanswered() {
    let mock = Mock::start(|_| {}).await;
    let mut host = Host::start(mock.endpoint());
    let peer = host.outcome().await.unwrap();
    mock.answer(TOOLS_CALL, |_| events(Body::from_stream(stream::pending::<Result<String, Infallible>>())));
    let restart = async {
        mock.wait_for(TOOLS_CALL).await;
        mock.state.lock().unwrap().overrides.clear();
        mock.state.lock().unwrap().session += 1;
        call(&peer).await
    };
    let (interrupted, in_new_session) = tokio::join!(call(&peer), restart);
    assert_eq!(interrupted, Err(RequestError::Unanswered(Why::BrokenResponse)));
    in_new_session.unwrap();
}

#[tokio::test]
async fn a_refusal_is_rejected_without_its_body() {
    let mock = Mock::start(|_| {}).await;
    let mut host = Host::start(mock.endpoint());
    let peer = host.outcome().await.unwrap();
    mock.answer(TOOLS_CALL, |_| (StatusCode::PAYLOAD_TOO_LARGE, "hunter22").into_response());
    let Err(RequestError::Rejected(error)) = call(&peer).await else { panic!("not rejected") };
    assert_eq!(error.message, "the server refused the request with HTTP 413");
}

#[tokio::test]
async fn a_call_that_finds_no_server_is_not_sent_and_ends_the_connection() {
    let mock = Mock::start(|facts| facts.is_stateless = true).await;
    let mut host = Host::start(HttpEndpoint { url: format!("{}/mcp?key=hunter22", mock.origin), ..mock.endpoint() });
    let peer = host.outcome().await.unwrap();
    mock.stop().await;
    assert_eq!(call(&peer).await, Err(RequestError::NotSent(Why::Disconnected)));
    let error = host.outcome().await.unwrap_err();
    assert!(error.starts_with("cannot connect to 127.0.0.1:") && !error.contains("hunter22"), "{error}");
}

#[tokio::test]
async fn a_dropped_call_is_cancelled_in_the_way_of_its_revision() {
    static STREAM_CLOSED: Notify = Notify::const_new();
    struct OpenStream;
    impl Drop for OpenStream {
        fn drop(&mut self) {
            STREAM_CLOSED.notify_one();
        }
    }
    for is_stateless in [true, false] {
        let mock = Mock::start(|facts| facts.is_stateless = is_stateless).await;
        mock.answer(TOOLS_CALL, |_| {
            let open = OpenStream;
            events(Body::from_stream(stream::pending::<Result<String, Infallible>>().inspect(move |_| _ = &open)))
        });
        let mut host = Host::start(mock.endpoint());
        let peer = host.outcome().await.unwrap();
        let pending = peer.try_reserve().unwrap().request(TOOLS_CALL, &json!({ "name": "t" }), PATIENCE);
        let call = mock.wait_for(TOOLS_CALL).await;
        drop(pending);
        timeout(PATIENCE, STREAM_CLOSED.notified()).await.unwrap();
        if !is_stateless {
            assert_eq!(mock.wait_for(CANCELLED).await.body["params"]["requestId"], call.body["id"]);
        }
    }
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_origin() {
    let mock = Mock::start(|_| {}).await;
    let other = Mock::start(|_| {}).await;
    let moved_to = |origin| HttpEndpoint { url: format!("{}/moved?{origin}/mcp", mock.origin), ..mock.endpoint() };
    Host::start(moved_to(&mock.origin)).outcome().await.unwrap();
    let error = Host::start(moved_to(&other.origin)).outcome().await.unwrap_err();
    assert!(error.contains("HTTP 307"), "{error}");
    assert!(other.state.lock().unwrap().seen.is_empty());
}
