//! What everyone who uses one provider must respect: its holds, and how many requests it takes at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::slots::{Slot, Slots};

const UNBOUNDED: usize = 1 << 20;
/// How long a bound stays as it is after a hold. Each hold that comes while there is a bound doubles that.
const FIRST_CALM: Duration = Duration::from_secs(5);
const LONGEST_CALM: Duration = Duration::from_secs(120);

/// Every endpoint of a host, by the name that its models give it.
#[derive(Default)]
pub(crate) struct Endpoints(Mutex<HashMap<String, Arc<Endpoint>>>);

pub(super) struct Endpoint {
    slots: Slots,
    load: Mutex<Load>,
}

#[derive(Default)]
struct Load {
    /// Requests that have been sent and have not ended.
    in_flight: usize,
    /// Counts the holds.
    holds: u64,
    hold: Option<Hold>,
    /// Of the requests that were in flight when the latest hold began, those that it has not refused.
    accepted: usize,
    calm: Duration,
}

/// After an overload, nobody asks the endpoint until this ends.
#[derive(Clone)]
pub(super) struct Hold {
    pub until: Instant,
    pub cause: String,
}

/// One request's place at an endpoint.
pub(super) struct InFlight {
    endpoint: Arc<Endpoint>,
    /// How many holds there had been when it was sent.
    holds: u64,
    _slot: Slot,
}

impl Endpoints {
    pub(super) fn get(&self, name: String) -> Arc<Endpoint> {
        let new = || Arc::new(Endpoint { slots: Slots::new(UNBOUNDED), load: Mutex::default() });
        self.0.lock().entry(name).or_insert_with(new).clone()
    }
}

impl Endpoint {
    pub fn hold(&self) -> Option<Hold> {
        self.load.lock().hold.clone().filter(|hold| hold.until > Instant::now())
    }

    /// Waits for room. `None` if a hold began meanwhile, which may be a reason to ask elsewhere.
    pub async fn enter(self: &Arc<Self>, is_urgent: bool) -> Option<InFlight> {
        if let Some(hold) = self.hold() {
            sleep_until(hold.until).await;
        }
        let slot = self.slots.take(is_urgent).await;
        if self.hold().is_some() {
            return None;
        }
        let mut load = self.load.lock();
        load.in_flight += 1;
        Some(InFlight { endpoint: self.clone(), holds: load.holds, _slot: slot })
    }
}

impl InFlight {
    /// Once the endpoint has been calm for a while, each success makes room for one more request.
    pub fn succeeded(self) {
        let Endpoint { slots, load } = &*self.endpoint;
        let load = load.lock();
        let is_calm = load.hold.as_ref().is_some_and(|hold| hold.until + load.calm <= Instant::now());
        drop(load);
        if is_calm {
            slots.set_limit((slots.limit() + 1).min(UNBOUNDED));
        }
    }

    /// Holds the endpoint, and bounds it to as many requests as it accepted. Says whether that began a hold.
    pub fn overloaded(self, wait: Duration, cause: &str) -> bool {
        let Endpoint { slots, load } = &*self.endpoint;
        let mut load = load.lock();
        let is_new = self.holds == load.holds;
        if is_new {
            let is_soon_after = load.hold.as_ref().is_some_and(|hold| hold.until + LONGEST_CALM > Instant::now());
            load.calm = if is_soon_after { (load.calm * 2).min(LONGEST_CALM) } else { FIRST_CALM };
            load.holds += 1;
            load.accepted = load.in_flight;
        }
        load.accepted = load.accepted.saturating_sub(1);
        let until = (Instant::now() + wait).max(load.hold.as_ref().map_or_else(Instant::now, |hold| hold.until));
        load.hold = Some(Hold { until, cause: cause.to_owned() });
        // An endpoint that accepted none has shown nothing of how many it takes at once.
        let bound = if load.accepted == 0 { UNBOUNDED } else { load.accepted };
        drop(load);
        slots.set_limit(bound);
        is_new
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.endpoint.load.lock().in_flight -= 1;
    }
}
