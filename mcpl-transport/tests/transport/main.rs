//! The transport's behaviour, against peers that the tests script.

mod host;
mod links;
mod peer;
mod secrets;
mod server;
mod wire;
