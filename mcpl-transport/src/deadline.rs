//! When a request is given up.

use std::time::Duration;

use tokio::time::Instant;

use crate::peer::deadline_after;

/// However much progress a server reports, a call ends after this many times its timeout.
const MAX_TIMEOUTS: u32 = 10;

/// A time that a report of progress can put off, up to a limit.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    at: Instant,
    timeout: Duration,
    limit: Instant,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self { at: deadline_after(timeout), timeout, limit: deadline_after(timeout.saturating_mul(MAX_TIMEOUTS)) }
    }

    pub fn at(&self) -> Instant {
        self.at
    }

    /// Starts the timeout again.
    pub fn extend(&mut self) {
        self.at = deadline_after(self.timeout).min(self.limit);
    }
}
