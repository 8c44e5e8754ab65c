//! Finds the smallest change that makes a provider take a request which it refuses.
//!
//! Statuses and phrases differ between providers, so this goes by experiment. Each check is a request that is dropped
//! at its first event.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{sleep, timeout};

use super::{Entry, ErrorKind, Event, Model, ModelError, Part, Prompt, Stop, edit};

/// Ends each request that only checks whether a provider takes it.
pub const CHECK_LINE: &str = "[provider] This is only a check of the connection. Answer with one word.";
/// A grey PNG of 32 by 32 pixels, which any model that takes images takes.
const PLAIN_IMAGE: &str =
    "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAAAAABWESUoAAAAFklEQVR42mNoIAAYRhWMKhhVMFIVAABCAAAfN5c2AAAAAABJRU5ErkJggg==";
/// After this many refused entries, whatever is older goes too.
const MOST_CULPRITS: usize = 16;
/// A provider that fails at random passes one round of confirmation at most one time in four.
const CONFIRMATIONS_OF_SERVER_ERROR: usize = 8;
/// The checks can use up a rate limit by themselves, so each waits this often, for up to a minute, for it to pass.
const MOST_RATE_WAITS: usize = 3;
const LONGEST_RATE_WAIT: Duration = Duration::from_secs(60);
const USUAL_RATE_WAIT: Duration = Duration::from_secs(20);

/// What to change. Numbers are positions among the request's entries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Repair {
    pub is_text_only: bool,
    pub drops_reasoning: bool,
    pub without_images: BTreeSet<usize>,
    pub withheld: BTreeSet<usize>,
    /// The request is too long until it begins here. The entry before this is not too long by itself.
    pub first_shown: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    /// The provider takes the request as it is, so whatever was wrong has passed.
    Recovered,
    Repair(Repair),
    /// It refuses the least request too, or fails in some other way than it did.
    Down,
}

pub(crate) struct Ladder<'a, F> {
    pub model: &'a dyn Model,
    pub prompt: &'a Prompt,
    pub entries: &'a [Entry],
    /// How the request was refused.
    pub refusal: ErrorKind,
    /// Estimates an entry's tokens.
    pub tokens_of: fn(&Entry) -> usize,
    /// Is given each check that the provider took, and so bills.
    pub on_billed: F,
}

/// Whether a model begins to answer the least request within `patience`.
pub(super) async fn answers_at_all(model: &dyn Model, patience: Duration) -> bool {
    matches!(timeout(patience, check(model, &Prompt::default(), &[])).await, Ok(Ok(true)))
}

