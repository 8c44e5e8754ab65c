//! The tools with which an agent steers its own attention, and a reader's tools.

use std::time::Duration;

use channel_registry::{ChannelRef, Outcome};
use prose_routing::{Notice, TurnKind};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::parse;
use super::set::definition;
use crate::agent::gate::Via;
use crate::agent::turn::{End, Turn};
use crate::cause::{Reason, Standing};
use crate::keys;
use crate::message::{Destination, Message};
use crate::model::ToolDefinition;
use crate::port::{Port, Role, SPEAK_TOOL};
use crate::record::delivery;
use crate::runs::{RUN_TIMEOUT, Task};
use crate::tune_out::{Ender, Terms};

const DAY: f64 = 86_400.0;

pub(super) fn define(port: &Port, has_servers: bool) -> Vec<ToolDefinition> {
    let channel = ("channelId", "string", "The channel's id.");
    let mut tools = Vec::new();
    if !port.is_ephemeral() {
        let seconds = ("seconds", "number", "How long, at most a day.");
        let message = ("message", "string", "Posted in this turn's channel first.");
        let description = "End your turn and sleep. Messages wait until you wake; only the operator wakes you sooner.";
        tools.push(definition("sleep", description, &[seconds, message], &["seconds"]));
        tools.push(super::history::define());
        if port.config.subagents {
            let description = "Have a copy of you, with your history, do a task in one turn. You get its answer.";
            tools.push(definition(
                "subagent_spawn",
                description,
                &[("task", "string", "What it is to do.")],
                &["task"],
            ));
        }
    }
    if has_servers && port.parent.is_none() {
        let properties = [
            channel,
            ("serverId", "string", "Its server, needed if several use that id."),
            ("mode", "string", "\"cancel\" ends the tune-out now."),
            ("durationSeconds", "number", "How long. By default, until cancelled."),
            ("cadenceSeconds", "number", "How often your reader looks, if you have one. 1800 by default."),
            ("backlogCap", "integer", "How many of the newest messages you get at the end. 200 by default."),
        ];
        let description = "Set a channel aside: its messages are kept, but do not reach or wake you until the end.";
        tools.push(definition("tune_out", description, &properties, &["channelId"]));
    }
    if let Role::Reader(_) = port.role {
        let text = ("text", "string", "The words.");
        tools.extend([
            definition("deliver_summary", "Wake the agent with a summary.", &[channel, text], &["channelId", "text"]),
            definition(
                "cancel_tuneout",
                "End the tune-out, and give the agent the backlog.",
                &[channel],
                &["channelId"],
            ),
            definition(SPEAK_TOOL, "Post in the tuned-out channel.", &[channel, text], &["channelId", "text"]),
        ]);
    }
    tools
}

#[derive(Deserialize)]
struct Sleep {
    seconds: f64,
    message: Option<String>,
}

