//! Drives the crate as a host would.

mod cases;
mod checkpoints;
mod drafts;
mod edges;
mod escaping;
mod filter;
mod host;
mod modes;
mod properties;
mod turns;
