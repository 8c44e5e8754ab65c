//! Stays awake for a peer that answers at once, since waking a core takes longer than such an answer.

use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::poll_immediate;

/// A wait is quick if it is shorter than this, which is also the longest that one is polled.
const QUICK: Duration = Duration::from_micros(150);
/// Ordinary traffic never has this many quick waits in a row. It also bounds the waste where the peer needs this core.
const STREAK: u32 = 32;

/// How many waits in a row have been quick. `None` where the peer may be in this process, and polling cannot help.
pub(crate) struct Eagerness(Option<u32>);

impl Eagerness {
    pub const NEVER: Self = Self(None);
    pub const WHEN_QUICK: Self = Self(Some(0));

    /// Other tasks run meanwhile, as in any wait.
    pub async fn wait<T>(&mut self, arrival: impl Future<Output = T>) -> T {
        let Some(streak) = &mut self.0 else { return arrival.await };
        let (began, mut arrival) = (Instant::now(), pin!(arrival));
        while *streak == STREAK && began.elapsed() < QUICK {
            match poll_immediate(&mut arrival).await {
                Some(arrived) => return arrived,
                None => tokio::task::yield_now().await,
            }
        }
        let earlier = std::mem::take(streak);
        let arrived = arrival.await;
        if earlier < STREAK && began.elapsed() < QUICK {
            *streak = earlier + 1;
        }
        arrived
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    /// A paused clock moves only once every task is asleep.
    #[tokio::test(start_paused = true)]
    async fn polling_ends_when_the_peer_goes_quiet() {
        let mut eagerness = Eagerness(Some(STREAK));
        assert!(tokio::time::timeout(Duration::from_secs(1), eagerness.wait(pending::<()>())).await.is_err());
        assert_eq!(eagerness.0, Some(0));
    }
}
