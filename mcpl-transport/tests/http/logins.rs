use std::os::unix::fs::PermissionsExt;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use mcpl_proto::method::*;
use mcpl_transport::{HttpEndpoint, Login, OAuth, RequestError};
use tempfile::TempDir;

use crate::mock::*;

const CALLBACK: &str = "http://127.0.0.1:1/callback";
const HOUR: u64 = 3600;

async fn guarded(token_lifetime: u64) -> (Mock, HttpEndpoint, TempDir) {
    let mock = Mock::start(|facts| facts.token_lifetime = Some(token_lifetime)).await;
    let folder = TempDir::new().unwrap();
    let oauth = OAuth { file: folder.path().join("logins/test.json"), advice: "Log in".into(), ..OAuth::default() };
    let endpoint = HttpEndpoint { oauth: Some(oauth), ..mock.endpoint() };
    (mock, endpoint, folder)
}

fn parameter(login: &Login, name: &str) -> String {
    let query = login.url().split_once('?').unwrap().1;
    form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).unwrap_or_default().1.into_owned()
}

/// Gives the scopes that were asked for.
async fn log_in(endpoint: &HttpEndpoint) -> String {
    let login = Login::begin(endpoint, "test", CALLBACK).await.unwrap();
    let scopes = parameter(&login, "scope");
    let answer = format!("{CALLBACK}?code=good&state={}", parameter(&login, "state"));
    assert!(login.is_answered_by(&answer));
    login.finish(&answer).await.unwrap();
    scopes
}

#[tokio::test]
async fn a_waiting_host_takes_up_a_login_that_only_its_owner_can_read() {
    let (_mock, endpoint, folder) = guarded(HOUR).await;
    let mut host = Host::start(endpoint.clone());
    assert_eq!(host.outcome().await.unwrap_err(), "it needs a login. Log in");
    assert_eq!(log_in(&endpoint).await, "read");
    assert_eq!(call(&host.outcome().await.unwrap()).await.unwrap(), "Bearer [secret]");
    let mode = |path| folder.path().join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("logins"), mode("logins/test.json")], [0o700, 0o600]);
}

#[tokio::test]
async fn a_token_that_has_expired_is_refreshed_before_it_is_sent_and_across_restarts() {
    let (mock, endpoint, _folder) = guarded(0).await;
    log_in(&endpoint).await;
    mock.state.lock().unwrap().is_stateless = true;
    for _ in 0..2 {
        let mut host = Host::start(endpoint.clone());
        let peer = host.outcome().await.unwrap();
        let issued = mock.state.lock().unwrap().tokens_issued;
        call(&peer).await.unwrap();
        assert_eq!(mock.state.lock().unwrap().tokens_issued, issued + 1);
    }
    assert_eq!(mock.seen(TOOLS_CALL).len(), 2);
}

#[tokio::test]
async fn a_refused_token_is_refreshed_until_that_is_refused_too() {
    let (mock, endpoint, _folder) = guarded(HOUR).await;
    log_in(&endpoint).await;
    let mut host = Host::start(endpoint);
    let peer = host.outcome().await.unwrap();
    mock.state.lock().unwrap().is_token_revoked = true;
    call(&peer).await.unwrap();
    mock.state.lock().unwrap().tokens_issued += 1;
    assert!(matches!(call(&peer).await, Err(RequestError::Rejected(_))));
    assert_eq!(host.outcome().await.unwrap_err(), "it refused its login. Log in");
}

#[tokio::test]
async fn a_tool_that_needs_more_access_fails_alone_and_the_next_login_asks_for_both() {
    let (mock, endpoint, _folder) = guarded(HOUR).await;
    let mut host = Host::start(endpoint.clone());
    host.outcome().await.unwrap_err();
    log_in(&endpoint).await;
    let peer = host.outcome().await.unwrap();
    mock.answer(TOOLS_CALL, |_| {
        let challenge = r#"Bearer error="insufficient_scope", scope="write""#;
        (StatusCode::FORBIDDEN, [("www-authenticate", challenge)]).into_response()
    });
    assert!(matches!(call(&peer).await, Err(RequestError::Rejected(_))));
    assert_eq!(log_in(&endpoint).await, "write read");
    mock.state.lock().unwrap().overrides.clear();
    call(&peer).await.unwrap();
}

#[tokio::test]
async fn a_login_is_not_sent_to_another_address() {
    let (_mock, endpoint, _folder) = guarded(HOUR).await;
    log_in(&endpoint).await;
    let other = Mock::start(|_| {}).await;
    let mut host = Host::start(HttpEndpoint { url: other.endpoint().url, ..endpoint });
    assert_eq!(call(&host.outcome().await.unwrap()).await.unwrap(), "");
}

#[tokio::test]
async fn a_login_that_fails_leaves_the_earlier_one() {
    let (_mock, endpoint, _folder) = guarded(HOUR).await;
    log_in(&endpoint).await;
    for (answer, expected) in [("error=access_denied", "access was not given"), ("code=bad", "invalid_grant")] {
        let login = Login::begin(&endpoint, "test", CALLBACK).await.unwrap();
        assert!(!login.is_answered_by(&format!("{CALLBACK}?code=good&state=guessed")));
        let answer = format!("{CALLBACK}?{answer}&state={}", parameter(&login, "state"));
        let error = login.finish(&answer).await.unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    Host::start(endpoint).outcome().await.unwrap();
}

#[tokio::test]
async fn a_damaged_file_asks_for_a_login() {
    let (_mock, endpoint, folder) = guarded(HOUR).await;
    log_in(&endpoint).await;
    std::fs::write(folder.path().join("logins/test.json"), "{").unwrap();
    assert_eq!(Host::start(endpoint).outcome().await.unwrap_err(), "it needs a login. Log in");
}
