//! The protocol's behaviour, through the crate's public interface.

mod content;
mod frames;
mod grants;
mod json;
mod manifests;
mod types;
mod vectors;
