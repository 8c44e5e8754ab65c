//! Routes an agent's plain speech and tells it what became of each piece.
//!
//! This crate owns a turn's ledger, the choice of where speech goes, and the wording of every [`Notice`] that a host
//! shows an agent. It never knows I/O, time or what a channel is: a destination is any type `D` that the host picks,
//! and the host answers questions about one through [`Channels`]. [`Turn`] gives the calling order.
//!
//! ```
//! use prose_routing::{Channels, Delivery, Ending, Locus, Mode, Round, Step, Turn};
//!
//! struct Chat;
//! impl Channels<u32> for Chat {
//!     fn name(&self, room: &u32) -> String {
//!         format!("#room-{room}")
//!     }
//!     fn declared_inbound_by(&self, _: &u32) -> Option<String> {
//!         None
//!     }
//! }
//!
//! let mut turn = Turn::new(1, Mode::Locus, Locus::Channel(7));
//! turn.route(["All green."], Round { is_final: true, sends: vec![] });
//! while let Some(step) = turn.next_step() {
//!     match step {
//!         Step::Offer(piece) => turn.shown(piece.id, ["the terminal"]),
//!         Step::Post(piece, _room) => turn.posted(piece.id, Delivery::Delivered),
//!     }
//! }
//! let notices = turn.finish(Ending::Completed, &Chat).notices;
//! assert_eq!(notices[0].as_str(), "[delivered] Posted to #room-7. Shown in the terminal.");
//! ```

mod escape;
mod ledger;
mod locus;
mod notice;
mod round;
mod turn;

pub use escape::{defang, excerpt, one_line, quote};
pub use ledger::{Delivery, Fate, Piece, PieceId};
pub use locus::{Locus, Told};
pub use notice::{Invitation, Notice};
pub use round::{Block, Round, Sent, is_send_tool, split_pieces, waits_for_sends};
pub use turn::{Ending, Finished, Mode, Step, Turn};

/// What routing asks the host about a destination. Answers may hold outside text: routing escapes them.
pub trait Channels<D> {
    /// What to call `destination` in a notice, even if it no longer exists.
    fn name(&self, destination: &D) -> String;

    /// The server that declares `destination` inbound-only, if one does now.
    fn declared_inbound_by(&self, destination: &D) -> Option<String>;
}
