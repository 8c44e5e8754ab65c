//! What a request cost.

use serde::{Deserialize, Serialize};

/// Tokens spent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Usage {
    /// All input, cached or not.
    pub input_tokens: u64,
    /// Input that came from the cache.
    pub cache_read_tokens: u64,
    /// Input that was added to the cache.
    pub cache_write_tokens: u64,
    /// All output.
    pub output_tokens: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(more.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
    }
}

impl From<Usage> for mcpl_proto::Usage {
    fn from(Usage { input_tokens, output_tokens, .. }: Usage) -> Self {
        Self { input_tokens, output_tokens }
    }
}
