//! What each agent may look up in the memory store, and the index of its words.

use std::collections::HashMap;
use std::sync::Arc;

use super::messages::Messages;
use crate::store::words::{merge, words_in};
use crate::store::{Recall, Recalled, Searchable};

/// An agent and an audience.
type Scope = (Arc<str>, Arc<str>);

#[derive(Clone, Default)]
pub(super) struct Search {
    /// An item's number is its place plus one.
    items: Vec<Item>,
    /// How many of the items, from the first, can be found by their words.
    indexed: usize,
    lists: HashMap<Scope, Lists>,
}

#[derive(Clone)]
struct Item {
    scope: Scope,
    /// `None` once it is hidden.
    content: Option<Searchable>,
    /// As [`spaced`] gives them.
    words: String,
}

/// The places of one scope's items, in rising order.
#[derive(Clone, Default)]
struct Lists {
    all: Vec<usize>,
    by_text: HashMap<String, Vec<usize>>,
    by_word: HashMap<String, Vec<usize>>,
}

impl Search {
    pub fn add(&mut self, agent: &Arc<str>, audience: &Arc<str>, item: Searchable) {
        let scope = (agent.clone(), audience.clone());
        let lists = self.lists.entry(scope.clone()).or_default();
        lists.all.push(self.items.len());
        if let Searchable::Text(text) = &item {
            lists.by_text.entry(text.clone()).or_default().push(self.items.len());
        }
        self.items.push(Item { scope, content: Some(item), words: String::new() });
    }

    pub fn hide(&mut self, agent: Arc<str>, audience: Arc<str>, text: &str) {
        let newest = self.lists.get_mut(&(agent, audience)).and_then(|lists| lists.by_text.get_mut(text)?.pop());
        if let Some(place) = newest {
            self.items[place].content = None;
        }
    }

    pub fn index(&mut self, messages: &Messages, words: fn(&str) -> String) {
        for place in self.indexed..self.items.len() {
            let item = &mut self.items[place];
            item.words = match &item.content {
                Some(Searchable::Message(id)) => {
                    messages.shown(*id).map(|body| spaced(&words(&body.json))).unwrap_or_default()
                }
                Some(Searchable::Text(text)) => spaced(text),
                None => continue,
            };
            let by_word = &mut self.lists.entry(item.scope.clone()).or_default().by_word;
            for word in item.words.split_whitespace() {
                let places = by_word.entry(word.to_owned()).or_default();
                if places.last() != Some(&place) {
                    places.push(place);
                }
            }
        }
        self.indexed = self.items.len();
    }

    pub fn recall(
        &self,
        messages: &Messages,
        agent: &str,
        audiences: Vec<Arc<str>>,
        what: &Recall,
        limit: u32,
    ) -> Vec<Recalled> {
        let recalled = |&place: &usize| self.recalled(messages, place);
        let mut found = Vec::new();
        for lists in audiences.into_iter().filter_map(|audience| self.lists.get(&(agent.into(), audience))) {
            match what {
                Recall::From(first) => {
                    let (_, later) = split_at_number(&lists.all, *first);
                    found.extend(later.iter().filter_map(recalled).take(limit as usize));
                }
                Recall::Before(end, words) => {
                    let phrases: Vec<_> = words.iter().map(|word| spaced(word)).collect();
                    let (earlier, _) = split_at_number(lists.candidates(&phrases), *end);
                    let holds_all = |&&place: &&usize| phrases.iter().all(|it| self.items[place].words.contains(it));
                    found.extend(earlier.iter().rev().filter(holds_all).filter_map(recalled).take(limit as usize));
                }
            }
        }
        merge(found, what, limit)
    }

    fn recalled(&self, messages: &Messages, place: usize) -> Option<Recalled> {
        let (is_message, body) = match self.items[place].content.as_ref()? {
            Searchable::Message(id) => (true, messages.shown(*id)?.json.clone()),
            Searchable::Text(text) => (false, text.clone()),
        };
        Some(Recalled { number: place as i64 + 1, is_message, body })
    }
}

impl Lists {
    /// The items that hold the rarest of the phrases' words, or with no phrases all items.
    fn candidates(&self, phrases: &[String]) -> &[usize] {
        if phrases.is_empty() {
            return &self.all;
        }
        let words = phrases.iter().flat_map(|phrase| phrase.split_whitespace());
        let lists = words.map(|word| self.by_word.get(word).map_or(&[][..], Vec::as_slice));
        lists.min_by_key(|places| places.len()).unwrap_or_default()
    }
}

/// The places of the items whose numbers are below this one, and the rest.
fn split_at_number(places: &[usize], number: i64) -> (&[usize], &[usize]) {
    places.split_at(places.partition_point(|&place| (place as i64 + 1) < number))
}

/// A text's words in lower case with a space around each, so that only whole words can match.
fn spaced(text: &str) -> String {
    words_in(text).fold(" ".to_owned(), |spaced, word| spaced + &word.to_lowercase() + " ")
}
