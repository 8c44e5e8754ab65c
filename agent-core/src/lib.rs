#![doc = include_str!("../README.md")]
#![deny(missing_docs)]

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
mod lifecycle;
mod message;
mod module;
mod overview;
mod port;
mod record;
mod request;
mod retry;
mod runs;
mod server;
mod trace;
mod tune_out;

pub use cause::{Cause, OpenedBy, Reason, Source};
pub use channel_registry::Subscription;
pub use clock::Clock;
pub use config::{AgentConfig, ContextBudget, Limits, ServerConfig, Subconscious, ToolFilter};
pub use handle::{AgentStatus, Handle, HostError, Post, ServerStatus, Status};
pub use host::{Host, HostConfig, StartError};
pub use message::Message;
pub use module::{Module, TurnContext, Writing};
pub use overview::{ChannelPage, ChannelStatus, OpenDraft};
pub use port::Activity;
pub use prose_routing::{LocusRule, Mode};
pub use record::{Place, Speech, SpeechFate, Timings, TurnEnding, TurnRecord};
pub use runs::{RUN_TIMEOUT, RunError};
pub use trace::Trace;
