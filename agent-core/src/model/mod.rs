//! What the host needs from a language model, in no provider's terms, and how it keeps asking one.

mod asking;
pub(crate) mod edit;
mod endpoint;
mod health;
mod interface;
pub(crate) mod repair;
#[cfg(test)]
pub(crate) mod scripted;
mod slots;

pub(crate) use self::asking::{Diagnosis, Failure, Models, Priority, Request};
pub(crate) use self::endpoint::Endpoints;
pub use self::health::ModelTrouble;
pub(crate) use self::health::Probe;
pub use self::interface::*;
pub use self::repair::CHECK_LINE;
pub use crate::types::{Part, Usage};
