//! A message as it is stored, and as an agent reads it.

use std::collections::BTreeSet;
use std::sync::Arc;

use channel_registry::ChannelRef;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use mcpl_proto::Author;
use prose_routing::Notice;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::content::{header, shown};
use crate::model::Part;

/// Where a message came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// A module in the host's process.
    Module { name: String },
    /// A server's `channels/incoming`.
    Channel { server: Arc<str> },
    /// A server's `push/event`.
    Push { server: Arc<str>, feature_set: String },
    /// The host itself.
    Host,
}

/// A place to post: a channel, and the thread in it where there is one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Destination {
    pub channel: ChannelRef,
    pub thread: Option<String>,
}

/// What a turn is about. Only messages on one topic share a turn, so that no reply crosses to another conversation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Topic {
    Channel(Destination),
    Elsewhere(Source),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Message {
    pub source: Source,
    pub received_at: Timestamp,
    pub wakes: bool,
    pub content: Vec<Part>,
    pub reply_to: Option<Destination>,
    /// The channel's label when the message arrived.
    pub label: Option<String>,
    /// The server's id for the message.
    pub external_id: Option<String>,
    pub author: Option<Author>,
    pub tags: BTreeSet<String>,
    pub metadata: Option<Value>,
    /// The host's invitation, if the message addressed the agent in a closed channel.
    pub invitation: Option<String>,
}

impl Message {
    pub fn new(source: Source, content: Vec<Part>, wakes: bool) -> Self {
        Self {
            source,
            received_at: Timestamp::now(),
            wakes,
            content,
            reply_to: None,
            label: None,
            external_id: None,
            author: None,
            tags: BTreeSet::new(),
            metadata: None,
            invitation: None,
        }
    }

    /// A notice that waits for the agent's next turn.
    pub fn notice(notice: Notice) -> Self {
        Self::new(Source::Host, vec![Part::Text(notice.into())], false)
    }

    pub fn topic(&self) -> Topic {
        self.reply_to.clone().map_or_else(|| Topic::Elsewhere(self.source.clone()), Topic::Channel)
    }

    pub fn is_addressed(&self) -> bool {
        self.tags.contains("chat:addressed")
    }

    pub fn author_name(&self) -> &str {
        self.author.as_ref().map(|author| author.name.as_str()).filter(|name| !name.is_empty()).unwrap_or("Someone")
    }

    /// Under a header that gives both ids, so that the agent can publish there without looking anything up.
    pub fn render(&self, timezone: &TimeZone) -> Vec<Part> {
        let (tag, server, via) = match &self.source {
            Source::Host => return self.content.clone(),
            Source::Module { name } => ("message", None, Some(name.as_str())),
            Source::Channel { server } => ("message", Some(&**server), None),
            Source::Push { server, feature_set } => ("event", Some(&**server), Some(feature_set.as_str())),
        };
        let time = self.received_at.to_zoned_datetime(timezone.clone()).strftime("%Y-%m-%d %H:%M %Z").to_string();
        let fields = [
            ("from", self.author.as_ref().map(|author| author.name.as_str())),
            ("in", self.label.as_deref()),
            ("via", via),
            ("channelId", self.reply_to.as_ref().map(|to| &*to.channel.channel)),
            ("serverId", server),
            ("threadId", self.reply_to.as_ref().and_then(|to| to.thread.as_deref())),
            ("messageId", self.external_id.as_deref()),
            ("at", Some(&time)),
        ];
        let mut parts = shown(Some(header(tag, fields)), &self.content);
        parts.extend(self.invitation.clone().map(Part::Text));
        parts
    }
}
