//! Serves web pages to the person who has the link, and to nobody else.
//!
//! Loopback alone is not enough: other users of the machine can reach it, and so can any site that the person visits.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderName, StatusCode, Uri, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use subtle::ConstantTimeEq;
use tokio::net::TcpListener;

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::CACHE_CONTROL, "no-store"),
];

/// A loopback port with a random token. The token is the first segment of every path, so relative links carry it.
pub struct GuardedListener {
    listener: TcpListener,
    port: u16,
    token: Arc<str>,
}

impl GuardedListener {
    /// Port 0 takes any that is free.
    pub async fn bind(port: u16) -> io::Result<Self> {
        let mut random = [0; 16];
        getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let token = format!("{:032x}", u128::from_ne_bytes(random)).into();
        Ok(Self { port: listener.local_addr()?.port(), listener, token })
    }

    /// The address of `/`, token included.
    pub fn link(&self) -> String {
        format!("http://127.0.0.1:{}/{}/", self.port, self.token)
    }

    /// Serves `routes`, which never see the token. A refused request reaches no handler, and so no upgrade.
    pub async fn serve(self, routes: Router) -> io::Result<()> {
        let guarded = Router::new().fallback_service(routes).layer(from_fn_with_state(self.token, guard));
        axum::serve(self.listener.tap_io(|socket| drop(socket.set_nodelay(true))), guarded).await
    }
}

async fn guard(State(token): State<Arc<str>>, mut request: Request, next: Next) -> Response {
    let Some(uri) = without_token(request.uri(), &token) else {
        return (StatusCode::UNAUTHORIZED, "Open the whole link that mcpl-host printed. It changes at each start.")
            .into_response();
    };
    if !is_from_own_page(&request) {
        return (StatusCode::FORBIDDEN, "This page answers only itself, at 127.0.0.1 or localhost.").into_response();
    }
    *request.uri_mut() = uri;
    (HEADERS, next.run(request).await).into_response()
}

fn without_token(uri: &Uri, token: &str) -> Option<Uri> {
    let (offered, rest) = uri.path_and_query()?.as_str().strip_prefix('/')?.split_once('/')?;
    bool::from(offered.as_bytes().ct_eq(token.as_bytes())).then(|| format!("/{rest}").parse().ok())?
}

/// A site that points its own name at loopback gives itself away by `Host`, and any other by `Origin`. The port may
/// differ from ours, as it does through a tunnel.
fn is_from_own_page(request: &Request) -> bool {
    let headers = request.headers();
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    host.is_some_and(|host| {
        matches!(host.host(), "127.0.0.1" | "localhost")
            && headers.get_all(header::ORIGIN).iter().all(|origin| *origin == format!("http://{host}"))
    })
}
