//! Which MCPL channels exist, what they are called, and where words may go.
//!
//! The [`Registry`] owns channels and their names, the decisions to open or close them, the order of those requests,
//! and the gate that every send passes. [`Outcome`] says what a publish established. The crate knows no I/O, clock,
//! runtime or agent: its caller reports what happened and asks what to do next.
//!
//! ```
//! use channel_registry::{Answer, Opening, Refusal, Registry, Step, Subscription, Use};
//! use mcpl_proto::Capability;
//!
//! let mut registry = Registry::default();
//! registry.connected("chat", Subscription::Manual);
//! registry.set_grant("chat", Capability::ALL.into_iter().collect());
//! registry.register("chat", [serde_json::from_str(r#"{"id": "c1", "label": "General"}"#)?]);
//!
//! // Speech opens a closed channel first.
//! let general = registry.resolve_speech("#general", &[])?;
//! assert!(matches!(registry.open_for_speech(&general, "ada")?, Opening::Decided(_)));
//! let Step::Open(ticket, _params) = registry.next_step(&general) else { unreachable!() };
//!
//! // The answer declares it inbound-only, so the words do not follow.
//! registry.finish(ticket, Answer::Result(serde_json::from_str(r#"{"channel": {"direction": "inbound"}}"#)?));
//! assert_eq!(registry.permit(&general, Use::Publish).err(), Some(Refusal::InboundOnly(general)));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]

mod answer;
mod channel;
mod decisions;
mod gate;
mod index;
mod lifecycle;
mod names;
mod outcome;
mod registry;

pub use answer::{Answer, MAX_WORDS_CHARS, server_words};
pub use channel::{Author, Channel, ChannelRef, Decision, Desired};
pub use decisions::{Opening, Tentative};
pub use gate::{Permit, Refusal, Use};
pub use lifecycle::{Finished, Step, Ticket};
pub use names::{Candidate, NameError};
pub use outcome::{Outcome, Thread};
pub use registry::{Generation, MAX_CHANNELS, MAX_ID_BYTES, Registered, Registry, Subscription};
