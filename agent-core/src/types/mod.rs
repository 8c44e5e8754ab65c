//! The words that every other folder uses.

mod audience;
mod cause;
mod clock;
mod content;
mod ids;
mod json;
mod message;
pub(crate) mod notice;
mod record;
mod runtime;
mod tags;
mod trace;
mod usage;
mod wake;
mod watched;

pub use self::audience::Audience;
pub(crate) use self::cause::Standing;
pub use self::cause::{Cause, OpenedBy, Reason, Source};
pub use self::clock::Clock;
pub use self::content::Part;
pub(crate) use self::content::{header, parts, shown, text_of};
pub(crate) use self::ids::{ConversationId, Venue};
pub use self::ids::{Destination, MessageId, RowId};
pub(crate) use self::json::{digest, encode, hex_digest, json_value, json_value_of_text};
pub(crate) use self::message::Follows;
pub use self::message::Message;
pub use self::record::{Place, Speech, SpeechFate, Timings, TurnEnding, TurnRecord};
pub(crate) use self::record::{Stopwatch, delivery};
pub(crate) use self::runtime::{RunState, Runtime, StopSignal};
pub use self::tags::Tag;
pub(crate) use self::trace::Logged;
pub use self::trace::Trace;
pub use self::usage::Usage;
pub use self::wake::{Decision, Effect, Wait, WakeReason};
pub(crate) use self::watched::Watched;
