//! Drives the crate as a host would.

mod cases;
mod escaping;
mod host;
mod notices;
mod properties;
