//! How to reach one server, and on what terms.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use mcpl_proto::Policy;
use tokio::process::Command;

use super::Failure;
use crate::Link;
use crate::link::dial_request;

/// Everything that a [`crate::Connection`] needs to know about its server.
#[derive(Debug, Clone)]
pub struct ServerSpec {
    /// The server's name in logs.
    pub id: String,
    /// Where it is.
    pub endpoint: Endpoint,
    /// What it may do.
    pub policy: Policy,
    /// How long an ordinary request may take. The connection itself uses it for `tools/list`.
    pub request_timeout: Duration,
    /// `None` gives up at the first disconnect.
    pub reconnect: Option<Reconnect>,
}

/// Where a server is.
#[derive(Clone)]
pub enum Endpoint {
    /// A child process. It gets `env` and a short allow list of the host's variables, or all of them if `inherit_env`.
    Command {
        /// A path, or a name to find on `PATH`.
        program: String,
        /// Its arguments, which no shell reads.
        args: Vec<String>,
        /// Variables of its own.
        env: BTreeMap<String, String>,
        /// Whether it sees every variable of the host.
        inherit_env: bool,
    },
    /// A `ws://`, `wss://` or `mcpl://` address. The token goes in the query, or if `bearer` in `Authorization`.
    Url {
        /// The address.
        url: String,
        /// The credential, if the server wants one.
        token: Option<Token>,
        /// Whether the token goes in a header.
        bearer: bool,
    },
    /// A link of the caller's making, asked for at each attempt.
    Custom(Arc<dyn Fn() -> Link + Send + Sync>),
}

/// A secret that is read anew before each dial. A fixed one converts from a `String`.
#[derive(Clone)]
pub struct Token(Arc<dyn Fn() -> String + Send + Sync>);

/// The wait before a new attempt starts at `interval` and doubles up to `max_interval`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reconnect {
    /// The first wait.
    pub interval: Duration,
    /// The longest wait.
    pub max_interval: Duration,
}

impl ServerSpec {
    /// The default policy, 60 seconds per request, and reconnection.
    pub fn new(id: impl Into<String>, endpoint: Endpoint) -> Self {
        let (policy, reconnect) = (Policy::default(), Some(Reconnect::default()));
        Self { id: id.into(), endpoint, policy, request_timeout: Duration::from_secs(60), reconnect }
    }
}

impl Endpoint {
    /// A child process with no variables of its own.
    pub fn command(program: impl Into<String>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self::Command { program: program.into(), args, env: BTreeMap::new(), inherit_env: false }
    }

    /// An address without a token.
    pub fn url(url: impl Into<String>) -> Self {
        Self::Url { url: url.into(), token: None, bearer: false }
    }

    pub(super) async fn open(&self, server: &str) -> Result<Link, Failure> {
        match self {
            Self::Custom(make) => Ok(make()),
            Self::Command { program, args, env, inherit_env } => {
                let mut command = Command::new(program);
                command.args(args);
                Link::spawn(server, command, env, *inherit_env).map_err(|error| {
                    Failure::passing(format!(
                        "cannot start {program:?}: {error}. Check the command, and that it is installed"
                    ))
                })
            }
            Self::Url { url, token, bearer } => {
                let token = token.as_ref().map(|token| token.0());
                let request = dial_request(url, token.as_deref(), *bearer).map_err(Failure::lasting)?;
                Link::dial(request).await.map_err(Failure::passing)
            }
        }
    }
}

impl Token {
    /// A token that may change, as one kept in a file does.
    pub fn from_fn(read: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self(Arc::new(read))
    }
}

impl From<String> for Token {
    fn from(token: String) -> Self {
        Self::from_fn(move || token.clone())
    }
}

impl Default for Reconnect {
    fn default() -> Self {
        Self { interval: Duration::from_secs(5), max_interval: Duration::from_secs(300) }
    }
}

impl Reconnect {
    pub(super) fn delay(self, failures: u32) -> Duration {
        // A zero interval would restart a crashing server as fast as the machine can.
        let interval = self.interval.max(Duration::from_millis(10));
        interval.saturating_mul(2u32.saturating_pow(failures)).min(self.max_interval.max(interval))
    }
}

/// Arguments, variables and URLs may all hold secrets.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command { program, .. } => {
                f.debug_struct("Command").field("program", program).finish_non_exhaustive()
            }
            Self::Url { .. } => f.debug_struct("Url").finish_non_exhaustive(),
            Self::Custom(_) => f.write_str("Custom"),
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
