//! Which messages wake an agent. Those that do not are still read, in its next turn.

mod decision;

pub use decision::{Decision, Effect, Ground};
