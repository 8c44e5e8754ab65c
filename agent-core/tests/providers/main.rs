//! The providers, driven through `Model` against an HTTP server on loopback.
#![cfg(feature = "providers")]

mod branches;
mod claude;
mod failures;
mod images;
mod openai_responses;
mod quirks;
mod requests;
mod responses;
mod scaling;
mod server;
mod tools;
