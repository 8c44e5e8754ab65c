//! What a failed HTTP request means: whether the server can have carried it out, and whether the link can go on.

use mcpl_proto::{Fault, RpcError};
use rmcp::model::{ErrorCode, ErrorData};
use rmcp::transport::auth::AuthError;
use rmcp::transport::streamable_http_client::StreamableHttpError;

use super::Target;
use crate::link::address::root_cause;
use crate::{RequestError, Why};

pub(super) type HttpError = StreamableHttpError<reqwest::Error>;

pub(super) struct HttpFailure {
    /// What the caller is told.
    pub error: RequestError,
    /// What the operator is told, if they have something to do.
    pub notice: Option<String>,
    /// Other requests would fail in the same way.
    pub ends_link: bool,
}

impl HttpFailure {
    /// Nothing that this says comes from a response's body or the address's path, which may hold a credential.
    pub fn of(error: &HttpError, target: &Target) -> Self {
        let authority = target.authority();
        match error {
            HttpError::Client(error) if error.is_connect() => {
                let advice = "Check the url, and that the server is running";
                Self::unsent(format!("cannot connect to {authority}: {}. {advice}", root_cause(error)))
            }
            HttpError::Auth(AuthError::CredentialStoreError(cause)) => Self::unsent(format!("cannot use {cause}")),
            HttpError::Auth(_) => {
                let advice = target.login.as_ref().map_or("", |(oauth, _)| &oauth.advice);
                Self::unsent(format!("its login could not be refreshed. If that lasts, it needs a new one. {advice}"))
            }
            HttpError::ReservedHeaderConflict(name) => {
                Self::unsent(format!("the host sets {name}. Remove that header"))
            }
            HttpError::AuthRequired(_) => Self::unauthorized(target),
            HttpError::InsufficientScope(refusal) if refusal.required_scope.is_some() => {
                let notice = match &target.login {
                    Some((oauth, _)) => format!("it needs a login with more access. {}", oauth.advice),
                    None => "its credential gives too little access (HTTP 403). Check the token".to_owned(),
                };
                Self { notice: Some(notice), ..Self::refused("The server needs more access than the operator gave") }
            }
            HttpError::InsufficientScope(_) => Self::of_status(403, target),
            HttpError::SessionExpired | HttpError::ReinitializationFailed(_) => Self {
                notice: Some("it ended the session, and would not start another. Check what it logged".to_owned()),
                ends_link: true,
                ..Self::refused("The server has ended the session")
            },
            HttpError::HttpStatus(failure) => Self::of_status(failure.status, target),
            HttpError::UnexpectedServerResponse(text) if let Some(status) = status_in(text) => {
                Self::of_status(status, target)
            }
            HttpError::ResponseBodyTooLarge { .. } => Self::unanswered(Why::Frame(Fault::TooLarge)),
            _ => Self::unanswered(Why::BrokenResponse),
        }
    }

    pub fn unanswered(why: Why) -> Self {
        Self { error: RequestError::Unanswered(why), notice: None, ends_link: false }
    }

    fn of_status(status: u16, target: &Target) -> Self {
        match status {
            401 => Self::unauthorized(target),
            // It sends the client to the result of a request that was carried out.
            303 => Self::unanswered(Why::HttpStatus(status)),
            300..400 => Self::refused(format!("HTTP {status}: it redirects elsewhere, so the url must be corrected")),
            400..500 => Self::refused(format!("the server refused the request with HTTP {status}")),
            // A gateway can give up on a request that the server goes on to carry out.
            _ => Self::unanswered(Why::HttpStatus(status)),
        }
    }

    fn unauthorized(target: &Target) -> Self {
        let notice = match &target.login {
            Some((oauth, file)) if file.has_token() => format!("it refused its login. {}", oauth.advice),
            Some((oauth, _)) => format!("it needs a login. {}", oauth.advice),
            None => format!("{} wants a valid credential (HTTP 401). Check the token", target.authority()),
        };
        Self { notice: Some(notice), ends_link: true, ..Self::refused("The server needs the operator to log in") }
    }

    fn unsent(notice: String) -> Self {
        Self { error: RequestError::NotSent(Why::Disconnected), notice: Some(notice), ends_link: true }
    }

    fn refused(message: impl Into<String>) -> Self {
        let error = RequestError::Rejected(RpcError { message: message.into(), ..RpcError::default() });
        Self { error, notice: None, ends_link: false }
    }
}

/// Whether rmcp made this error up, because a response's stream ended without its answer. Passing that on as the
/// server's own refusal would invite a second call, although the first may have been carried out.
pub(super) fn is_lost_answer(error: &ErrorData) -> bool {
    let is_marked =
        error.data.as_ref().is_some_and(|data| data.get("io.modelcontextprotocol/transportClosed").is_some());
    let session_ended = ["Session expired (HTTP 404)", "streamable HTTP session was re-initialized"];
    error.code == ErrorCode::INTERNAL_ERROR
        && (is_marked || session_ended.iter().any(|words| error.message.starts_with(words)))
}

/// rmcp gives most statuses only in words, as `HTTP 400 Bad Request: ...`.
fn status_in(text: &str) -> Option<u16> {
    text.strip_prefix("HTTP ")?.get(..3)?.parse().ok()
}
