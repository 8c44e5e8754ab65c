//! The time of day.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use tokio::time::Instant;

/// Where the host reads the time of day, for messages and for timers that outlast a restart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock(Option<(Timestamp, Instant)>);

impl Clock {
    /// Starts at the system's time and follows tokio's clock, so that a test can pause and advance it. The default
    /// is the system's clock.
    pub fn following_tokio() -> Self {
        Self::following_tokio_from(Timestamp::now())
    }

    /// As [`following_tokio`](Self::following_tokio), from a time of day that is the same in every run.
    pub fn following_tokio_from(start: Timestamp) -> Self {
        Self(Some((start, Instant::now())))
    }

    /// The time of day.
    pub fn now(&self) -> Timestamp {
        self.0.map_or_else(Timestamp::now, |(time, instant)| later(time, instant.elapsed()))
    }

    /// The time of day after this wait.
    pub fn after(&self, wait: std::time::Duration) -> Timestamp {
        later(self.now(), wait)
    }

    /// When `time` comes, or now if it has passed.
    pub fn instant(&self, time: Timestamp) -> Instant {
        Instant::now() + self.now().duration_until(time).try_into().unwrap_or_default()
    }

    /// When a wait from `start` to `end` is over. However far the clock has been set back, that is no further off than
    /// its whole length.
    pub(crate) fn end_of(&self, start: Timestamp, end: Timestamp) -> Instant {
        let length = start.duration_until(end).try_into().unwrap_or_default();
        self.instant(end).min(Instant::now() + length)
    }

    /// The time of day at `instant`.
    pub(crate) fn at(&self, instant: Instant) -> Timestamp {
        self.after(instant.saturating_duration_since(Instant::now()))
    }
}

/// As an agent is shown it: `Mon 2027-01-04 18:20 UTC`.
pub(crate) fn time_in_words(time: Timestamp, zone: &TimeZone) -> String {
    time.to_zoned_datetime(zone.clone()).strftime("%a %Y-%m-%d %H:%M %Z").to_string()
}

fn later(time: Timestamp, by: std::time::Duration) -> Timestamp {
    time.checked_add(by).unwrap_or(Timestamp::MAX)
}
