//! Opens data directories that an earlier release wrote. `tests/golden/format-1/README.md` says what each one holds.
//!
//! The tests see only what a user could: the model's requests, the server's frames, `why` and `export`. So they stay as
//! they are when the store's format changes.

mod crashes;
mod history;
mod model;
mod scene;
mod seen;
mod server;
mod state;
mod summaries;
mod waiting;
