//! What the links that dial need to know about an address.

use std::error::Error;
use std::net::IpAddr;

/// `host` is as a URL has it, with brackets around an IPv6 address.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host == "localhost" || address.is_ok_and(|address| address.to_canonical().is_loopback())
}

/// The innermost error, which says what went wrong and does not repeat the address.
pub(crate) fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
