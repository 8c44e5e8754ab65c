//! HTTP links, against a server on a loopback port, so the clock runs.

mod calls;
mod logins;
mod mock;
