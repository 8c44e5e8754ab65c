//! The record of each piece of speech. Notices and the receipt are views of these records.

use std::fmt;

use serde::{Deserialize, Serialize};

/// One piece of plain speech and what became of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece<D> {
    /// Links the piece to the notices that quote it.
    pub id: PieceId,
    /// The words, trimmed and never blank.
    pub text: String,
    /// Where the piece was aimed when it was written, whether or not it went there.
    pub destination: Option<D>,
    /// What routing did with it.
    pub fate: Fate,
    /// Where modules say that they showed it, already escaped.
    pub places: Vec<String>,
    /// Whether it came after the turn's last tool call.
    pub is_final: bool,
}

/// Names a piece among all turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PieceId {
    /// The id that the host gave the turn.
    pub turn: u64,
    /// The piece's position in that turn's ledger.
    pub index: usize,
}

impl fmt::Display for PieceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.turn, self.index)
    }
}

/// What routing did with a piece. The first three are passing states, which no finished turn holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// Its round is waiting for its sends to answer.
    Deferred,
    /// It is to be posted.
    Queued,
    /// The host is posting it.
    Posting,
    /// The host tried to post it, with this outcome.
    Attempted(Delivery),
    /// It was not posted, because a send may already have said it there.
    Held,
    /// It had no channel to go to. A module may still have shown it.
    NoChannel,
    /// The mode sends plain speech nowhere.
    Suppressed,
    /// The turn ended, or the host stopped, before it could be posted.
    Abandoned,
}

impl Fate {
    /// Whether this fate is the piece's last.
    pub fn is_settled(&self) -> bool {
        !matches!(self, Self::Deferred | Self::Queued | Self::Posting)
    }
}

/// How a post ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    /// The server confirmed it.
    Delivered,
    /// It went to a server that never confirms. This is not a failure.
    SentUnconfirmed,
    /// Certainly nothing was posted, for this reason.
    Failed(String),
    /// It may have been posted, whole or in part. The reason says why nobody knows.
    Unknown(String),
}
