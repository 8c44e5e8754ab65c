//! The daily token budget. An agent's turns, runs, summaries and its servers' inferences all draw on it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::spec::AgentConfig;
use crate::store::format::{self, HOST, Spent};
use crate::store::{StoreError, Writer};
use crate::types::{Cause, Clock, Usage};

/// The one on which summer time ends.
const LONGEST_DAY: Duration = Duration::from_secs(25 * 3600);

pub(crate) struct Spending {
    config: Arc<AgentConfig>,
    spent: Mutex<Spent>,
    writer: Writer,
    clock: Clock,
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
            Self::Addressed => cause.is_addressed(),
            Self::Operator => cause.is_operators(),
        }
    }

    fn after(spent: u64, budget: u64) -> Self {
        if spent >= budget {
            Self::Operator
        } else if spent >= budget - budget / 5 {
            Self::Addressed
        } else {
            Self::Everything
        }
    }
}

impl Spending {
    pub async fn load(config: Arc<AgentConfig>, writer: Writer, clock: Clock) -> Result<Arc<Self>, StoreError> {
        let spent = match config.limits.daily_tokens {
            Some(_) => format::load::<Spent>(writer.store(), HOST, &config.name).await?,
            None => None,
        };
        // A day that ends further off was counted before the clock was set back.
        let spent = spent.filter(|spent| spent.until <= clock.after(LONGEST_DAY));
        Ok(Arc::new(Self { config, spent: Mutex::new(spent.unwrap_or_default()), writer, clock }))
    }

    pub fn allowance(&self) -> Allowance {
        let spent = *self.spent.lock();
        let budget = self.config.limits.daily_tokens.filter(|_| self.clock.now() < spent.until);
        budget.map_or(Allowance::Everything, |budget| Allowance::after(spent.tokens, budget))
    }

    /// When today's budget starts afresh.
    pub fn renews_at(&self) -> Timestamp {
        self.spent.lock().until
    }

    /// Counts one request. The count is queued for the disk and not awaited.
    pub fn spend(&self, usage: Usage) {
        let Some(budget) = self.config.limits.daily_tokens else { return };
        let now = self.clock.now();
        let mut spent = self.spent.lock();
        if spent.until <= now {
            let today = now.to_zoned_datetime(self.config.timezone.clone());
            let midnight = today.tomorrow().and_then(|day| day.start_of_day());
            *spent = Spent { tokens: 0, until: midnight.map_or(Timestamp::MAX, |midnight| midnight.timestamp()) };
        }
        let before = Allowance::after(spent.tokens, budget);
        spent.tokens = spent.tokens.saturating_add(usage.input_tokens).saturating_add(usage.output_tokens);
        self.writer.queue(vec![format::put(&HOST.into(), &self.config.name, Some(&*spent))]);
        let who = match Allowance::after(spent.tokens, budget) {
            allowance if allowance == before => return,
            Allowance::Operator => "the operator wakes",
            _ => "addressed messages and the operator wake",
        };
        let used = spent.tokens;
        tracing::warn!(agent = %self.config.name, "{used} of today's {budget} tokens are used; until midnight only {who} it");
    }
}
