//! Call ids and tool names that every provider accepts.

use rpds::HashTrieSetSync;

/// OpenAI's limit, which is the lowest.
const MAX_ID: usize = 40;
const MAX_NAME: usize = 64;

/// The call ids given out so far. A clone shares them.
#[derive(Clone, Default)]
pub(super) struct CallIds {
    used: HashTrieSetSync<String>,
    minted: u64,
}

impl CallIds {
    /// Returns `wanted` if it is well formed and new, or else another id. The same history gets the same ids, so a
    /// restart keeps the prompt cache.
    pub fn claim(&mut self, wanted: &str) -> String {
        let mut id = wanted.to_owned();
        while !(1..=MAX_ID).contains(&id.len()) || !id.chars().all(allowed) || self.used.contains(&id) {
            self.minted += 1;
            id = format!("call_{}", self.minted);
        }
        self.used.insert_mut(id.clone());
        id
    }
}

/// A model can call a tool by any name, but a request cannot repeat every name.
pub(super) fn tool_name(name: &str) -> String {
    let name = if name.is_empty() { "unnamed" } else { name };
    name.chars().take(MAX_NAME).map(|c| if allowed(c) { c } else { '_' }).collect()
}

fn allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}
