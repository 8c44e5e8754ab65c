//! A value that many tasks wait on.

use std::sync::Arc;

use parking_lot::{RwLock, RwLockReadGuard};
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

/// A change wakes those who wait in the order in which they began to. Tokio's `watch` shuffles them, which would make
/// it chance who goes first after a pause or an outage, and would keep a seed of the simulation from repeating.
#[derive(Clone)]
pub(crate) struct Watched<T>(Arc<(RwLock<T>, Notify)>);

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self(Arc::new((RwLock::new(value), Notify::new())))
    }

    pub fn borrow(&self) -> RwLockReadGuard<'_, T> {
        self.0.0.read_recursive()
    }

    pub fn set(&self, value: T) {
        self.update(|current| {
            *current = value;
            true
        });
    }

    /// Wakes those who wait if `change` says so, and gives what it said.
    pub fn update(&self, change: impl FnOnce(&mut T) -> bool) -> bool {
        let has_changed = change(&mut self.0.0.write());
        if has_changed {
            self.0.1.notify_waiters();
        }
        has_changed
    }

    /// Ready after the first change from this call on, however late it is awaited.
    pub fn changed(&self) -> Notified<'_> {
        self.0.1.notified()
    }

    pub async fn wait_for(&self, is_wanted: impl Fn(&T) -> bool) {
        loop {
            let changed = self.changed();
            if is_wanted(&self.borrow()) {
                return;
            }
            changed.await;
        }
    }
}
