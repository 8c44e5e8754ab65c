//! Runs LLM agents in MCPL channels: turns, tools, modules, models and storage.

pub mod model;
#[cfg(feature = "providers")]
pub mod provider;
