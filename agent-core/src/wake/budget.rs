//! The daily token budget. An agent's forks, runs, summaries and its servers' inferences all draw on it.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::cause::{Cause, Source, Standing};
use crate::hub::Hub;
use crate::json::decode;
use crate::keys;
use crate::model::Usage;
use crate::port::Port;
use crate::store::{StoreError, Write};

/// What each agent that has a budget has used of it, by name.
#[derive(Default)]
pub(crate) struct Spending(Mutex<HashMap<String, Spent>>);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Spent {
    tokens: u64,
    /// The midnight that ends the day.
    until: Timestamp,
}

/// What may still wake an agent today.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Allowance {
    Everything,
    Addressed,
    Operator,
}

impl Allowance {
    pub fn admits(self, cause: &Cause) -> bool {
        match self {
            Self::Everything => true,
            Self::Addressed => cause.standing >= Standing::Addressed,
            Self::Operator => matches!(cause.source, Source::Module { .. }),
        }
    }

    fn after(spent: u64, budget: u64) -> Self {
        match () {
            () if spent >= budget => Self::Operator,
            () if spent >= budget - budget / 5 => Self::Addressed,
            () => Self::Everything,
        }
    }
}

impl Spending {
    pub fn restore(&self, stored: &BTreeMap<String, String>) -> Result<(), StoreError> {
        for (name, json) in stored.iter().filter_map(|(key, json)| Some((key.strip_prefix(keys::SPENT)?, json))) {
            self.0.lock().insert(name.to_owned(), decode("token count", json)?);
        }
        Ok(())
    }
}

impl Hub {
    pub(crate) fn allowance(&self, agent: &Port) -> Allowance {
        self.today(agent).map_or(Allowance::Everything, |(spent, budget)| Allowance::after(spent.tokens, budget))
    }

    /// When a budget that holds wakes back starts afresh.
    pub(crate) fn budget_renews_at(&self, agent: &Port) -> Option<Timestamp> {
        self.today(agent).filter(|_| self.allowance(agent) != Allowance::Everything).map(|(spent, _)| spent.until)
    }

    /// Counts one response. The count is queued for the disk and not awaited.
    pub(crate) fn spend(&self, agent: &Port, usage: Usage) {
        let (config, now) = (&agent.root().config, self.clock.now());
        let Some(budget) = config.limits.daily_tokens else { return };
        let mut spending = self.spending.0.lock();
        let spent = spending.entry(config.name.clone()).or_default();
        if spent.until <= now {
            let midnight = now.to_zoned_datetime(config.timezone.clone()).tomorrow().and_then(|day| day.start_of_day());
            *spent = Spent { tokens: 0, until: midnight.map_or(Timestamp::MAX, |midnight| midnight.timestamp()) };
        }
        let before = Allowance::after(spent.tokens, budget);
        spent.tokens = spent.tokens.saturating_add(usage.input_tokens).saturating_add(usage.output_tokens);
        drop(self.store.commit(vec![Write::set(
            &keys::HOST.into(),
            keys::SPENT.to_owned() + &config.name,
            Some(spent),
        )]));
        let who = match Allowance::after(spent.tokens, budget) {
            allowance if allowance == before => return,
            Allowance::Operator => "the operator wakes",
            _ => "addressed messages and the operator wake",
        };
        let used = spent.tokens;
        tracing::warn!(agent = %config.name, "{used} of today's {budget} tokens are used; until midnight only {who} it");
    }

    fn today(&self, agent: &Port) -> Option<(Spent, u64)> {
        let config = &agent.root().config;
        let budget = config.limits.daily_tokens?;
        let spent = *self.spending.0.lock().get(&config.name)?;
        (self.clock.now() < spent.until).then_some((spent, budget))
    }
}
