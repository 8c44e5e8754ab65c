//! What a publish established.

use mcpl_proto::{PublishResult, code};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::answer::{Answer, read, server_words, with_reason};
use crate::gate::Refusal;

/// How a publish ended. Reasons are for the agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Outcome {
    /// The server confirmed the post.
    Delivered {
        /// The server's id for the post.
        message_id: Option<String>,
        /// Whether only part of the text was posted.
        partial: bool,
    },
    /// Nothing was posted.
    Failed {
        /// Why not.
        reason: String,
        /// The `data` of the server's error, cut like its words.
        detail: Option<Value>,
    },
    /// Some or all of it may have been posted. Never send it again unasked.
    Unknown {
        /// What happened. Whoever shows it should add that a resend could duplicate the post.
        reason: String,
        /// The `data` of the server's error, cut like its words.
        detail: Option<Value>,
    },
}

/// Where in a channel a publish is addressed. Get it from [`Permit::thread`](crate::Permit::thread).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Thread {
    /// The server chooses, since the channel does not promise exact delivery.
    Unspecified,
    /// Outside any thread.
    Root,
    /// In this thread.
    Within(String),
}

impl Thread {
    /// The `threadId` of the publish: absent, `null` or a string.
    pub fn to_param(&self) -> Option<Option<String>> {
        match self {
            Self::Unspecified => None,
            Self::Root => Some(None),
            Self::Within(id) => Some(Some(id.clone())),
        }
    }
}

impl Outcome {
    /// Classifies the answer to a publish that was addressed to `thread`.
    pub fn classify(server: &str, thread: &Thread, answer: &Answer<'_>) -> Self {
        let reason = match answer.result(server) {
            Ok(raw) => return Self::from_receipt(server, thread, read(raw)),
            Err(reason) => reason,
        };
        let Answer::Error(error) = answer else {
            let not_sent = matches!(answer, Answer::NotSent(_));
            return if not_sent { Self::Failed { reason, detail: None } } else { Self::unknown(&reason, None) };
        };
        let nothing_posted = match error.code {
            Some(code::METHOD_NOT_FOUND | code::CAPABILITY_DENIED) => true,
            // Only a channel that promises exact delivery promises to refuse before it posts any part.
            Some(code::CHANNEL_NOT_PERMITTED | code::UNKNOWN_CHANNEL) => *thread != Thread::Unspecified,
            _ => false,
        };
        let detail = error.data.as_ref().map(bounded);
        if nothing_posted { Self::Failed { reason, detail } } else { Self::unknown(&reason, detail) }
    }

    /// The outcome of a publish sent as a notification, which nothing confirms.
    pub fn notified() -> Self {
        Self::Unknown { reason: NOTIFIED.to_owned(), detail: None }
    }

    /// Whether this is [`Outcome::notified`], which is reported as sent and not as a failure.
    pub fn is_notified(&self) -> bool {
        matches!(self, Self::Unknown { reason, .. } if reason == NOTIFIED)
    }

    fn from_receipt(server: &str, thread: &Thread, receipt: PublishResult) -> Self {
        let PublishResult { delivered, message_id, thread_id, partial, reason } = receipt;
        let explain = |what: &str| with_reason(format!("server {server:?} {what}"), reason);
        let doubt = match delivered {
            Some(true) if *thread == Thread::Unspecified || thread_id == thread.to_param() => {
                return Self::Delivered { message_id: message_id.as_deref().map(server_words), partial };
            }
            Some(false) if message_id.is_none() && !partial => {
                return Self::Failed { reason: explain("did not deliver it"), detail: None };
            }
            Some(true) => "did not confirm the thread that was asked for",
            Some(false) => "reported a failure, but also a post",
            None => "answered without saying whether it was delivered",
        };
        Self::unknown(&explain(doubt), None)
    }

    fn unknown(what: &str, detail: Option<Value>) -> Self {
        Self::Unknown { reason: what.to_owned(), detail }
    }
}

impl From<Refusal> for Outcome {
    fn from(refusal: Refusal) -> Self {
        Self::Failed { reason: refusal.to_string(), detail: None }
    }
}

/// The value itself if it is short, else the start of its JSON as text.
fn bounded(data: &Value) -> Value {
    let json = data.to_string();
    let words = server_words(&json);
    if words == json { data.clone() } else { words.into() }
}

const NOTIFIED: &str = "sent without confirmation, which this server never gives";
