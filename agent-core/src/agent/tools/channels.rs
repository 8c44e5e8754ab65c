//! The tools with which an agent lists, opens, closes and declines channels.

use channel_registry::{Author, Channel, ChannelRef, Decision, Desired};
use mcpl_proto::{AcknowledgeParams, HistoryRequest, IncomingMessage};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::set::definition;
use crate::agent::turn::Turn;
use crate::content::{parts, text_of};
use crate::hub::State;
use crate::message::Destination;
use crate::model::ToolDefinition;

const MAX_BACKSCROLL: u64 = 500;
/// A tool result is cut at its end, which would lose the newest messages.
const MAX_BACKSCROLL_BYTES: usize = 90_000;
/// A list must stay whole JSON within the size of one tool result.
const MAX_LISTED: usize = 300;

pub(super) fn define() -> [ToolDefinition; 4] {
    let channel = ("channelId", "string", "The channel's id.");
    let server = ("serverId", "string", "Its server, needed if several use that id.");
    let filter = ("filter", "string", "Only channels whose server, id or label contains this.");
    let backscroll = ("backscroll", "integer", "How many earlier messages to return, 0 to 500.");
    let before = ("beforeMessageId", "string", "Return messages from before this one.");
    let message = ("messageId", "string", "The message that invited you.");
    let acknowledge = ("acknowledge", "string", "An emoji, to show that you saw the message.");
    [
        definition("channel_list", "List the channels, and whether each is open.", &[filter], &[]),
        definition(
            "channel_open",
            "Follow a channel: you get all its messages, and this turn's plain speech moves there.",
            &[channel, server, backscroll, before],
            &["channelId"],
        ),
        definition(
            "channel_close",
            "Stop following a channel. Messages that address you still arrive.",
            &[channel, server],
            &["channelId"],
        ),
        definition(
            "channel_decline",
            "Decline an invitation, and leave its channel closed.",
            &[channel, message, server, acknowledge],
            &["channelId", "messageId"],
        ),
    ]
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    channel_id: Option<String>,
    server_id: Option<String>,
    filter: Option<String>,
    backscroll: Option<u64>,
    before_message_id: Option<String>,
    message_id: Option<String>,
    /// An emoji, or `true` for the server's own choice.
    acknowledge: Option<Value>,
}