#[derive(Deserialize)]
struct Spawn {
    task: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TuneOut {
    channel_id: String,
    server_id: Option<String>,
    mode: Option<String>,
    duration_seconds: Option<f64>,
    cadence_seconds: Option<f64>,
    backlog_cap: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ReaderCall {
    channel_id: String,
    #[serde(default)]
    text: String,
}

impl Turn<'_> {
    pub(super) async fn own_tool(&mut self, name: &str, arguments: &RawValue) -> Result<Value, String> {
        match name {
            "sleep" => self.sleep(parse(arguments)?).await,
            "subagent_spawn" => self.spawn(parse(arguments)?).await,
            "tune_out" => self.tune_out(parse(arguments)?).await,
            _ => self.reader_tool(name, parse(arguments)?).await,
        }
    }

    async fn sleep(&mut self, Sleep { seconds, message }: Sleep) -> Result<Value, String> {
        let length = duration("seconds", seconds.min(DAY))?;
        self.agent.may_wake_itself().map_err(String::from)?;
        let mut result = json!({});
        if let Some(text) = message.filter(|text| !text.trim().is_empty()) {
            let routing = &self.state.routing;
            let to = routing.default_destination().filter(|_| routing.kind() != TurnKind::SilentTick).cloned();
            self.begin_send("sleep", text.trim(), to.as_ref());
            let outcome = match &to {
                Some(to) => self.post(text.trim(), to, None).await,
                None => Outcome::Failed { reason: "this turn has no channel for it".into(), detail: None },
            };
            self.end_send(&outcome);
            let name = to.map_or("a channel".into(), |to| self.agent.hub.lock().describe(&to.channel));
            result["message"] = delivery(&outcome).in_words(&name).into();
        }
        let agent = &mut *self.agent;
        agent.inbox.discard(&mut agent.journal, |waiting| {
            waiting.opened_by.reason() == Reason::SleepEnded && waiting.is_timer_running()
        });
        let alarm = Message::wake(Reason::SleepEnded, Notice::sleep_ended(length.as_secs()), agent.hub.clock.now());
        let length = agent.wake_itself(alarm, length);
        agent.journal.set(keys::ASLEEP, &agent.hub.clock.after(length));
        result["sleepingForSeconds"] = length.as_secs().into();
        self.end(End::Tool);
        Ok(result)
    }

    async fn spawn(&mut self, Spawn { task }: Spawn) -> Result<Value, String> {
        let (hub, parent) = (self.agent.hub.clone(), self.agent.port.clone());
        let run = hub.run_ephemeral(&parent, Role::Ephemeral, |_| {}, Task::new(parent.name(), task), RUN_TIMEOUT);
        let answer = self.unless_interrupted(run).await?.map_err(|error| error.to_string())?;
        Ok(json!({ "result": answer }))
    }

    async fn tune_out(&mut self, arguments: TuneOut) -> Result<Value, String> {
        let channel = self.resolve(&arguments.channel_id, arguments.server_id.as_deref())?.channel;
        let hub = self.agent.hub.clone();
        if hub.lock().owner_of(&channel.server).is_none_or(|owner| owner.name() != self.agent.port.name()) {
            return Err("That channel's messages go to another agent.".into());
        }
        match arguments.mode.as_deref() {
            Some("cancel") => {
                let ended = hub.end_tune_out(&channel, Ender::Agent).ok_or("That channel is not tuned out.")?;
                self.unless_interrupted(ended).await?;
                Ok(json!({ "status": "cancelled" }))
            }
            None | Some("enter") => {
                let length =
                    arguments.duration_seconds.map(|seconds| duration("durationSeconds", seconds)).transpose()?;
                let terms = Terms {
                    ends_at: length.map(|length| hub.clock.after(length)),
                    cadence: duration("cadenceSeconds", arguments.cadence_seconds.unwrap_or(1800.0))?,
                    backlog_cap: arguments.backlog_cap.unwrap_or(200).min(2000),
                };
                hub.begin_tune_out(channel, terms).await?;
                Ok(json!({ "status": "tuned out" }))
            }
            Some(_) => Err("mode is \"cancel\", or left out.".into()),
        }
    }

    async fn reader_tool(&mut self, name: &str, ReaderCall { channel_id, text }: ReaderCall) -> Result<Value, String> {
        let home = self.agent.port.home().map(|home| home.server.clone());
        let channel: ChannelRef = self.resolve(&channel_id, home.as_deref())?.channel;
        let hub = self.agent.hub.clone();
        if name == "cancel_tuneout" {
            // The tune-out ends once this run has.
            drop(hub.end_tune_out(&channel, Ender::Reader).ok_or("That channel is not tuned out.")?);
            return Ok(json!({ "status": "cancelled" }));
        }
        if text.trim().is_empty() {
            return Err("text is missing or empty".into());
        }
        if name == SPEAK_TOOL {
            let to = Destination { channel, thread: None };
            self.begin_send(SPEAK_TOOL, &text, Some(&to));
            let outcome = self.agent.gate.publish(&to, &text, Via::Reader, &mut self.agent.journal).await;
            self.end_send(&outcome);
            return self.publish_result(&to, outcome);
        }
        let (summary, owner) = {
            let state = hub.lock();
            (Notice::reader_summary(&state.describe(&channel), &text), state.owner_of(&channel.server).cloned())
        };
        let owner = owner.ok_or("The agent has ended.")?;
        let mut summary = Message::wake(Reason::Notice, summary, hub.clock.now());
        // The channel may be private, so the answer joins no other turn and falls back on no channel.
        summary.cause.standing = Standing::Private;
        hub.deliver(&owner, &summary).await.map_err(|error| error.to_string())?;
        Ok(json!({ "status": "delivered" }))
    }
}

fn duration(name: &str, seconds: f64) -> Result<Duration, String> {
    let length = Duration::try_from_secs_f64(seconds.min(3650.0 * DAY)).ok().filter(|_| seconds >= 1.0);
    length.ok_or_else(|| format!("{name} must be 1 or more."))
}