impl<F: FnMut(&[Entry])> Ladder<'_, F> {
    pub async fn climb(mut self) -> Finding {
        self.find().await.unwrap_or(Finding::Down)
    }

    async fn find(&mut self) -> Result<Finding, ModelError> {
        if !self.takes_now(&[]).await? {
            return Ok(Finding::Down);
        }
        let repair = self.search().await?;
        if repair == Repair::default() || !self.is_confirmed(&repair).await? {
            return Ok(Finding::Recovered);
        }
        Ok(Finding::Repair(repair))
    }

    /// An outage may have ended during the checks, or may come and go, and then nothing needs to change.
    async fn is_confirmed(&mut self, repair: &Repair) -> Result<bool, ModelError> {
        let rounds = if self.refusal.may_pass() { CONFIRMATIONS_OF_SERVER_ERROR } else { 1 };
        for _ in 0..rounds {
            if !self.takes_with(repair).await? || self.takes_with(&Repair::default()).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    async fn search(&mut self) -> Result<Repair, ModelError> {
        let mut repair = Repair::default();
        let is_said_to_be_long = self.refusal == ErrorKind::TooLong;
        if !is_said_to_be_long && self.entries.iter().any(edit::has_images) {
            let image = Part::Image { media_type: "image/png".into(), data: PLAIN_IMAGE.into() };
            repair.is_text_only = !self.takes(&[Entry::User(vec![image])]).await?;
        }
        if self.takes_with(&repair).await? {
            return Ok(repair);
        }
        if !is_said_to_be_long && self.entries.iter().any(edit::has_reasoning) {
            let without_reasoning = Repair { drops_reasoning: true, ..repair.clone() };
            if self.takes_with(&without_reasoning).await? {
                return Ok(without_reasoning);
            }
        }
        loop {
            let culprit = self.newest_culprit(&repair).await?;
            let alone = edit::as_user(self.changed(culprit, &repair));
            let is_taken_alone = self.takes(std::slice::from_ref(&alone)).await?;
            let has_too_many = repair.withheld.len() + repair.without_images.len() >= MOST_CULPRITS;
            if has_too_many || is_taken_alone && (is_said_to_be_long || !self.takes_as_much(culprit).await?) {
                return Ok(Repair { first_shown: culprit + 1, ..repair });
            }
            let mut words = alone.clone();
            edit::drop_images(&mut words);
            let is_new = if edit::has_images(&alone) && self.takes(&[words]).await? {
                repair.without_images.insert(culprit)
            } else {
                repair.withheld.insert(culprit)
            };
            if !is_new {
                // The provider refused the host's own note, so its answers follow no rule.
                return Ok(Repair::default());
            }
            if self.takes_with(&repair).await? {
                return Ok(repair);
            }
        }
    }

    /// Whether it takes harmless text that is longer than the entries from `first` on. If so, length is not the fault.
    async fn takes_as_much(&mut self, first: usize) -> Result<bool, ModelError> {
        let tokens: usize = self.entries[first..].iter().map(self.tokens_of).sum();
        // Few texts have more tokens to the byte than digits and spaces do.
        self.takes(&[Entry::User(vec![Part::Text("1 2 3 ".repeat(tokens))])]).await
    }

    /// The entry whose addition at the front turns an accepted request into a refused one.
    async fn newest_culprit(&mut self, repair: &Repair) -> Result<usize, ModelError> {
        let mut refused = 0;
        let mut accepted = self.entries.len();
        while accepted - refused > 1 {
            let middle = refused.midpoint(accepted);
            if self.takes_with(&Repair { first_shown: middle, ..repair.clone() }).await? {
                accepted = middle;
            } else {
                refused = middle;
            }
        }
        Ok(refused)
    }

    async fn takes_with(&mut self, repair: &Repair) -> Result<bool, ModelError> {
        let mut entries: Vec<_> = (repair.first_shown..self.entries.len()).map(|at| self.changed(at, repair)).collect();
        if repair.first_shown > 0 {
            for orphan in entries.iter_mut().take_while(|entry| matches!(entry, Entry::ToolResult { .. })) {
                *orphan = edit::as_user(orphan.clone());
            }
        }
        self.takes(&entries).await
    }

    fn changed(&self, at: usize, repair: &Repair) -> Entry {
        let mut entry = self.entries[at].clone();
        if repair.is_text_only || repair.without_images.contains(&at) {
            edit::drop_images(&mut entry);
        }
        // Any change breaks the signatures of the reasoning that comes after it.
        if repair.drops_reasoning || self.model.binds_reasoning() && *repair != Repair::default() {
            edit::drop_reasoning(&mut entry);
        }
        if repair.withheld.contains(&at) {
            edit::withhold(&mut entry);
        }
        entry
    }

    async fn takes(&mut self, entries: &[Entry]) -> Result<bool, ModelError> {
        for _ in 0..MOST_RATE_WAITS {
            match self.takes_now(entries).await {
                Err(ModelError { kind: ErrorKind::Overloaded, retry_after, .. })
                    if retry_after.is_none_or(|wait| wait <= LONGEST_RATE_WAIT) =>
                {
                    sleep(retry_after.unwrap_or(USUAL_RATE_WAIT)).await
                }
                answer => return answer,
            }
        }
        self.takes_now(entries).await
    }

    /// An error is a failure of another kind than the one under study, which says nothing about the entries.
    async fn takes_now(&mut self, entries: &[Entry]) -> Result<bool, ModelError> {
        match check(self.model, self.prompt, entries).await {
            Ok(true) => {
                (self.on_billed)(entries);
                Ok(true)
            }
            Err(error) if error.kind.may_pass() && error.kind != self.refusal => Err(error),
            Ok(false) | Err(_) => Ok(false),
        }
    }
}

/// Whether a response to these entries begins.
async fn check(model: &dyn Model, prompt: &Prompt, entries: &[Entry]) -> Result<bool, ModelError> {
    let mut conversation = model.open(prompt);
    entries.iter().for_each(|entry| conversation.push(entry));
    conversation.push(&Entry::User(vec![Part::Text(CHECK_LINE.into())]));
    let first = conversation.respond().next().await.transpose()?;
    Ok(!matches!(first, None | Some(Event::Finished { stop: Stop::Refused, .. })))
}