impl Turn<'_> {
    pub(super) async fn channel_tool(&mut self, name: &str, arguments: &RawValue) -> Result<Value, String> {
        let arguments: Arguments = super::parse(arguments)?;
        if name == "channel_list" {
            return Ok(self.list(&arguments.filter.unwrap_or_default().to_lowercase()));
        }
        let channel_id = arguments.channel_id.as_deref().ok_or("channelId is missing")?;
        let to = self.resolve(channel_id, arguments.server_id.as_deref())?;
        self.agent.hub.lock().refuse_if_tuned_out(&to.channel)?;
        let mut result = match name {
            "channel_open" => self.open_channel(&to, arguments).await?,
            "channel_close" => self.close(&to.channel).await?,
            _ => self.decline(&to.channel, arguments).await?,
        };
        (result["channelId"], result["serverId"]) = (json!(to.channel.channel), json!(to.channel.server));
        Ok(result)
    }

    fn list(&self, filter: &str) -> Value {
        let state = self.agent.hub.lock();
        let is_wanted = |channel: &Channel| self.agent.port.reach(channel.id()).is_ok() && channel.mentions(filter);
        let (channels, total) = state.registry.first(MAX_LISTED, is_wanted);
        let listed: Vec<Value> = channels.iter().map(|channel| listing(&state, channel)).collect();
        match total - listed.len() {
            0 => json!({ "channels": listed }),
            more => json!({ "channels": listed, "more": format!("{more} more; narrow the list with filter") }),
        }
    }

    async fn open_channel(&mut self, to: &Destination, arguments: Arguments) -> Result<Value, String> {
        let (hub, id) = (self.agent.hub.clone(), &to.channel);
        let limit = arguments.backscroll.unwrap_or(0);
        if limit > MAX_BACKSCROLL {
            return Err(format!("backscroll is at most {MAX_BACKSCROLL}"));
        }
        let was_open = hub.lock().registry.get(id).is_some_and(Channel::is_open);
        self.decide(id, Desired::Open).await?;
        let mut result = json!({ "status": if was_open { "already open" } else { "opened" } });
        if !was_open || limit > 0 {
            let history =
                HistoryRequest { limit, before_message_id: arguments.before_message_id, since_last_seen: None };
            let opened = hub.reopen(id, (limit > 0).then_some(history)).await;
            let opened =
                opened.map_err(|why| format!("The channel stays wanted open, but opening it failed: {why}"))?;
            if limit > 0 {
                let (given, mut bytes) = (opened.history.len(), 0);
                let newest = opened.history.into_iter().rev().take(limit as usize).map(backscroll);
                let fits = |message: &Value| {
                    bytes += message.to_string().len();
                    bytes <= MAX_BACKSCROLL_BYTES
                };
                let newest: Vec<Value> = newest.take_while(fits).collect();
                result["historyTruncated"] = (opened.history_truncated || newest.len() < given).into();
                result["history"] = newest.into_iter().rev().collect();
            }
        }
        self.state.own.push(to.clone());
        result["routing"] = self.route(|routing| routing.opened(to.clone())).into();
        self.follow_locus();
        Ok(result)
    }

    async fn close(&mut self, id: &ChannelRef) -> Result<Value, String> {
        self.decide(id, Desired::Closed).await?;
        self.typing.stop_in(id);
        self.agent
            .hub
            .settle(id)
            .await
            .map_err(|why| format!("The channel stays wanted closed, but closing it failed: {why}"))?;
        Ok(json!({ "status": "closed" }))
    }

    async fn decline(&mut self, id: &ChannelRef, arguments: Arguments) -> Result<Value, String> {
        let message_id = arguments.message_id.ok_or("messageId is missing")?;
        if self.agent.hub.lock().registry.get(id).is_some_and(|channel| channel.desired().is_open_on_wire()) {
            return Err("That channel is open. To leave it, use channel_close.".into());
        }
        self.decide(id, Desired::Closed).await?;
        let mut result = json!({ "status": "declined" });
        let value = match arguments.acknowledge {
            Some(Value::String(emoji)) => Some(emoji),
            Some(Value::Bool(true)) => None,
            _ => return Ok(result),
        };
        let params = AcknowledgeParams {
            channel_id: id.channel.to_string(),
            message_id,
            intent: "seen-not-opening".into(),
            value,
        };
        match self.agent.hub.acknowledge(id, &params).await {
            Ok(representation) => {
                (result["acknowledged"], result["representation"]) = (true.into(), representation.into())
            }
            Err(why) => (result["acknowledged"], result["acknowledgmentError"]) = (false.into(), why.into()),
        }
        Ok(result)
    }

    async fn decide(&self, id: &ChannelRef, desired: Desired) -> Result<(), String> {
        let decision = Decision { desired, author: Author::Agent(self.agent.port.config.name.clone()) };
        self.agent.hub.decide(id, decision).await.map_err(|error| format!("The host could not store that: {error}"))
    }
}

fn listing(state: &State, channel: &Channel) -> Value {
    let (id, descriptor) = (channel.id(), channel.descriptor());
    let mut listing = json!({
        "id": id.channel,
        "serverId": id.server,
        "type": format!("{:.100}", descriptor.kind),
        "label": format!("{:.100}", descriptor.label),
        "direction": descriptor.direction.map_or_else(|| json!("undeclared"), |direction| json!(direction)),
        "open": channel.is_open(),
        "desired": channel.desired(),
    });
    if state.registry.resolve(&id.channel, None, &[]).is_err() {
        listing["name"] = id.to_string().into();
    }
    listing
}

fn backscroll(message: IncomingMessage) -> Value {
    let IncomingMessage { message_id, author, timestamp, content, .. } = message;
    json!({ "messageId": message_id, "author": author.name, "timestamp": timestamp, "text": text_of(&parts(content)) })
}
