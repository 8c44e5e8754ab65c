//! When to ask a model again.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::model::{ErrorKind, ModelError};

const ATTEMPTS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// Until when each overloaded provider is left alone, by everyone who uses it.
#[derive(Default)]
pub(crate) struct Holds(Mutex<HashMap<String, Instant>>);

/// The attempts at one request.
pub(crate) struct Attempts<'a> {
    holds: &'a Holds,
    provider: String,
    failures: u32,
    not_before: Instant,
}

impl<'a> Attempts<'a> {
    pub fn new(holds: &'a Holds, provider: String) -> Self {
        Self { holds, provider, failures: 0, not_before: Instant::now() }
    }

    /// Waits until the next attempt may start. With nothing to wait for, it sets no timer.
    pub async fn ready(&self) {
        loop {
            let held = self.holds.0.lock().get(&self.provider).copied();
            let until = held.unwrap_or(self.not_before).max(self.not_before);
            if until <= Instant::now() {
                return;
            }
            sleep_until(until).await;
        }
    }

    /// Counts a failure, and says whether another attempt is due.
    pub fn retry_after(&mut self, error: &ModelError) -> bool {
        let backoff = (FIRST_BACKOFF * (1 << self.failures)).mul_f64(1.0 - fastrand::f64() / 4.0);
        self.failures += 1;
        self.not_before = Instant::now() + error.retry_after.unwrap_or(backoff).min(LONGEST_WAIT);
        if error.kind == ErrorKind::Overloaded {
            let mut holds = self.holds.0.lock();
            let held = holds.entry(self.provider.clone()).or_insert(self.not_before);
            *held = self.not_before.max(*held);
        }
        error.kind.may_pass() && self.failures < ATTEMPTS
    }
}
