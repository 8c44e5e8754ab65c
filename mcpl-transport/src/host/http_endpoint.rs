//! Where an HTTP server is, and how to log in to it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

/// An MCP server over Streamable HTTP. It gives only its tools.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct HttpEndpoint {
    /// An `http://` or `https://` address.
    pub url: String,
    /// Sent with each request to that address, and to no other.
    pub headers: BTreeMap<String, String>,
    /// `None` if the server is never to be logged in to, as when `headers` hold a credential.
    pub oauth: Option<OAuth>,
}

/// How to log in to a server that asks for it. With no client named here, the host registers one.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct OAuth {
    /// Where the login is kept, for its owner only. Two more files go beside it, with other extensions.
    pub file: PathBuf,
    /// What the operator is told to do when a login is needed.
    pub advice: String,
    /// A client that is already registered with the authorization server.
    pub client_id: Option<String>,
    /// That client's secret, if it has one.
    pub client_secret: Option<String>,
    /// The address of a client metadata document, which is the client's id wherever such documents are supported.
    pub client_metadata_url: Option<String>,
    /// The scopes to ask for. If empty, those that the server asks for.
    pub scopes: Vec<String>,
    /// The loopback port to which the browser returns, if the client was registered with a fixed one.
    pub callback_port: Option<u16>,
    /// Lets a login reach private addresses. Otherwise a server on the internet cannot point the host at them.
    pub allows_private_addresses: bool,
}

/// Leaves out the address and the headers, which may hold secrets.
impl fmt::Debug for HttpEndpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpEndpoint").finish_non_exhaustive()
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("file", &self.file).finish_non_exhaustive()
    }
}
