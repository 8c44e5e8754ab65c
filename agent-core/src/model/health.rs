//! Which of an agent's models are down, and when each is tried again.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::futures::Notified;
use tokio::time::Instant;

use crate::types::Watched;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A model that is not answering.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelTrouble {
    /// The model's id.
    pub model: String,
    /// Its latest error.
    pub cause: String,
    /// When it is next asked, if anybody is waiting for it.
    pub next_try: Timestamp,
}

/// By the position of the model. `None` is one that answers.
#[derive(Clone)]
pub(super) struct Health(Watched<Vec<Option<Down>>>);

#[derive(Clone)]
pub(super) struct Down {
    pub(super) cause: String,
    pub(super) probe_at: Instant,
    /// Whether the provider named that time, so that nothing brings it forward.
    is_time_named: bool,
    is_being_probed: bool,
    failures: u32,
}

/// No model answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Outage {
    pub cause: String,
    /// `None` while a probe is under way.
    pub next_probe: Option<Instant>,
}

/// The right to make the one request that tests a model which is down.
pub(crate) struct Probe {
    health: Health,
    pub(super) model: usize,
}

impl Health {
    pub fn new(models: usize) -> Self {
        Self(Watched::new(vec![None; models]))
    }

    pub fn changed(&self) -> Notified<'_> {
        self.0.changed()
    }

    pub fn down(&self, model: usize) -> Option<Down> {
        self.0.borrow()[model].clone()
    }

    pub fn is_up(&self, model: usize) -> bool {
        self.0.borrow()[model].is_none()
    }

    /// `None` if some model answers, or is due to be probed.
    pub fn outage(&self) -> Option<Outage> {
        let models = self.0.borrow();
        let all_down: Vec<&Down> = models.iter().map(Option::as_ref).collect::<Option<_>>()?;
        let next_probe = all_down.iter().filter(|down| !down.is_being_probed).map(|down| down.probe_at).min();
        let cause = all_down.first()?.cause.clone();
        next_probe.is_none_or(|at| at > Instant::now()).then_some(Outage { cause, next_probe })
    }

    pub fn claim_probe(&self, model: usize) -> Option<Probe> {
        let mut is_claimed = false;
        // Nobody is woken, since this gives them nothing to do.
        self.0.update(|models| {
            if let Some(down) = models[model].as_mut().filter(|down| down.probe_at <= Instant::now()) {
                is_claimed = !std::mem::replace(&mut down.is_being_probed, true);
            }
            false
        });
        is_claimed.then(|| Probe { health: self.clone(), model })
    }

    /// Brings each probe forward, unless the provider named its time.
    pub fn probe_now(&self) {
        self.0.update(|models| {
            let mut has_changed = false;
            for down in models.iter_mut().flatten().filter(|down| !down.is_time_named) {
                down.probe_at = Instant::now();
                has_changed = true;
            }
            has_changed
        });
    }

    /// Says whether it had been down.
    pub fn mark_up(&self, model: usize) -> bool {
        self.0.update(|models| models[model].take().is_some())
    }

    /// Gives the wait until the next probe. Only a probe's failure makes that longer.
    pub fn mark_down(&self, model: usize, cause: &str, named_wait: Option<Duration>, was_probe: bool) -> Duration {
        let earlier = self.down(model);
        let failures = earlier.as_ref().map_or(0, |down| down.failures + u32::from(was_probe));
        let wait = named_wait.unwrap_or((FIRST_PAUSE * (1 << failures.min(6))).min(LONGEST_PAUSE)).max(FIRST_PAUSE);
        let down = Down {
            cause: cause.to_owned(),
            probe_at: Instant::now() + wait,
            is_time_named: named_wait.is_some(),
            is_being_probed: earlier.is_some_and(|down| down.is_being_probed),
            failures,
        };
        self.0.update(|models| {
            models[model] = Some(down);
            true
        });
        wait
    }
}

impl Drop for Probe {
    fn drop(&mut self) {
        self.health
            .0
            .update(|models| models[self.model].as_mut().is_some_and(|down| std::mem::take(&mut down.is_being_probed)));
    }
}
