//! The providers, driven through `Model` against an HTTP server on loopback.
#![cfg(feature = "providers")]

mod branches;
mod failures;
mod images;
mod requests;
mod responses;
mod scaling;
mod server;
