//! Routes an agent's plain speech and tells it what became of each piece.
//!
//! This crate owns the prefix grammar, the five modes, a turn's ledger, drafts, the tools that touch them, and the
//! wording of every [`Notice`] that a host shows an agent. It never knows I/O, a clock or what a channel is: a
//! destination is any type `D` that the host picks, and the host answers questions about one through [`Channels`].
//! [`Routing`] gives the calling order.
//!
//! ```
//! use prose_routing::{Channels, Delivery, Ending, Locus, Opening, Router, Settings, Step, Target};
//!
//! struct Chat;
//! impl Channels<u32> for Chat {
//!     fn name(&self, room: &u32) -> String {
//!         format!("#room-{room}")
//!     }
//!     fn declared_inbound_by(&self, _: &u32) -> Option<String> {
//!         None
//!     }
//!     fn resolve(&self, target: &str) -> Target<u32> {
//!         target.parse().map_or(Target::NoMatch("rooms have numbers".into()), Target::Found)
//!     }
//! }
//!
//! let (mut router, now) = (Router::default(), 1_800_000_000);
//! let mut turn = router.open(1, &Settings::default(), Opening::at(Locus::Channel(7)), &Chat);
//! let mut routing = router.drive(&mut turn, &Chat, now);
//! routing.begin_round(["All green."], [], true);
//! while let Some(step) = routing.next_step() {
//!     match step {
//!         Step::Offer(piece) => routing.shown(piece.id, ["the terminal"]),
//!         Step::Post(piece, _room) => routing.posted(piece.id, Delivery::Delivered),
//!     }
//! }
//! let notices = routing.finish(Ending::Completed).notices;
//! assert_eq!(notices[0].as_str(), "[delivered] Posted to #room-7. Shown in the terminal.");
//! ```

mod decide;
mod drafts;
mod drafts_tool;
mod escape;
mod finish;
mod grammar;
mod ledger;
mod locus;
mod notice;
mod report;
mod round;
mod router;
mod routing;
mod settings;
mod tools;
mod turn;

pub use drafts::{Draft, DraftState, Drafts, Reason};
pub use escape::{defang, excerpt, one_line, quote};
pub use finish::{Ending, Finished, MAX_FOLLOW_ONS};
pub use ledger::{Delivery, Fate, Form, Piece, PieceId};
pub use locus::{Admission, Incoming};
pub use notice::{Invitation, Notice};
pub use round::{Block, Call, Sent, is_send_tool, split_pieces};
pub use router::Router;
pub use routing::{Routing, Step};
pub use settings::{Cause, Locus, LocusRule, Mode, Opening, Settings, Speaker, TurnKind};
pub use tools::{Tool, ToolResult};
pub use turn::Turn;

/// What routing asks the host about a destination. Answers may hold outside text: routing escapes them.
pub trait Channels<D> {
    /// What to call `destination` in a notice, even if it no longer exists.
    fn name(&self, destination: &D) -> String;

    /// The server that declares `destination` inbound-only, if one does now.
    fn declared_inbound_by(&self, destination: &D) -> Option<String>;

    /// What a name from a prefix, a tool call or the settings means now.
    fn resolve(&self, target: &str) -> Target<D>;
}

/// What a name means.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target<D> {
    /// One channel that speech may go to.
    Found(D),
    /// One channel, which is inbound-only. The text is the host's refusal.
    InboundOnly(String),
    /// No channel, or several. The text says which, with any candidates.
    NoMatch(String),
}
