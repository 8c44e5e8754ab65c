//! The protocol's behaviour, through the crate's public interface.

mod frames;
mod grants;
mod manifests;
mod types;
mod vectors;
