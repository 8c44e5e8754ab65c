//! Notices a server that has stopped answering, although its link is still open.

use std::time::Duration;

use tokio::time::Instant;

use crate::peer::deadline_after;

/// Counts the checks at which a server had answered nothing new. Counting checks, and not time, means that a host that
/// was itself suspended or busy does not blame the server for it.
pub(super) struct Liveness {
    interval: Duration,
    request_timeout: Duration,
    next_check: Instant,
    answers_seen: u64,
    silent_checks: u32,
}

/// What to do after a check.
pub(super) enum Verdict {
    Wait,
    Ping,
    /// A hand-written server may ignore `ping`, so it gets a second chance with a request that it is known to answer.
    ListTools,
    GiveUp {
        silent_for: Duration,
    },
}

impl Liveness {
    pub fn new(interval: Duration, request_timeout: Duration) -> Self {
        // A zero interval would ping as fast as the machine can.
        let interval = interval.max(Duration::from_millis(10));
        Self { interval, request_timeout, next_check: deadline_after(interval), answers_seen: 0, silent_checks: 0 }
    }

    pub fn next_check(&self) -> Instant {
        self.next_check
    }

    /// `answers` counts all that the server has answered. It `is_excused` while its silence may be the host's doing.
    pub fn check(&mut self, answers: u64, is_excused: bool) -> Verdict {
        self.next_check = deadline_after(self.interval);
        if answers != self.answers_seen {
            self.answers_seen = answers;
            self.silent_checks = 0;
            return Verdict::Wait;
        }
        if is_excused {
            return Verdict::Wait;
        }
        // A server that handles one request at a time reads the ping only after a slow call, which gets its full time.
        let since_ping = self.interval.saturating_mul(self.silent_checks);
        self.silent_checks = self.silent_checks.saturating_add(1);
        match self.silent_checks {
            1 => Verdict::Ping,
            2 => Verdict::ListTools,
            3 => Verdict::Wait,
            _ if since_ping < self.request_timeout => Verdict::Wait,
            _ => Verdict::GiveUp { silent_for: since_ping },
        }
    }
}
