//! The crate through its public API.

mod host;
mod ids;
mod properties;
mod reader;
mod receiver;
mod stream;
