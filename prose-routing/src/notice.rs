//! A line from the host to an agent, and the phrases that routing's lines share. The lines are in `report`.
//!
//! A model pays to read each word, so notices are short. Each speaks only for what the host did: none says that nobody
//! saw the words, and none about an unknown outcome says that nothing was posted.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::escape::{excerpt, one_line, shorten};
use crate::{Delivery, PieceId};

/// One line from the host to an agent. All outside text in it is escaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    text: String,
    quotes: Vec<PieceId>,
}

impl Notice {
    /// The text to show the agent.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The pieces whose words this repeats. Whatever hides one of them from the agent should hide this too.
    pub fn quotes(&self) -> &[PieceId] {
        &self.quotes
    }

    /// The one line that a silent tick adds, since a request cannot end on the agent's own message.
    pub(crate) fn silent_tick() -> Self {
        Self::new("heartbeat", "A silent tick. Your plain speech in this turn stays private.")
    }

    pub(crate) fn quoting(self, piece: PieceId) -> Self {
        Self { quotes: vec![piece], ..self }
    }

    pub(crate) fn unconfirmed(channel: &str, text: &str, why: &str) -> Self {
        let (words, why) = (words(text), reason(why));
        Self::new(
            "send-failed",
            format!("Delivery of {words} to {channel} is unconfirmed: {why} A resend could duplicate it."),
        )
    }

    /// `[tag] body`. The whole body is escaped here, so that no wording can forget a part. The tag must be one that
    /// [`defang`](crate::defang) keeps outside text from using.
    pub fn new(tag: &str, body: impl AsRef<str>) -> Self {
        debug_assert!(one_line(&format!("[{tag}]")).starts_with('\\'), "outside text could forge [{tag}]");
        Self { text: format!("[{tag}] {}", one_line(body.as_ref())), quotes: Vec::new() }
    }
}

impl Delivery {
    /// What a tool that posted to `channel` tells the agent.
    pub fn in_words(&self, channel: &str) -> String {
        let words = match self {
            Self::Delivered => format!("Posted to {channel}."),
            Self::SentUnconfirmed => format!("Sent without confirmation to {channel}. A resend could duplicate it."),
            Self::AwaitsConsent => format!("Not posted yet: the words for {channel} {AWAIT_CONSENT}"),
            Self::Failed(why) => {
                format!("The post to {channel} failed, and nothing was posted by it: {}", reason(why))
            }
            Self::Unknown(why) => format!(
                "The outcome of the post to {channel} is unknown: {} Its delivery is unconfirmed, and a resend could duplicate it.",
                reason(why)
            ),
        };
        one_line(&words).into_owned()
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<Notice> for String {
    fn from(notice: Notice) -> Self {
        notice.text
    }
}

pub(crate) const AWAIT_CONSENT: &str = "would leave this private conversation, so the host holds them. When your turn ends, \
                                        it shows them here and asks for a yes. Do not ask or send them again yourself.";
pub(crate) const HOST_RESTARTED: &str = "the host restarted before the server answered";
pub(crate) const TURN_ENDED: &str = "the turn ended before the server answered";

/// Tells the agent that `server` declares `channel` inbound-only.
pub fn inbound(channel: &str, server: &str) -> String {
    format!(
        "Server {server} declares {channel} inbound-only, so routing will not post plain speech there. \
         To answer, use that server's tools."
    )
}

pub(crate) fn words(text: &str) -> String {
    let length = count(text.chars().count(), "character");
    match text.trim() {
        "" => format!("blank text ({length})"),
        text => format!("{} ({length})", excerpt(text)),
    }
}

/// An error as the end of a sentence. A server's can be any length, and the agent would reread it on every request.
pub(crate) fn reason(why: &str) -> String {
    format!("{}.", shorten(why.trim(), 500).trim_end_matches('.'))
}

/// A number with its noun, such as `1 draft` or `2 drafts`.
pub fn count(number: impl fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
