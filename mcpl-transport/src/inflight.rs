//! Bounds the memory that the other side's calls hold, from when they are read until their answers are written.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel, Ordering::Acquire};

use tokio::sync::Notify;

/// Reading pauses while the calls in flight count for this many bytes.
pub(crate) const MAX_INFLIGHT_BYTES: usize = 64 << 20;
/// A call counts for at least this much, so at most 1,024 small calls are in flight.
const MIN_CALL_BYTES: usize = 64 << 10;

/// The bytes of all of a connection's calls in flight.
#[derive(Default)]
pub(crate) struct InflightBytes {
    total: AtomicUsize,
    fell_below_limit: Notify,
}

/// One call's part of the [`InflightBytes`], which is given back when this is dropped.
pub(crate) struct Reservation {
    inflight: Arc<InflightBytes>,
    bytes: usize,
}

impl InflightBytes {
    pub fn reserve(self: &Arc<Self>, bytes: usize) -> Reservation {
        let mut reservation = Reservation { inflight: self.clone(), bytes: 0 };
        reservation.grow_to(bytes.max(MIN_CALL_BYTES));
        reservation
    }

    /// Only the connection's reader may wait here, since only one waiter is woken.
    pub async fn below_limit(&self) {
        while self.total.load(Acquire) >= MAX_INFLIGHT_BYTES {
            self.fell_below_limit.notified().await;
        }
    }
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn grow_to(&mut self, bytes: usize) {
        let more = bytes.saturating_sub(self.bytes);
        self.bytes += more;
        self.inflight.total.fetch_add(more, AcqRel);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.inflight.total.fetch_sub(self.bytes, AcqRel) >= MAX_INFLIGHT_BYTES {
            self.inflight.fell_below_limit.notify_one();
        }
    }
}
