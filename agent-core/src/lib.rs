#![doc = include_str!("../README.md")]
#![deny(missing_docs)]

#[cfg(feature = "sqlite")]
pub mod archive;
pub mod model;
#[cfg(feature = "providers")]
pub mod provider;
pub mod store;
pub mod wake;

mod agent;
mod cause;
mod clock;
mod config;
mod content;
mod forks;
mod handle;
mod host;
mod hub;
mod incarnation;
mod json;
mod keys;
mod message;
mod module;
mod port;
mod record;
mod retry;
mod runs;
mod server;
mod status;
mod trace;
mod tune_out;

pub use cause::{Cause, OpenedBy, Reason, Source};
pub use channel_registry::Subscription;
pub use clock::Clock;
pub use config::{AgentConfig, ContextBudget, Limits, ServerConfig, Subconscious, ToolFilter};
pub use handle::{Handle, HostError, Post};
pub use host::{Host, HostConfig, StartError};
pub use mcpl_transport;
pub use message::Message;
pub use module::{Module, TurnContext, Writing};
pub use port::Activity;
pub use prose_routing::{LocusRule, Mode};
pub use record::{Place, Speech, SpeechFate, Timings, TurnEnding, TurnRecord};
pub use runs::{RUN_TIMEOUT, RunError};
pub use status::{AgentStatus, ChannelPage, ChannelStatus, OpenDraft, ServerStatus, Status};
pub use trace::Trace;
