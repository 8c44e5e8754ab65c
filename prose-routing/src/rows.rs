//! A list that knows which of its items have changed, so that a host can store those alone.

use std::collections::BTreeSet;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Rows<T> {
    items: Vec<T>,
    #[serde(skip)]
    changed: BTreeSet<usize>,
}

impl<T> Rows<T> {
    pub fn push(&mut self, item: T) {
        self.changed.insert(self.items.len());
        self.items.push(item);
    }

    pub fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        let item = self.items.get_mut(index)?;
        self.changed.insert(index);
        Some(item)
    }

    /// The items from `start` on, each of which counts as changed.
    pub fn tail_mut(&mut self, start: usize) -> impl Iterator<Item = &mut T> {
        self.changed.extend(start..self.items.len());
        self.items.iter_mut().skip(start)
    }

    pub fn mark_all_changed(&mut self) {
        self.changed.extend(0..self.items.len());
    }

    pub fn take_changes(&mut self) -> impl Iterator<Item = (usize, &T)> {
        std::mem::take(&mut self.changed).into_iter().map(|index| (index, &self.items[index]))
    }

    /// Appends an item that is stored already.
    pub fn restore(&mut self, item: T) {
        self.items.push(item);
    }

    pub fn into_vec(self) -> Vec<T> {
        self.items
    }
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { items: Vec::new(), changed: BTreeSet::new() }
    }
}

impl<T> Deref for Rows<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.items
    }
}

/// Whether an item has been stored is no part of its value.
impl<T: PartialEq> PartialEq for Rows<T> {
    fn eq(&self, other: &Self) -> bool {
        self.items == other.items
    }
}

impl<T: Eq> Eq for Rows<T> {}
