//! A bound on how many requests run at once, which can change while others wait.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

#[derive(Clone)]
pub(super) struct Slots(Arc<Mutex<Queue>>);

/// Dropping it makes room for the next in line.
pub(super) struct Slot(Slots);

#[derive(Default)]
struct Queue {
    limit: usize,
    taken: usize,
    urgent: VecDeque<oneshot::Sender<Slot>>,
    others: VecDeque<oneshot::Sender<Slot>>,
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Queue { limit: limit.max(1), ..Queue::default() })))
    }

    /// First come, first served, except that urgent requests go ahead of the others.
    pub async fn take(&self, is_urgent: bool) -> Slot {
        let (sender, slot) = oneshot::channel();
        {
            let mut queue = self.0.lock();
            if is_urgent { queue.urgent.push_back(sender) } else { queue.others.push_back(sender) }
        }
        self.hand_out();
        slot.await.expect("a waiting request leaves the queue only with a slot")
    }

    pub fn limit(&self) -> usize {
        self.0.lock().limit
    }

    pub fn set_limit(&self, limit: usize) {
        self.0.lock().limit = limit.max(1);
        self.hand_out();
    }

    fn hand_out(&self) {
        while let Some(next) = self.next_in_line() {
            // A slot that comes back unsent is dropped here, outside the lock.
            let _ = next.send(Slot(self.clone()));
        }
    }

    fn next_in_line(&self) -> Option<oneshot::Sender<Slot>> {
        let mut queue = self.0.lock();
        while queue.taken < queue.limit {
            let next = queue.urgent.pop_front().or_else(|| queue.others.pop_front())?;
            if !next.is_closed() {
                queue.taken += 1;
                return Some(next);
            }
        }
        None
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.0.lock().taken -= 1;
        self.0.hand_out();
    }
}
