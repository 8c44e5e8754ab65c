//! Drives the crate as a host would.

mod cases;
mod drafts;
mod edges;
mod escaping;
mod filter;
mod host;
mod modes;
mod notices;
mod properties;
mod turns;
