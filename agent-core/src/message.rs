//! A row of an agent's inbox: a message, or a wake that the host keeps for it.

use std::collections::BTreeSet;
use std::sync::Arc;

use channel_registry::ChannelRef;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use mcpl_proto::Author;
use prose_routing::{Notice, Opening};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cause::{Cause, OpenedBy, Reason, Source, Standing};
use crate::content::{header, shown};
use crate::json::encode;
use crate::model::Part;
use crate::store::Lane;
use crate::store::{Arrival, Write};
use crate::wake::Decision;

/// A place to post: a channel, and the thread in it where there is one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Destination {
    pub channel: ChannelRef,
    pub thread: Option<String>,
}

/// A stored message.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Message {
    /// Where and when it came from.
    pub cause: Cause,
    /// Its text and images.
    pub content: Vec<Part>,
    /// Who wrote it, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub author: Option<Author>,
    /// The server's id for the message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
    /// Its tags, with those that they imply.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub tags: BTreeSet<String>,
    /// Whatever else its server said of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Value>,
    /// Why a server's message does or does not wake the agent. The operator's and the host's own have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wake: Option<Decision>,
    /// When it may open a turn. With `None` it is read during some other turn.
    pub(crate) wakes_at: Option<Timestamp>,
    /// Whether its author spoke over the agent. It then opens the next turn, whatever else waits.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) barges_in: bool,
    /// The channel's label when the message arrived.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) label: Option<String>,
    /// Whether its channel was known only from pushes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) in_placeholder: bool,
    /// The host's invitation, if the message addressed the agent in a closed channel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) invitation: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) follows: Option<Box<Follows>>,
}

/// The turn that a follow-on carries on from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Follows {
    pub opened_by: OpenedBy,
    /// Where that turn left off. A retry has none, and opens as its causes say.
    pub opening: Option<Opening<Destination>>,
}

impl Message {
    /// One that wakes the agent at once.
    pub(crate) fn new(cause: Cause, content: Vec<Part>) -> Self {
        Self {
            wakes_at: Some(cause.timestamp),
            cause,
            content,
            author: None,
            external_id: None,
            tags: BTreeSet::new(),
            metadata: None,
            wake: None,
            barges_in: false,
            label: None,
            in_placeholder: false,
            invitation: None,
            follows: None,
        }
    }

    /// A notice that wakes the agent at once.
    pub(crate) fn wake(reason: Reason, notice: impl Into<Option<Notice>>, now: Timestamp) -> Self {
        let content = notice.into().map(|notice| Part::Text(notice.into()));
        Self::new(Cause::new(reason, Source::Host, now), content.into_iter().collect())
    }

    /// A notice that waits for the agent's next turn.
    pub(crate) fn notice(notice: Notice, now: Timestamp) -> Self {
        Self { wakes_at: None, ..Self::wake(Reason::Notice, notice, now) }
    }

    /// The write that puts it in an inbox.
    pub(crate) fn admit(&self, inbox: Arc<str>, lane: Lane, fingerprint: Option<[u8; 16]>) -> Write {
        Write::Admit(Arrival {
            agent: inbox,
            lane,
            fingerprint,
            external_id: self.external_id.clone(),
            body: encode(self),
        })
    }

    /// Whether its content is from outside, and not the host's own words.
    pub(crate) fn is_outside(&self) -> bool {
        matches!(self.cause.reason, Reason::Message | Reason::Heartbeat | Reason::SilentTick)
    }

    pub(crate) fn lane(&self) -> Lane {
        let is_servers = matches!(self.cause.source, Source::Channel { .. } | Source::Push { .. });
        match (is_servers, self.wakes_at.is_some()) {
            (false, true) => Lane::Own,
            (false, false) => Lane::Notices,
            (true, true) if self.barges_in || self.cause.standing >= Standing::Addressed => Lane::Addressed,
            (true, true) => Lane::Unaddressed,
            (true, false) => Lane::Quiet,
        }
    }

    pub(crate) fn is_addressed(&self) -> bool {
        self.tags.contains("chat:addressed")
    }

    pub(crate) fn author_name(&self) -> &str {
        self.author.as_ref().map(|author| author.name.as_str()).filter(|name| !name.is_empty()).unwrap_or("Someone")
    }

    /// Under a header that gives both ids, so that the agent can publish there without looking anything up.
    pub(crate) fn render(&self, timezone: &TimeZone) -> Vec<Part> {
        let Cause { source, timestamp, reply_to, .. } = &self.cause;
        let (tag, server, via) = match source {
            _ if !self.is_outside() => return self.content.clone(),
            Source::Host => ("message", None, None),
            Source::Module { name } => ("message", None, Some(name.as_str())),
            Source::Channel { server } => ("message", Some(&**server), None),
            Source::Push { server, feature_set } => ("event", Some(&**server), Some(feature_set.as_str())),
        };
        let time = timestamp.to_zoned_datetime(timezone.clone()).strftime("%Y-%m-%d %H:%M %Z").to_string();
        let fields = [
            ("from", self.author.as_ref().map(|author| author.name.as_str())),
            ("in", self.label.as_deref()),
            ("via", via),
            ("channelId", reply_to.as_ref().map(|to| &*to.channel.channel)),
            ("serverId", server),
            ("threadId", reply_to.as_ref().and_then(|to| to.thread.as_deref())),
            ("messageId", self.external_id.as_deref()),
            ("at", Some(&time)),
        ];
        let mut parts = shown(Some(header(tag, fields)), &self.content);
        parts.extend(self.invitation.clone().map(Part::Text));
        parts
    }
}
