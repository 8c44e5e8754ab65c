//! The models that this host speaks to.
//!
//! A provider is a wire format: how to write a request, and how to read the events of its response. They share the
//! rest: `history` keeps requests valid, `body` holds their bytes, `http` sends them,
//! and `failure` says what went wrong.
//!
//! ```
//! use agent_core::model::Model;
//! use agent_core::provider::{OpenAiCompatible, ProviderConfig};
//!
//! let model = OpenAiCompatible::new(ProviderConfig::new("smollm2", "http://127.0.0.1:8080/v1"))?;
//! assert_eq!(model.info().id, "smollm2");
//! # Ok::<(), agent_core::model::ModelError>(())
//! ```

mod anthropic;
mod body;
mod caching;
mod config;
mod connections;
mod decode;
mod echo;
mod failure;
mod family;
mod history;
mod http;
mod ids;
mod images;
mod openai;
mod responses;
mod rope;
mod schema;
mod secrets;
mod warnings;

pub use self::anthropic::{Anthropic, AnthropicSettings, Thinking};
pub use self::caching::CacheTtl;
pub use self::config::{Effort, ProviderConfig};
pub use self::connections::Connections;
pub use self::echo::Echo;
pub use self::images::fit_image;
pub use self::openai::OpenAiCompatible;
pub use self::responses::{OpenAiResponses, ResponsesSettings};
