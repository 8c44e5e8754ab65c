//! The record of each piece of speech. Notices and the receipt are views of these records.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Reason;

/// One piece of plain speech, or one send, and what became of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Piece<D> {
    /// Links the piece to the notices that quote it.
    pub id: PieceId,
    /// The words, without their prefix. Empty for a private piece, and for a bad prefix with no body.
    pub text: String,
    /// How it was written.
    pub form: Form,
    /// The draft that its words became.
    pub draft: Option<String>,
    /// The draft that it tried to send, by a resend or by `{{unsent}}`.
    pub resends: Option<String>,
    /// Where the piece was aimed when it was written, whether or not it went there.
    pub destination: Option<D>,
    /// What routing did with it.
    pub fate: Fate,
    /// Where modules say that they showed it, already escaped.
    pub places: Vec<String>,
    /// Whether it came after the turn's last tool call.
    pub is_final: bool,
    /// The tool that sent it, if its form is [`Form::Tool`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The server's id for the post.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub post_id: Option<String>,
}

/// How a piece was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Form {
    /// With no prefix.
    Plain,
    /// After a prefix that names its target.
    Envelope,
    /// As a call of the `drafts` tool.
    Resend,
    /// As a call of a send tool, which the host carries out itself.
    Tool,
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

/// What routing did with a piece. The first two are passing states, which no finished turn holds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fate {
    /// It is to be posted.
    Queued,
    /// The host is posting it.
    Posting,
    /// The host tried to post it, with this outcome.
    Attempted(Delivery),
    /// It was kept as a draft, for this reason.
    Held(Reason),
    /// Its target was no good, for this reason.
    Bounced(String),
    /// The agent kept it to itself.
    Private,
    /// It had no channel, and is an ephemeral run's result.
    Returned,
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
        !matches!(self, Self::Queued | Self::Posting)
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
    /// It would leave a private conversation, so the host holds it until a person agrees.
    AwaitsConsent,
    /// Certainly nothing was posted, for this reason.
    Failed(String),
    /// It may have been posted, whole or in part. The reason says why nobody knows.
    Unknown(String),
}
