#![doc = include_str!("../README.md")]
#![doc = concat!("```\n", include_str!("../examples/early.rs"), "```")]
#![deny(missing_docs)]

mod call;
mod gate;
mod ids;
mod reader;
mod receiver;
mod stream;

pub use call::PublishCall;
pub use gate::{Chunk, End, Gate, Sent};
pub use ids::StreamIds;
pub use reader::{ArgsError, ArgsReader, PublishArgs};
pub use receiver::{Cue, Receiver};
pub use stream::{Delivery, Heard, Refusal, Stream};
