//! Bounds the calls that are unanswered, or whose answers are unwritten.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::AcqRel, Ordering::Acquire};

use tokio::sync::Notify;

/// Reading pauses while such calls weigh this much.
pub(crate) const MAX_DEBT: usize = 64 << 20;
/// The least that a call weighs, which makes the bound 1,024 small calls.
const MIN_DEBT: usize = 64 << 10;

/// What all of a connection's calls weigh.
#[derive(Default)]
pub(crate) struct Debts {
    total: AtomicUsize,
    fell_below: Notify,
}

/// One call's share, given back when dropped.
pub(crate) struct Debt {
    all: Arc<Debts>,
    pub bytes: usize,
}

impl Debts {
    pub fn incur(self: &Arc<Self>, bytes: usize) -> Debt {
        let mut debt = Debt { all: self.clone(), bytes: 0 };
        debt.raise_to(bytes.max(MIN_DEBT));
        debt
    }

    /// Only the connection's reader may wait here.
    pub async fn below_limit(&self) {
        while self.total.load(Acquire) >= MAX_DEBT {
            self.fell_below.notified().await;
        }
    }
}

impl Debt {
    pub fn raise_to(&mut self, bytes: usize) {
        let more = bytes.saturating_sub(self.bytes);
        self.bytes += more;
        self.all.total.fetch_add(more, AcqRel);
    }
}

impl Drop for Debt {
    fn drop(&mut self) {
        if self.all.total.fetch_sub(self.bytes, AcqRel) >= MAX_DEBT {
            self.all.fell_below.notify_one();
        }
    }
}
