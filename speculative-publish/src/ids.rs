//! Stream ids that never repeat on a connection.

use std::collections::HashSet;
use std::hash::BuildHasher;

const REMEMBERED: usize = 65_536;
/// No call id has this character, so an id with a suffix cannot equal one without.
const SUFFIX_MARK: char = '~';

/// Issues the stream ids of one connection, in bounded memory.
#[derive(Debug, Default)]
pub struct StreamIds {
    /// Hashes of call ids. A collision costs only a needless suffix.
    seen: HashSet<u64>,
    suffixes: u64,
}

impl StreamIds {
    /// For a connection that has had no stream yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// `spec_<call id>`, or `spec_<call id>~<n>` if that may have been issued before.
    ///
    /// The first 65,536 call ids are remembered; after them every id gets a suffix.
    pub fn issue(&mut self, call_id: &str) -> String {
        let hash = self.seen.hasher().hash_one(call_id);
        if self.seen.len() < REMEMBERED && !call_id.contains(SUFFIX_MARK) && self.seen.insert(hash) {
            return format!("spec_{call_id}");
        }
        self.suffixes += 1;
        format!("spec_{call_id}{SUFFIX_MARK}{}", self.suffixes)
    }
}
