//! Runs LLM agents in MCPL channels: turns, tools, modules, models and storage.
//!
//! A [`Host`] joins agents to servers. It is given a [`model::Model`] for each agent, a [`store::Store`], and any
//! [`Module`]s. It knows nothing of terminals, recipes or HTTP serving. The bundled providers and the SQLite store are
//! behind the default features `providers` and `sqlite`.
//!
//! ```
//! # #[cfg(feature = "providers")]
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use std::sync::{Arc, Mutex};
//!
//! use agent_core::{AgentConfig, Host, HostConfig, Module, Post, TurnContext, provider::Echo, store::MemoryStore};
//!
//! #[derive(Default)]
//! struct Screen(Mutex<String>);
//!
//! impl Module for Screen {
//!     fn name(&self) -> &str {
//!         "screen"
//!     }
//!     fn on_speech_routed(&self, _agent: &str, text: &str, _is_final: bool, _: &TurnContext) -> Option<String> {
//!         self.0.lock().ok()?.push_str(text);
//!         Some("the screen".into())
//!     }
//! }
//!
//! let screen = Arc::new(Screen::default());
//! let agents = vec![AgentConfig::new("ada", Arc::new(Echo))];
//! let store = Arc::new(MemoryStore::default());
//! let host = Host::start(HostConfig { store, agents, servers: vec![], modules: vec![screen.clone()] }).await?;
//!
//! let (module, author, text) = ("screen".into(), "operator".into(), "Hello".into());
//! host.handle().post(Post { module, author, text, agent: None, wakes: true }).await?;
//! host.handle().idle().await;
//! assert!(screen.0.lock().unwrap().contains("Hello"));
//! host.stop(None).await;
//! # Ok(())
//! # }
//! # #[cfg(not(feature = "providers"))]
//! # fn main() {}
//! ```

pub mod model;
#[cfg(feature = "providers")]
pub mod provider;
pub mod store;

mod agent;
mod config;
mod content;
mod host;
mod hub;
mod lifecycle;
mod message;
mod module;
mod request;
mod retry;
mod server;
mod trace;

pub use channel_registry::Subscription;
pub use config::{AgentConfig, ServerConfig, ToolFilter};
pub use host::{Handle, Host, HostConfig, Post, PostError, StartError};
pub use message::Source;
pub use module::{Module, OpenedBy, TurnContext, Writing};
pub use prose_routing::Mode;
pub use trace::Trace;
