//! The tools with which an agent lists, opens, closes and declines channels.

use channel_registry::{Author, ChannelRef, Decision, Desired};
use mcpl_proto::{HistoryRequest, IncomingMessage};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::extension::{Caller, Reach, Tool, ToolContext};
use crate::servers::ChannelInfo;
use crate::types::{Destination, parts, text_of};

const MAX_BACKSCROLL: u64 = 500;
/// A tool result is cut at its end, which would lose the newest messages.
const MAX_BACKSCROLL_BYTES: usize = 90_000;
/// A list must stay whole JSON within the size of one tool result.
const MAX_LISTED: usize = 300;
pub(super) const TUNED_OUT: &str = "That channel is tuned out. To end that, call tune_out with mode \"cancel\".";

pub(super) struct List;
pub(super) struct Open;
pub(super) struct Close;
pub(super) struct Decline;

/// The arguments that name a channel.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Named {
    /// The channel's id.
    pub channel_id: String,
    /// Its server, needed if several use that id.
    pub server_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ListArguments {
    /// Only channels whose server, id or label contains this.
    filter: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct OpenArguments {
    #[serde(flatten)]
    channel: Named,
    /// How many earlier messages to return, 0 to 500.
    backscroll: Option<u64>,
    /// Return messages from before this one.
    before_message_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeclineArguments {
    #[serde(flatten)]
    channel: Named,
    /// The message that invited you.
    message_id: String,
    /// An emoji, to show that you saw the message.
    #[schemars(with = "Option<String>")]
    acknowledge: Option<Value>,
}

impl Tool for List {
    type Arguments = ListArguments;

    fn name(&self) -> &str {
        "channel_list"
    }

    fn description(&self) -> &str {
        "List the channels, and whether each is open."
    }

    fn is_offered(&self, caller: &Caller<'_>) -> bool {
        caller.has_channels
    }

    fn reach(&self, _: &ListArguments) -> Reach {
        Reach::Audience
    }

    async fn call(&self, context: &mut ToolContext<'_>, arguments: ListArguments) -> Result<String, String> {
        let channels = context.channels();
        let (listed, total) = channels.list(&arguments.filter.unwrap_or_default(), MAX_LISTED);
        let listing = |channel: &ChannelInfo| listing(channel, channels.audience_of(&channel.id).is_private());
        let mut result = json!({ "channels": listed.iter().map(listing).collect::<Vec<_>>() });
        if total > listed.len() {
            result["more"] = format!("{} more; narrow the list with filter", total - listed.len()).into();
        }
        Ok(result.to_string())
    }
}

impl Tool for Open {
    type Arguments = OpenArguments;

    fn name(&self) -> &str {
        "channel_open"
    }

    fn description(&self) -> &str {
        "Follow a channel: you get all its messages, and this turn's plain speech moves there."
    }

    fn is_offered(&self, caller: &Caller<'_>) -> bool {
        caller.has_channels
    }

    /// A message id is free text, which goes to the channel's server.
    fn reach(&self, arguments: &OpenArguments) -> Reach {
        if arguments.before_message_id.is_some() { arguments.channel.reach() } else { Reach::Audience }
    }

    async fn call(&self, context: &mut ToolContext<'_>, arguments: OpenArguments) -> Result<String, String> {
        let to = arguments.channel.unless_tuned_out(context)?;
        let channels = context.channels();
        let limit = arguments.backscroll.unwrap_or(0);
        if limit > MAX_BACKSCROLL {
            return Err(format!("backscroll is at most {MAX_BACKSCROLL}"));
        }
        if limit > 0 {
            channels.may_read(&to.channel)?;
        }
        let was_open = channels.get(&to.channel).is_some_and(|channel| channel.is_open);
        decide(context, &to.channel, Desired::Open).await?;
        let mut result = about(&to.channel, if was_open { "already open" } else { "opened" });
        if !was_open || limit > 0 {
            let history =
                HistoryRequest { limit, before_message_id: arguments.before_message_id, since_last_seen: None };
            let opened = channels.reopen(&to.channel, (limit > 0).then_some(history)).await;
            let opened =
                opened.map_err(|why| format!("The channel stays wanted open, but opening it failed: {why}"))?;
            if limit > 0 {
                let given = opened.history.len();
                let newest = newest_that_fit(opened.history, limit as usize);
                result["historyTruncated"] = (opened.history_truncated || newest.len() < given).into();
                result["history"] = newest.into();
            }
        }
        result["routing"] = context.move_to(to).into();
        Ok(result.to_string())
    }
}

impl Tool for Close {
    type Arguments = Named;

    fn name(&self) -> &str {
        "channel_close"
    }

    fn description(&self) -> &str {
        "Stop following a channel. Messages that address you still arrive."
    }

    fn is_offered(&self, caller: &Caller<'_>) -> bool {
        caller.has_channels
    }

    fn reach(&self, _: &Named) -> Reach {
        Reach::Audience
    }

    async fn call(&self, context: &mut ToolContext<'_>, channel: Named) -> Result<String, String> {
        let id = channel.unless_tuned_out(context)?.channel;
        decide(context, &id, Desired::Closed).await?;
        context.leave(&id);
        let settled = context.channels().settle(&id).await;
        settled.map_err(|why| format!("The channel stays wanted closed, but closing it failed: {why}"))?;
        Ok(about(&id, "closed").to_string())
    }
}

impl Tool for Decline {
    type Arguments = DeclineArguments;

    fn name(&self) -> &str {
        "channel_decline"
    }

    fn description(&self) -> &str {
        "Decline an invitation, and leave its channel closed."
    }

    fn is_offered(&self, caller: &Caller<'_>) -> bool {
        caller.has_channels
    }

    /// The acknowledgement is free text, which is shown in the channel.
    fn reach(&self, arguments: &DeclineArguments) -> Reach {
        if arguments.acknowledge.is_some() { arguments.channel.reach() } else { Reach::Audience }
    }

    async fn call(&self, context: &mut ToolContext<'_>, arguments: DeclineArguments) -> Result<String, String> {
        let id = arguments.channel.unless_tuned_out(context)?.channel;
        let channels = context.channels();
        if channels.get(&id).is_some_and(|channel| channel.desired.is_open_on_wire()) {
            return Err("That channel is open. To leave it, use channel_close.".into());
        }
        decide(context, &id, Desired::Closed).await?;
        let mut result = about(&id, "declined");
        let emoji = match arguments.acknowledge {
            Some(Value::String(emoji)) => Some(emoji),
            // The server chooses.
            Some(Value::Bool(true)) => None,
            _ => return Ok(result.to_string()),
        };
        let acknowledged = channels.acknowledge(&id, arguments.message_id, "seen-not-opening", emoji).await;
        result["acknowledged"] = acknowledged.is_ok().into();
        match acknowledged {
            Ok(representation) => result["representation"] = representation.into(),
            Err(why) => result["acknowledgmentError"] = why.into(),
        }
        Ok(result.to_string())
    }
}

impl Named {
    pub fn resolve(&self, context: &ToolContext<'_>) -> Result<Destination, String> {
        context.resolve(&self.channel_id, self.server_id.as_deref())
    }

    fn unless_tuned_out(&self, context: &ToolContext<'_>) -> Result<Destination, String> {
        let to = self.resolve(context)?;
        let is_tuned_out =
            context.channels().get(&to.channel).is_some_and(|channel| channel.desired == Desired::TunedOut);
        if is_tuned_out { Err(TUNED_OUT.into()) } else { Ok(to) }
    }

    fn reach(&self) -> Reach {
        Reach::Channel { channel_id: self.channel_id.clone(), server_id: self.server_id.clone() }
    }
}

fn decide(
    context: &ToolContext<'_>,
    id: &ChannelRef,
    desired: Desired,
) -> impl Future<Output = Result<(), String>> + use<> {
    let decision = Decision { desired, author: Author::Agent(context.config().name.clone()) };
    let channels = context.channels();
    let id = id.clone();
    async move { channels.decide(&id, decision).await }
}

fn about(id: &ChannelRef, status: &str) -> Value {
    json!({ "status": status, "channelId": id.channel, "serverId": id.server })
}

fn listing(channel: &ChannelInfo, is_private: bool) -> Value {
    let ChannelInfo { id, descriptor, .. } = channel;
    let mut listing = json!({
        "id": id.channel,
        "serverId": id.server,
        "type": format!("{:.100}", descriptor.kind),
        "label": format!("{:.100}", descriptor.label),
        "direction": descriptor.direction.map_or_else(|| json!("undeclared"), |direction| json!(direction)),
        "open": channel.is_open,
        "desired": channel.desired,
    });
    if channel.is_ambiguous {
        listing["name"] = id.to_string().into();
    }
    if is_private {
        listing["private"] = true.into();
    }
    listing
}

/// Oldest first.
fn newest_that_fit(history: Vec<IncomingMessage>, limit: usize) -> Vec<Value> {
    let show = |IncomingMessage { message_id, author, timestamp, content, .. }| {
        let text = text_of(&parts(content));
        json!({ "messageId": message_id, "author": author.name, "authorId": author.id, "timestamp": timestamp, "text": text })
    };
    let mut bytes = 0;
    let fits = |message: &Value| {
        bytes += message.to_string().len();
        bytes <= MAX_BACKSCROLL_BYTES
    };
    let mut newest: Vec<Value> = history.into_iter().rev().take(limit).map(show).take_while(fits).collect();
    newest.reverse();
    newest
}
