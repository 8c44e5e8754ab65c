//! What a descriptor says about a channel's names and who can read it, in each real server's dialect.

use mcpl_proto::ChannelDescriptor;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) const DM_PREFIX: &str = "DM: ";

/// Values of `type`, `metadata.channelType` or `metadata.kind` for a channel with one other person.
const DM_KINDS: [&str; 3] = ["dm", "im", "direct"];

/// The same for a direct channel with several people, or with none, as Telegram's saved messages are.
const OTHER_DIRECT_KINDS: [&str; 3] = ["group_dm", "mpim", "saved"];

/// The part of a descriptor that is worth remembering. It is stored, so its members keep their names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Description {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    #[serde(rename = "label")]
    pub(crate) label: String,
    /// The address as JSON text, so that no shape of it can make a stored record unreadable.
    #[serde(rename = "address", skip_serializing_if = "Option::is_none")]
    pub(crate) address: Option<String>,
    /// `address.channelId`, by which speech may name the channel.
    #[serde(rename = "platformId", skip_serializing_if = "Option::is_none")]
    pub(crate) platform_id: Option<String>,
    /// The id of a platform that numbers its channels. Speech does not go by it, since a label may be a number too.
    #[serde(rename = "platformNumber", skip_serializing_if = "Option::is_none")]
    pub(crate) platform_number: Option<String>,
    /// Present exactly if the channel is a DM.
    #[serde(rename = "recipient", skip_serializing_if = "Option::is_none")]
    pub(crate) recipient: Option<Recipient>,
    #[serde(rename = "group", skip_serializing_if = "Option::is_none")]
    pub(crate) group: Option<String>,
    /// As the server wrote it: an id, a bare id, or a category's.
    #[serde(rename = "parent", skip_serializing_if = "Option::is_none")]
    pub(crate) parent: Option<String>,
    #[serde(rename = "category", skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_category: bool,
}

/// The other party of a DM.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Recipient {
    #[serde(rename = "id", skip_serializing_if = "Option::is_none")]
    pub(crate) id: Option<String>,
    #[serde(rename = "name", skip_serializing_if = "Option::is_none")]
    pub(crate) name: Option<String>,
}

impl Description {
    pub(crate) fn of(descriptor: &ChannelDescriptor) -> Self {
        let ChannelDescriptor { address, metadata, .. } = descriptor;
        let number = |key| member(address, key)?.as_number().map(ToString::to_string);
        Self {
            kind: descriptor.kind.clone(),
            label: descriptor.label.clone(),
            address: address.as_ref().map(Value::to_string),
            platform_id: text(address, "channelId").map(String::from),
            platform_number: ["channelId", "peerId", "stream_id"].into_iter().find_map(number),
            recipient: is_dm(descriptor).then(|| Recipient::of(descriptor)),
            group: identifier(metadata, "audience"),
            parent: identifier(metadata, "parentChannelId").or_else(|| identifier(metadata, "parentId")),
            is_category: has_kind(descriptor, &["category"]),
        }
    }
}

impl Recipient {
    fn of(descriptor: &ChannelDescriptor) -> Self {
        let ChannelDescriptor { address, metadata, label, .. } = descriptor;
        let id = identifier(metadata, "recipientId")
            .or_else(|| identifier(address, "userId"))
            .or_else(|| identifier(address, "peerId"));
        let name = text(metadata, "recipientName").or_else(|| text(metadata, "username")).or_else(|| name_in(label));
        Self { id, name: name.map(|name| name.trim().to_owned()) }
    }
}

/// Whether the descriptor says that the channel is direct, with any number of people, or private.
pub(crate) fn says_private(descriptor: &ChannelDescriptor) -> bool {
    is_dm(descriptor)
        || has_kind(descriptor, &OTHER_DIRECT_KINDS)
        || descriptor.label.starts_with("Group DM: ")
        || is_true(&descriptor.metadata, "private")
}

/// `general (Town)` as `general`.
pub(crate) fn without_parenthesis(label: &str) -> Option<&str> {
    let (start, _) = label.strip_suffix(')')?.rsplit_once('(')?;
    Some(start.trim_end())
}

fn is_dm(descriptor: &ChannelDescriptor) -> bool {
    let is_portal_dm = descriptor.kind == "portal" && descriptor.label.ends_with(" (dm)");
    has_kind(descriptor, &DM_KINDS)
        || descriptor.label.starts_with(DM_PREFIX)
        || descriptor.id.contains(":dm:")
        || is_true(&descriptor.address, "dm")
        || is_portal_dm
}

/// The person in `DM: Bo`, or in Slack's `DM: @bo (Workspace)`.
fn name_in(label: &str) -> Option<&str> {
    let name = label.strip_prefix(DM_PREFIX)?;
    let Some(handle) = name.strip_prefix('@') else { return Some(name) };
    without_parenthesis(handle).or(Some(handle))
}

fn has_kind(descriptor: &ChannelDescriptor, kinds: &[&str]) -> bool {
    let in_metadata = ["channelType", "kind"].into_iter().filter_map(|key| text(&descriptor.metadata, key));
    in_metadata
        .chain([descriptor.kind.as_str()])
        .any(|stated| kinds.iter().any(|kind| kind.eq_ignore_ascii_case(stated)))
}

fn member<'a>(object: &'a Option<Value>, key: &str) -> Option<&'a Value> {
    object.as_ref()?.get(key)
}

fn is_true(object: &Option<Value>, key: &str) -> bool {
    member(object, key) == Some(&Value::Bool(true))
}

fn text<'a>(object: &'a Option<Value>, key: &str) -> Option<&'a str> {
    member(object, key)?.as_str().filter(|text| !text.is_empty())
}

/// Servers write ids as text or as numbers.
fn identifier(object: &Option<Value>, key: &str) -> Option<String> {
    match member(object, key)? {
        Value::Number(number) => Some(number.to_string()),
        _ => text(object, key).map(String::from),
    }
}
