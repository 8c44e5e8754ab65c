//! An MCP server with one tool, `t`, that is its own authorization server. And a host for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Json, Response};
use mcpl_proto::method::*;
use mcpl_transport::{Connection, Endpoint, Event, HttpEndpoint, Peer, Reconnect, RequestError, ServerSpec};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::task::JoinHandle;
use tokio::time::timeout;

pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Mock {
    pub origin: String,
    pub state: Shared,
    stop: oneshot::Sender<()>,
    serving: JoinHandle<()>,
}

pub type Shared = Arc<Mutex<Facts>>;

#[derive(Default)]
pub struct Facts {
    origin: String,
    pub is_stateless: bool,
    /// Answers `server/discover` or `tools/call` in place of the usual result.
    pub overrides: HashMap<&'static str, fn(&Value) -> Response>,
    /// With this, a token is needed, and is issued for that many seconds.
    pub token_lifetime: Option<u64>,
    /// Only the newest access token and refresh token work.
    pub tokens_issued: u32,
    pub is_token_revoked: bool,
    pub session: u32,
    pub seen: Vec<Seen>,
    arrived: Arc<Notify>,
}

#[derive(Clone)]
pub struct Seen {
    /// The JSON-RPC method, or else the HTTP method and the path.
    pub what: String,
    pub headers: HeaderMap,
    pub body: Value,
}

/// A connection that is polled in the background.
pub struct Host {
    events: mpsc::UnboundedReceiver<Event>,
    close: oneshot::Sender<()>,
}

impl Mock {
    pub async fn start(prepare: impl FnOnce(&mut Facts)) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let mut facts = Facts { origin: origin.clone(), ..Facts::default() };
        prepare(&mut facts);
        let state = Arc::new(Mutex::new(facts));
        let (stop, stopped) = oneshot::channel();
        let server = axum::serve(listener, Router::new().fallback(serve).with_state(state.clone()));
        let server = server.with_graceful_shutdown(async { _ = stopped.await });
        Self { origin, state, stop, serving: tokio::spawn(async { server.await.unwrap() }) }
    }

    pub fn endpoint(&self) -> HttpEndpoint {
        HttpEndpoint { url: format!("{}/mcp", self.origin), ..HttpEndpoint::default() }
    }

    pub fn answer(&self, method: &'static str, answer: fn(&Value) -> Response) {
        self.state.lock().unwrap().overrides.insert(method, answer);
    }

    pub fn seen(&self, what: &str) -> Vec<Seen> {
        self.state.lock().unwrap().seen.iter().filter(|seen| seen.what == what).cloned().collect()
    }

    pub async fn wait_for(&self, what: &str) -> Seen {
        let arrived = self.state.lock().unwrap().arrived.clone();
        while self.seen(what).is_empty() {
            timeout(PATIENCE, arrived.notified()).await.unwrap();
        }
        self.seen(what).remove(0)
    }

    pub async fn stop(self) {
        drop(self.stop);
        self.serving.await.unwrap();
    }
}

impl Host {
    /// It does not dial again by itself within a test's time.
    pub fn start(endpoint: HttpEndpoint) -> Self {
        let reconnect = Some(Reconnect { interval: 10 * PATIENCE, max_interval: 10 * PATIENCE });
        let mut connection =
            Connection::new(ServerSpec { reconnect, ..ServerSpec::new("test", Endpoint::Http(Box::new(endpoint))) });
        let (sender, events) = mpsc::unbounded_channel();
        let (close, mut closed) = oneshot::channel();
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    Some(event) = connection.next() => drop(sender.send(event)),
                    _ = &mut closed => return connection.close().await,
                }
            }
        });
        Self { events, close }
    }

    /// The peer once the server is ready, or why it disconnected.
    pub async fn outcome(&mut self) -> Result<Peer, String> {
        let mut connected = None;
        loop {
            match timeout(PATIENCE, self.events.recv()).await.unwrap().unwrap() {
                Event::Connected { peer, .. } => connected = Some(peer),
                Event::Tools(tools) => {
                    assert_eq!(tools[0].name, "t");
                    return Ok(connected.unwrap());
                }
                Event::Disconnected { error, .. } => return Err(error),
                _ => {}
            }
        }
    }

    pub async fn close(mut self) {
        drop(self.close);
        while self.events.recv().await.is_some() {}
    }
}

