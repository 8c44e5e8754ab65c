//! What every store promises, and what the SQLite store adds.

#[cfg(all(feature = "sqlite", unix))]
mod sqlite;

use agent_core::store::{MemoryStore, suite};

#[tokio::test]
async fn the_memory_store_passes_the_suite() {
    suite::run(async || MemoryStore::default()).await;
}
