//! Finds the smallest change that makes a provider take a request which it refuses.
//!
//! Statuses and phrases differ between providers, so this goes by experiment. Each check is a request that is dropped
//! at its first event.

use std::collections::BTreeSet;

use futures_util::StreamExt;

use super::{Entry, ErrorKind, Model, ModelError, Part, Prompt, edit};

/// Ends each request that only checks whether a provider takes it.
pub const CHECK_LINE: &str = "[provider] This is only a check of the connection. Answer with one word.";
/// A grey PNG of 32 by 32 pixels, which any model that takes images takes.
const PLAIN_IMAGE: &str =
    "iVBORw0KGgoAAAANSUhEUgAAACAAAAAgCAAAAABWESUoAAAAFklEQVR42mNoIAAYRhWMKhhVMFIVAABCAAAfN5c2AAAAAABJRU5ErkJggg==";
/// After this many refused entries, whatever is older goes too.
const MOST_CULPRITS: usize = 16;

/// What to change. Numbers are positions among the request's entries.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Repair {
    pub is_text_only: bool,
    pub drops_reasoning: bool,
    pub without_images: BTreeSet<usize>,
    pub withheld: BTreeSet<usize>,
    /// The request is too long until it begins here.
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
    /// Is given each check that the provider took, and so bills.
    pub on_billed: F,
}

impl<F: FnMut(&[Entry])> Ladder<'_, F> {
    pub async fn climb(mut self) -> Finding {
        self.find().await.unwrap_or(Finding::Down)
    }

    async fn find(&mut self) -> Result<Finding, ModelError> {
        if !self.takes(Vec::new()).await? {
            return Ok(Finding::Down);
        }
        let repair = if self.refusal == ErrorKind::TooLong { self.shorten().await? } else { self.search().await? };
        // An outage may have ended between the refusal and the checks, and then nothing needs to change.
        if repair == Repair::default() || self.takes_with(&Repair::default()).await? {
            return Ok(Finding::Recovered);
        }
        Ok(Finding::Repair(repair))
    }

    /// The provider has said what is wrong, so only the length is open.
    async fn shorten(&mut self) -> Result<Repair, ModelError> {
        let mut repair = Repair::default();
        while repair.first_shown < self.entries.len() {
            repair.first_shown += (self.entries.len() - repair.first_shown).div_ceil(4);
            if self.takes_with(&repair).await? {
                break;
            }
        }
        if repair.first_shown == self.entries.len() {
            // Even the newest entry is too long by itself.
            return self.search().await;
        }
        Ok(repair)
    }

    async fn search(&mut self) -> Result<Repair, ModelError> {
        let mut repair = Repair::default();
        if self.entries.iter().any(edit::has_images) {
            let image = Part::Image { media_type: "image/png".into(), data: PLAIN_IMAGE.into() };
            repair.is_text_only = !self.takes(vec![Entry::User(vec![image])]).await?;
        }
        if self.takes_with(&repair).await? {
            return Ok(repair);
        }
        if self.entries.iter().any(edit::has_reasoning) {
            let without_reasoning = Repair { drops_reasoning: true, ..repair.clone() };
            if self.takes_with(&without_reasoning).await? {
                return Ok(without_reasoning);
            }
        }
        loop {
            let culprit = self.newest_culprit(&repair).await?;
            let alone = edit::as_user(self.changed(culprit, &repair));
            let has_too_many = repair.withheld.len() + repair.without_images.len() >= MOST_CULPRITS;
            if has_too_many || self.takes(vec![alone.clone()]).await? {
                return Ok(Repair { first_shown: culprit + 1, ..repair });
            }
            let mut words = alone.clone();
            edit::drop_images(&mut words);
            let is_new = if edit::has_images(&alone) && self.takes(vec![words]).await? {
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
        self.takes(entries).await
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

    /// An error is a failure of another kind than the one under study, which says nothing about the entries.
    async fn takes(&mut self, mut entries: Vec<Entry>) -> Result<bool, ModelError> {
        entries.push(Entry::User(vec![Part::Text(CHECK_LINE.into())]));
        let mut conversation = self.model.open(self.prompt);
        entries.iter().for_each(|entry| conversation.push(entry));
        match conversation.respond().next().await {
            Some(Ok(_)) => {
                (self.on_billed)(&entries);
                Ok(true)
            }
            Some(Err(error)) if error.kind.may_pass() && error.kind != self.refusal => Err(error),
            Some(Err(_)) | None => Ok(false),
        }
    }
}
