#![doc = include_str!("../README.md")]
#![doc = concat!("```\n", include_str!("../examples/gate.rs"), "```")]
#![deny(missing_docs)]

mod answer;
mod channel;
mod decisions;
mod description;
mod gate;
mod index;
mod known;
mod lifecycle;
mod lookup;
mod memory;
mod names;
mod outcome;
mod placeholder;
mod privacy;
mod records;
mod registry;
mod server;

pub use answer::Answer;
pub use channel::{Author, Channel, ChannelRef, Decision, Desired};
pub use decisions::{Opening, Tentative};
pub use gate::{Permit, Refusal, Use};
pub use known::Known;
pub use lifecycle::{Finished, Step, Ticket};
pub use mcpl_proto;
pub use memory::MAX_RECORDS;
pub use names::{Candidate, NameError};
pub use outcome::{Outcome, Thread};
pub use privacy::Privacy;
pub use registry::{Generation, MAX_CHANNELS, MAX_ID_BYTES, Registered, Registry, Subscription};
