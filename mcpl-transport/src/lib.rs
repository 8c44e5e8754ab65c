//! A two-way JSON-RPC peer for MCPL hosts and servers, over a child process, stdio, WebSocket or memory.
//!
//! This crate owns framing, the handshake, the policy exchange and reconnection. It knows nothing of what a channel
//! or an agent is. A host pulls from a [`Connection`] and a server from a [`Server`]; both send through a [`Peer`].
//! Nothing is read while the owner is not pulling, so never await an answer in the task that pulls.
//!
//! ```
//! use std::sync::Arc;
//!
//! use mcpl_proto::{Capability, Implementation, Manifest};
//! use mcpl_transport::{Connection, Endpoint, Event, Link, Server, ServerSpec};
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() {
//! let endpoint = Endpoint::Custom(Arc::new(|| {
//!     let (near, far) = Link::pair();
//!     let manifest = Manifest::new(serde_json::json!({"version": "0.5", "pushEvents": true}), false);
//!     let mut server = Server::new(far, Implementation::default(), manifest);
//!     tokio::spawn(async move { while server.next().await.is_some() {} });
//!     near
//! }));
//! let mut connection = Connection::new(ServerSpec::new("clock", endpoint));
//! while let Some(event) = connection.next().await {
//!     if let Event::Granted(grant) = event {
//!         assert!(grant.allows(Capability::PushEvents));
//!         break;
//!     }
//! }
//! connection.close().await;
//! # }
//! ```

mod host;
mod inbound;
mod link;
mod outbox;
mod peer;
mod server;

pub use host::{Call, Connection, Control, Endpoint, Event, Reconnect, ServerSpec, Token};
pub use inbound::{Inbound, Incoming, Responder};
pub use link::Link;
pub use peer::{Peer, Pending, RequestError, Slot, Why};
pub use server::{Server, ServerEvent};
