//! A server's side of a connection.

use mcpl_proto::{
    Capability, Grant, Implementation, InitializeParams, InitializeResult, Manifest, PROTOCOL_VERSIONS, PolicyUpdate,
    RpcError, code, from_raw, method,
};
use serde_json::{json, value::RawValue};

use crate::{Inbound, Incoming, Link, Peer, Responder};

/// A server that reads the host's calls itself. A chat server is simpler as a [`crate::Service`].
///
/// Answers `initialize`, `ping`, `mcpl/manifest` and the policy exchange, and yields the host's other calls in order.
pub struct Server {
    peer: Peer,
    inbound: Inbound,
    info: Implementation,
    manifest: Manifest,
}

/// What a server's owner has to act on.
#[derive(Debug)]
pub enum ServerEvent {
    /// The host's policy, already accepted. After the first one, the server may register its channels.
    Granted(Grant),
    /// Any other request or notification. Answer an unknown one with [`RpcError::method_not_found`].
    Call {
        /// The method's name.
        method: String,
        /// Its params, unparsed.
        params: Box<RawValue>,
        /// Takes the answer.
        responder: Responder,
    },
}

impl Server {
    /// Serves one host. Must be called inside a tokio runtime.
    pub fn new(link: Link, info: Implementation, manifest: Manifest) -> Self {
        let (peer, inbound) = Peer::start(link);
        Self { peer, inbound, info, manifest }
    }

    /// Sends to the host. Answers arrive only while [`Self::next`] is being polled.
    pub fn peer(&self) -> Peer {
        self.peer.clone()
    }

    /// The next event, or `None` once the host has gone. Cancelling this loses nothing.
    pub async fn next(&mut self) -> Option<ServerEvent> {
        loop {
            let Incoming::Call { method, params, responder } = self.inbound.next().await? else { continue };
            match method.as_str() {
                method::INITIALIZE => responder.ok(&self.handshake(from_raw(&params).unwrap_or_default())),
                method::INITIALIZED => {}
                method::PING => responder.ok(&()),
                method::MANIFEST => responder.ok(self.manifest.raw()),
                // A notification cannot be acknowledged, so it cannot grant.
                method::FEATURE_SETS_UPDATE if responder.id().is_some() => {
                    match granted(from_raw(&params).unwrap_or_default()) {
                        Ok(grant) => {
                            responder.ok(&json!({ "accepted": true }));
                            return Some(ServerEvent::Granted(grant));
                        }
                        Err(error) => {
                            responder.err(error);
                            return Some(ServerEvent::Granted(Grant::default()));
                        }
                    }
                }
                _ => return Some(ServerEvent::Call { method, params, responder }),
            }
        }
    }

    /// Writes the answers that are queued and closes the link.
    pub async fn close(self) {
        self.inbound.close().await;
    }

    fn handshake(&self, offer: InitializeParams) -> InitializeResult {
        let mut capabilities = json!({});
        if self.manifest.advertises(Capability::Tools) {
            capabilities["tools"] = json!({});
        }
        if self.manifest.is_mcpl() && offer.capabilities.pointer("/experimental/mcpl").is_some() {
            capabilities["experimental"] = json!({ "mcpl": self.manifest.raw() });
        }
        let version = PROTOCOL_VERSIONS.into_iter().find(|version| *version == offer.protocol_version);
        let protocol_version = version.unwrap_or(PROTOCOL_VERSIONS[0]).to_owned();
        InitializeResult { protocol_version, server_info: self.info.clone(), capabilities, instructions: None }
    }
}

fn granted(update: PolicyUpdate) -> Result<Grant, RpcError> {
    let is_effective = |path: &Capability| update.effective_capabilities.iter().any(|pattern| path.matches(pattern));
    let grant: Grant = Capability::ALL.into_iter().filter(is_effective).collect();
    match update
        .denied_capabilities
        .iter()
        .filter_map(|path| Capability::from_path(path))
        .find(|&path| grant.allows(path))
    {
        Some(path) => Err(RpcError::new(code::INVALID_PARAMS, format!("{path} is both effective and denied"))),
        None => Ok(grant),
    }
}
