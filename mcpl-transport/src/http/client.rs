//! The HTTP client for one server, with its headers and its login.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use mcpl_proto::MAX_FRAME_BYTES;
use reqwest::StatusCode;
use reqwest::header::{HeaderName, HeaderValue};
use reqwest::redirect::{Action, Attempt, Policy};
use rmcp::transport::auth::{
    AuthClient, AuthError, AuthorizationManager, OAuthHttpClient, OAuthHttpClientFuture, OAuthHttpRequest,
};
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use url::Url;

use super::LoginError;
use super::login;
use super::store::LoginFile;
use crate::link::address::{is_loopback, root_cause};
use crate::outbox::QUEUE_FRAMES;
use crate::{HttpEndpoint, OAuth};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// Node closes an idle connection after five seconds. A call that met that close would have an unknown outcome.
const KEEP_IDLE: Duration = Duration::from_secs(4);
const MAX_STREAM_RETRY_DELAY: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 5;

pub(super) type Client = AuthClient<reqwest::Client>;

/// An endpoint whose address and headers are valid.
pub(crate) struct Target {
    pub(super) url: Url,
    headers: HashMap<HeaderName, HeaderValue>,
    pub(super) login: Option<(OAuth, LoginFile)>,
}

impl Target {
    pub fn of(endpoint: &HttpEndpoint) -> Result<Self, String> {
        let invalid = |cause: &dyn std::fmt::Display| format!("its url is not valid: {cause}. Correct the url");
        let url = Url::parse(&endpoint.url).map_err(|error| invalid(&error))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(invalid(&"it must start with http:// or https://"));
        }
        let headers = endpoint.headers.iter().map(|(name, value)| header(name, value)).collect::<Result<_, _>>()?;
        let login = endpoint.oauth.clone().map(|oauth| {
            let file = LoginFile::new(&oauth.file, &url);
            (oauth, file)
        });
        Ok(Self { url, headers, login })
    }

    /// The host and port, for errors. The rest of an address may hold a credential.
    pub(super) fn authority(&self) -> &str {
        &self.url[url::Position::BeforeHost..url::Position::AfterPort]
    }

    pub(super) fn is_loopback(&self) -> bool {
        self.url.host_str().is_some_and(is_loopback)
    }

    pub(super) async fn client(&self) -> Result<Client, String> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::custom(follow_within_origin))
            .connect_timeout(CONNECT_TIMEOUT)
            .pool_idle_timeout(KEEP_IDLE);
        if self.is_loopback() {
            builder = builder.no_proxy();
            if self.url.scheme() == "http" {
                builder = builder.tls_certs_only([]);
            }
        }
        // Loading the system's certificates would hold up every other task.
        let built = tokio::task::spawn_blocking(|| builder.build()).await.map_err(|error| error.to_string())?;
        let advice = "Install the system's CA certificates, or set SSL_CERT_FILE";
        let http = built.map_err(|error| format!("cannot set up HTTP: {}. {advice}", root_cause(&error)))?;
        let manager =
            self.authorization().await.map_err(|error| format!("cannot use its login: {}", LoginError::from(error)))?;
        Ok(AuthClient::new(http, manager))
    }

    pub(super) fn config(&self) -> StreamableHttpClientTransportConfig {
        let mut backoff = ExponentialBackoff::default();
        backoff.max_delay = Some(MAX_STREAM_RETRY_DELAY);
        let mut config = StreamableHttpClientTransportConfig::with_uri(self.url.as_str())
            .custom_headers(self.headers.clone())
            .max_concurrent_requests(QUEUE_FRAMES)
            .max_json_response_size(MAX_FRAME_BYTES)
            .max_sse_event_size(MAX_FRAME_BYTES);
        config.retry_config = Arc::new(backoff);
        config
    }

    async fn authorization(&self) -> Result<AuthorizationManager, AuthError> {
        if let Some((oauth, file)) = &self.login
            && let Some(stored) = file.read()?
        {
            return login::resume(&self.url, oauth, file, stored).await;
        }
        AuthorizationManager::new_with_oauth_http_client(self.url.clone(), Arc::new(NoLogin)).await
    }
}

/// Without a login there is no token to send or refresh, so no HTTP client is built for that.
struct NoLogin;

impl OAuthHttpClient for NoLogin {
    fn execute(&self, _: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async { Err("there is no login".into()) })
    }
}

fn header(name: &str, value: &str) -> Result<(HeaderName, HeaderValue), String> {
    let invalid = || format!("its header {name:?} has a character that HTTP cannot carry. Correct the header");
    let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
    value.set_sensitive(true);
    Ok((HeaderName::try_from(name).map_err(|_| invalid())?, value))
}

/// Another origin must not get the headers, and other redirects would turn a POST into a GET.
fn follow_within_origin(attempt: Attempt) -> Action {
    let keeps_body = matches!(attempt.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    let keeps_origin = attempt.previous().iter().all(|earlier| earlier.origin() == attempt.url().origin());
    if keeps_body && keeps_origin && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}
