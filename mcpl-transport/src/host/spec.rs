//! How to reach one server, and on what terms.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use mcpl_proto::Policy;

use super::HttpEndpoint;
use crate::Link;

/// Everything that a [`crate::Connection`] needs to know about its server. Comparing two specs tells whether a server
/// needs a new connection.
#[derive(Debug, Clone, PartialEq, Eq)]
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
    /// A server that has answered nothing for this long is sent `ping`. If it then answers nothing for
    /// `request_timeout`, and for at least three of these intervals, it is restarted or dialled again.
    ///
    /// A server is never pinged if this or `reconnect` is `None`.
    pub ping_interval: Option<Duration>,
}

/// Where a server is. A connection to one whose cargo feature is off fails at once, and says so.
#[derive(Clone)]
pub enum Endpoint {
    /// A child process. It gets `env` and a short allow list of the host's variables, or all of them if `inherit_env`.
    Command {
        /// A path, or a name to find on `PATH`.
        program: String,
        /// Its arguments, which no shell reads.
        args: Vec<String>,
        /// The directory in which it runs, and at which a relative `program` starts. `None` is this process's.
        cwd: Option<PathBuf>,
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
    /// An MCP server over Streamable HTTP.
    Http(Box<HttpEndpoint>),
    /// A link of the caller's making, asked for at each attempt. Two are equal only if one is a clone of the other.
    Custom(Arc<dyn Fn() -> Link + Send + Sync>),
}

/// The credential for an address. A fixed one converts from a `String`.
#[derive(Clone)]
pub struct Token(TokenSource);

#[derive(Clone)]
enum TokenSource {
    Fixed(String),
    Function(Arc<dyn Fn() -> String + Send + Sync>),
}

/// The wait before a new attempt starts at `interval` and doubles up to `max_interval`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Reconnect {
    /// The first wait.
    pub interval: Duration,
    /// The longest wait.
    pub max_interval: Duration,
}

impl ServerSpec {
    /// The default policy, 60 seconds per request, and reconnection. A child or a WebSocket is pinged after 15 seconds
    /// without an answer. A custom link is not, nor is an HTTP server, to which each request finds its own way.
    pub fn new(id: impl Into<String>, endpoint: Endpoint) -> Self {
        let is_pinged = matches!(endpoint, Endpoint::Command { .. } | Endpoint::Url { .. });
        Self {
            id: id.into(),
            endpoint,
            policy: Policy::default(),
            request_timeout: Duration::from_secs(60),
            reconnect: Some(Reconnect::default()),
            ping_interval: is_pinged.then_some(Duration::from_secs(15)),
        }
    }
}

impl Endpoint {
    /// A child process with no variables of its own.
    pub fn command(program: impl Into<String>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let args = args.into_iter().map(Into::into).collect();
        Self::Command { program: program.into(), args, cwd: None, env: BTreeMap::new(), inherit_env: false }
    }

    /// An address without a token.
    pub fn url(url: impl Into<String>) -> Self {
        Self::Url { url: url.into(), token: None, bearer: false }
    }
}

impl Token {
    /// A token that is read anew before each dial, such as one kept in a file. It equals only its own clones.
    pub fn from_fn(read: impl Fn() -> String + Send + Sync + 'static) -> Self {
        Self(TokenSource::Function(Arc::new(read)))
    }

    /// The token as it is now.
    pub fn reveal(&self) -> String {
        match &self.0 {
            TokenSource::Fixed(token) => token.clone(),
            TokenSource::Function(read) => read(),
        }
    }
}

impl From<String> for Token {
    fn from(token: String) -> Self {
        Self(TokenSource::Fixed(token))
    }
}

impl Default for Reconnect {
    fn default() -> Self {
        Self { interval: Duration::from_secs(5), max_interval: Duration::from_secs(300) }
    }
}

impl Reconnect {
    pub(crate) fn delay(self, failures: u32) -> Duration {
        // A zero interval would restart a crashing server as fast as the machine can.
        let interval = self.interval.max(Duration::from_millis(10));
        interval.saturating_mul(2u32.saturating_pow(failures)).min(self.max_interval.max(interval))
    }
}

impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Command { program, args, cwd, env, inherit_env },
                Self::Command {
                    program: other_program,
                    args: other_args,
                    cwd: other_cwd,
                    env: other_env,
                    inherit_env: other_inherits,
                },
            ) => {
                program == other_program
                    && args == other_args
                    && cwd == other_cwd
                    && env == other_env
                    && inherit_env == other_inherits
            }
            (
                Self::Url { url, token, bearer },
                Self::Url { url: other_url, token: other_token, bearer: other_bearer },
            ) => url == other_url && token == other_token && bearer == other_bearer,
            (Self::Http(http), Self::Http(other_http)) => http == other_http,
            (Self::Custom(make), Self::Custom(other_make)) => Arc::ptr_eq(make, other_make),
            _ => false,
        }
    }
}

impl Eq for Endpoint {}

impl PartialEq for Token {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (TokenSource::Fixed(token), TokenSource::Fixed(other_token)) => token == other_token,
            (TokenSource::Function(read), TokenSource::Function(other_read)) => Arc::ptr_eq(read, other_read),
            _ => false,
        }
    }
}

impl Eq for Token {}

/// Leaves out arguments, variables and URLs, which may all hold secrets.
impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Command { program, .. } => {
                f.debug_struct("Command").field("program", program).finish_non_exhaustive()
            }
            Self::Url { .. } => f.debug_struct("Url").finish_non_exhaustive(),
            Self::Http(http) => http.fmt(f),
            Self::Custom(_) => f.write_str("Custom"),
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}