/// The text of the tool's result, which is the `Authorization` header that came with the call.
pub async fn call(peer: &Peer) -> Result<String, RequestError> {
    let result = peer.request(TOOLS_CALL, &json!({ "name": "t", "arguments": {} }), PATIENCE).await?;
    Ok(serde_json::from_str::<Value>(result.get()).unwrap()["content"][0]["text"].as_str().unwrap().to_owned())
}

async fn serve(State(state): State<Shared>, request: Request) -> Response {
    let (head, bytes) = request.into_parts();
    let bytes = axum::body::to_bytes(bytes, usize::MAX).await.unwrap();
    let body: Value = serde_json::from_slice(&bytes).unwrap_or_else(|_| form_urlencoded::parse(&bytes).collect());
    let route = format!("{} {}", head.method, head.uri.path());
    let seen = Seen { what: body["method"].as_str().unwrap_or(&route).to_owned(), headers: head.headers, body };
    let mut facts = state.lock().unwrap();
    facts.seen.push(seen.clone());
    facts.arrived.notify_one();
    let origin = facts.origin.clone();
    match route.as_str() {
        "POST /mcp" => facts.answer(&seen),
        "POST /moved" => (StatusCode::TEMPORARY_REDIRECT, [("location", head.uri.query().unwrap())]).into_response(),
        "GET /.well-known/oauth-protected-resource" => {
            Json(json!({ "resource": origin, "authorization_servers": [origin] })).into_response()
        }
        "GET /.well-known/oauth-authorization-server" => Json(json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
        }))
        .into_response(),
        "POST /register" => {
            Json(json!({ "client_id": "id", "client_secret": "pw", "redirect_uris": [] })).into_response()
        }
        "POST /token" => facts.issue_token(&seen),
        "GET /mcp" | "DELETE /mcp" => StatusCode::METHOD_NOT_ALLOWED.into_response(),
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

impl Facts {
    fn answer(&mut self, Seen { what, headers, body }: &Seen) -> Response {
        let header = |name| headers.get(name).map_or("", |value| value.to_str().unwrap());
        let has_token = header("authorization") == format!("Bearer access-token-{}", self.tokens_issued);
        if self.token_lifetime.is_some() && (!has_token || self.is_token_revoked) {
            let challenge = format!(
                r#"Bearer scope="read", resource_metadata="{}/.well-known/oauth-protected-resource""#,
                self.origin
            );
            return (StatusCode::UNAUTHORIZED, [("www-authenticate", challenge)]).into_response();
        }
        if let Some(answer) = self.overrides.get(what.as_str()) {
            return answer(body);
        }
        let session = self.session.to_string();
        let result = match what.as_str() {
            DISCOVER if self.is_stateless => {
                json!({ "supportedVersions": ["2026-07-28"], "capabilities": { "tools": {} } })
            }
            DISCOVER => return (StatusCode::BAD_REQUEST, "no session").into_response(),
            INITIALIZE => json!({
                "protocolVersion": "2025-06-18",
                "serverInfo": { "name": "mock", "version": "1" },
                "capabilities": { "tools": {} },
            }),
            _ if !self.is_stateless && header("mcp-session-id") != session => {
                return StatusCode::NOT_FOUND.into_response();
            }
            TOOLS_LIST => json!({ "tools": [{ "name": "t", "inputSchema": { "type": "object" } }] }),
            TOOLS_CALL => json!({ "content": [{ "type": "text", "text": header("authorization") }] }),
            _ => return StatusCode::ACCEPTED.into_response(),
        };
        ([("mcp-session-id", session)], Json(json!({ "jsonrpc": "2.0", "id": body["id"], "result": result })))
            .into_response()
    }

    fn issue_token(&mut self, Seen { headers, body, .. }: &Seen) -> Response {
        assert_eq!(headers["authorization"], "Basic aWQ6cHc=");
        assert_eq!(body["resource"], self.origin);
        if body["code"] != "good" && body["refresh_token"] != format!("refresh-token-{}", self.tokens_issued) {
            return (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" }))).into_response();
        }
        self.tokens_issued += 1;
        self.is_token_revoked = false;
        Json(json!({
            "token_type": "Bearer",
            "access_token": format!("access-token-{}", self.tokens_issued),
            "refresh_token": format!("refresh-token-{}", self.tokens_issued),
            "expires_in": self.token_lifetime,
        }))
        .into_response()
    }
}
