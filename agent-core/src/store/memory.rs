//! The store in memory.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Arrival, InboxRow, Lane, MessageId, Page, Pages, Recall, Recalled, Searchable, Store, Stored, Write};

/// A store that lasts as long as the process. Clones share their contents, so a test can restart a host on one.
#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    last_id: i64,
    fingerprints: HashSet<[u8; 16]>,
    messages: HashMap<MessageId, String>,
    inbox: BTreeMap<(Arc<str>, Lane), BTreeMap<MessageId, InboxRow>>,
    histories: HashMap<Arc<str>, Vec<String>>,
    /// An item's number is its place plus one. A hidden one is `None`.
    searchable: HashMap<Arc<str>, Vec<Option<Searchable>>>,
    /// Given by the first call of `index`. Every search is a scan.
    words: Option<fn(&str) -> String>,
    state: HashMap<Arc<str>, BTreeMap<String, String>>,
}

impl MemoryStore {
    fn with<T: Send + 'static>(&self, work: impl FnOnce(&mut Contents) -> T) -> Stored<T> {
        Box::pin(ready(Ok(work(&mut self.0.lock()))))
    }
}

impl Store for MemoryStore {
    fn commit(&self, writes: Vec<Write>) -> Stored<Vec<Option<MessageId>>> {
        self.with(|contents| writes.into_iter().filter_map(|write| contents.apply(write)).collect())
    }

    fn message(&self, id: MessageId) -> Stored<Option<String>> {
        self.with(|contents| contents.messages.get(&id).cloned())
    }

    fn inbox(&self, agent: &str, wanted: Vec<Page>) -> Stored<Pages> {
        self.with(|contents| {
            let mut pages = Pages::default();
            for page in wanted {
                let Some(lane) = contents.inbox.get(&(agent.into(), page.lane)) else { continue };
                let later = || lane.range(MessageId(page.after.0 + 1)..);
                let row = |(_, row): (_, &InboxRow)| Ok::<_, Infallible>(row.clone());
                if page.lane == Lane::Quiet {
                    let Ok(taken) = pages.fill(page, later().rev().map(row));
                    pages.skipped = later().count() - taken;
                } else {
                    let Ok(_) = pages.fill(page, later().map(row));
                }
            }
            pages
        })
    }

    fn history(&self, agent: &str) -> Stored<Vec<String>> {
        self.with(|contents| contents.histories.get(agent).cloned().unwrap_or_default())
    }

    fn index(&self, words: fn(&str) -> String) -> Stored<bool> {
        self.with(|contents| {
            contents.words = Some(words);
            false
        })
    }

    fn recall(&self, agent: &str, what: Recall, limit: u32) -> Stored<Vec<Recalled>> {
        self.with(|contents| {
            let items = contents.searchable.get(agent).map_or(&[][..], Vec::as_slice).iter().enumerate();
            let items = items.filter_map(|(place, item)| contents.recalled(place as i64 + 1, item.as_ref()?));
            match what {
                Recall::From(first) => items.filter(|item| item.number >= first).take(limit as usize).collect(),
                Recall::Before(end, words) => {
                    let found = items.rev().filter(|item| item.number < end && contents.holds(item, &words));
                    found.take(limit as usize).collect()
                }
            }
        })
    }

    fn state(&self, owner: &str) -> Stored<Vec<(String, String)>> {
        self.with(|contents| contents.state.get(owner).cloned().into_iter().flatten().collect())
    }
}

impl Contents {
    fn recalled(&self, number: i64, item: &Searchable) -> Option<Recalled> {
        Some(match item {
            Searchable::Message(id) => Recalled { number, is_message: true, body: self.messages.get(id)?.clone() },
            Searchable::Text(text) => Recalled { number, is_message: false, body: text.clone() },
        })
    }

    fn holds(&self, item: &Recalled, words: &[String]) -> bool {
        let text = self.words.filter(|_| item.is_message).map_or_else(|| item.body.clone(), |words| words(&item.body));
        let text = text.to_lowercase();
        words.iter().all(|word| text.contains(&word.to_lowercase()))
    }

    fn admit(&mut self, Arrival { agent, lane, fingerprint, body, .. }: Arrival) -> Option<MessageId> {
        if fingerprint.is_some_and(|fingerprint| !self.fingerprints.insert(fingerprint)) {
            return None;
        }
        self.last_id += 1;
        let id = MessageId(self.last_id);
        self.messages.insert(id, body.clone());
        self.inbox.entry((agent, lane)).or_default().insert(id, InboxRow { id, lane, read: false, body });
        Some(id)
    }

    /// `Some` for an admission.
    fn apply(&mut self, write: Write) -> Option<Option<MessageId>> {
        match write {
            Write::Admit(arrival) => return Some(self.admit(arrival)),
            Write::History { agent, entry, starts_window: true } => drop(self.histories.insert(agent, vec![entry])),
            Write::History { agent, entry, .. } => self.histories.entry(agent).or_default().push(entry),
            // The host never reads a ledger back.
            Write::Ledger { .. } => {}
            Write::AddSearchable { agent, item } => self.searchable.entry(agent).or_default().push(Some(item)),
            Write::HideSearchable { agent, text } => {
                let (items, hidden) = (self.searchable.entry(agent).or_default(), Some(Searchable::Text(text)));
                items.iter_mut().rfind(|item| **item == hidden).map(Option::take);
            }
            Write::State { owner, key, value } => {
                let state = self.state.entry(owner).or_default();
                match value {
                    Some(value) => state.insert(key, value),
                    None => state.remove(&key),
                };
            }
            Write::Read(id) => {
                self.inbox.values_mut().filter_map(|lane| lane.get_mut(&id)).for_each(|row| row.read = true)
            }
            Write::Done(id) => self.inbox.values_mut().for_each(|lane| drop(lane.remove(&id))),
            Write::Skip { agent, before, searchable_by } => {
                let lane = self.inbox.entry((agent, Lane::Quiet)).or_default();
                let kept = lane.split_off(&before);
                let skipped = std::mem::replace(lane, kept).into_keys().map(|id| Some(Searchable::Message(id)));
                if let Some(key) = searchable_by {
                    self.searchable.entry(key).or_default().extend(skipped);
                }
            }
            Write::Hide(id) => drop(self.messages.remove(&id)),
            Write::Forget(owner) => drop(self.state.remove(&owner)),
            Write::EmptyInbox(agent) => self.inbox.retain(|(owner, _), _| *owner != agent),
        }
        None
    }
}
