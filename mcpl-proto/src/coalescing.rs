//! Events that replace or withdraw an earlier one, as MCPL's RFC 006 drafts them, without its deferred mode.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::lenient::absent_if_invalid;
use crate::{RpcError, code};

const MAX_KEY_BYTES: usize = 256;

/// The `coalesce` member of a push or a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Coalesce {
    /// Names the subject within its channel, or else within its feature set.
    pub key: String,
    /// The channel of a push's subject.
    pub channel_id: Option<String>,
    /// The subject has ceased to exist. The content is for whoever has read of it.
    pub retract: bool,
    /// The server has sent nothing of this subject before.
    pub initial: bool,
}

/// What a host did with an event that had a `coalesce`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Coalesced {
    /// What it did.
    pub outcome: CoalesceOutcome,
    /// The event that it took out unread.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub prior_event_id: Option<String>,
}

/// How an event met the earlier ones of its subject.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CoalesceOutcome {
    /// There was none.
    First,
    /// It took the place of an unread one.
    Replaced,
    /// It follows one that may have been read.
    Appended,
    /// It withdrew a subject that nobody had read of.
    Retracted,
    /// It withdrew a subject that may have been read of, and its content is shown.
    Noted,
    /// As `Noted`, but it had no content.
    Consumed,
}

absent_if_invalid!(Coalesced);

impl Coalesce {
    /// What a host that reads these advertises as `eventCoalescing`.
    pub fn support() -> Value {
        json!({ "pushEvents": true, "channelsIncoming": true, "channelScopedPush": true, "deferred": false })
    }

    /// Reads the member of the event with this id. A malformed one must be refused, never taken as absent.
    pub fn read(member: &Value, event_id: &str) -> Result<Self, RpcError> {
        let invalid = |field: &str, reason: &str| {
            RpcError::new(code::INVALID_PARAMS, format!("{field} {reason}"))
                .with_data(json!({ "field": field, "reason": reason }))
        };
        let flag = |name: &str| match member.get(name) {
            None => Ok(false),
            Some(value) => value.as_bool().ok_or_else(|| invalid(&format!("coalesce.{name}"), "must be true or false")),
        };
        let key = member["key"].as_str().filter(|key| (1..=MAX_KEY_BYTES).contains(&key.len()));
        let key = key.ok_or_else(|| invalid("coalesce.key", "must be a string of 1 to 256 bytes"))?;
        let channel_id = member
            .get("channelId")
            .map(|id| id.as_str().ok_or_else(|| invalid("coalesce.channelId", "must be a string")));
        let retract = flag("retract")?;
        let initial = flag("initial")?;
        if flag("deferred")? || member.get("data").is_some() {
            return Err(invalid("coalesce.deferred", "is not supported"));
        }
        if retract && initial {
            return Err(invalid("coalesce.initial", "cannot go with retract"));
        }
        if event_id.is_empty() {
            return Err(invalid("eventId", "is required with coalesce"));
        }
        Ok(Self { key: key.into(), channel_id: channel_id.transpose()?.map(Into::into), retract, initial })
    }
}
