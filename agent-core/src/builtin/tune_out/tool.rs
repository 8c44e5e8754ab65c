//! The `tune_out` tool.

use channel_registry::{Author, ChannelRef, Decision, Desired};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Ender, Record, Terms, TuneOuts, shelf};
use crate::builtin::channels::{Named, TUNED_OUT};
use crate::builtin::duration;
use crate::extension::{Caller, Changes, ModuleAgent, Reach, Tool, ToolContext};
use crate::types::MessageId;

const MOST_BACKLOG: usize = 2000;

pub(super) struct TuneOut(pub TuneOuts);

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(super) struct Arguments {
    #[serde(flatten)]
    channel: Named,
    /// "cancel" ends the tune-out now.
    mode: Option<String>,
    /// How long. By default, until cancelled.
    duration_seconds: Option<f64>,
    /// How often your reader looks, if you have one. 1800 by default.
    cadence_seconds: Option<f64>,
    /// How many of the newest messages you get at the end. 200 by default.
    backlog_cap: Option<usize>,
}

impl Tool for TuneOut {
    type Arguments = Arguments;

    fn name(&self) -> &str {
        "tune_out"
    }

    fn description(&self) -> &str {
        "Set a channel aside: its messages are kept, but do not reach or wake you until the end."
    }

    fn is_offered(&self, caller: &Caller<'_>) -> bool {
        caller.has_channels && !caller.is_derived
    }

    /// It carries no words, and the backlog goes to the channel's own audience.
    fn reach(&self, _: &Arguments) -> Reach {
        Reach::Audience
    }

    async fn call(&self, context: &mut ToolContext<'_>, arguments: Arguments) -> Result<String, String> {
        let channel = arguments.channel.resolve(context)?.channel;
        let host = self.0.0.host.get().ok_or("The host has not started.")?;
        let owner = host.agent_of(&channel.server).filter(|owner| owner.config().name == context.config().name);
        let owner = owner.ok_or("That channel's messages go to another agent.")?;
        match arguments.mode.as_deref() {
            Some("cancel") => {
                self.0.end(&channel, Ender::Agent)?.await;
                context.follow(channel.into());
                Ok(json!({ "status": "cancelled" }).to_string())
            }
            None | Some("enter") => {
                let length =
                    arguments.duration_seconds.map(|seconds| duration("durationSeconds", seconds)).transpose()?;
                let terms = Terms {
                    ends_at: length.map(|length| host.clock().after(length)),
                    length,
                    cadence: duration("cadenceSeconds", arguments.cadence_seconds.unwrap_or(1800.0))?,
                    backlog_cap: arguments.backlog_cap.unwrap_or(200).min(MOST_BACKLOG),
                };
                self.begin(&owner, channel, terms).await?;
                Ok(json!({ "status": "tuned out" }).to_string())
            }
            Some(_) => Err("mode is \"cancel\", or left out.".into()),
        }
    }
}

impl TuneOut {
    async fn begin(&self, owner: &ModuleAgent, channel: ChannelRef, terms: Terms) -> Result<(), String> {
        let channels = owner.channels();
        let author = Author::Agent(owner.config().name.clone());
        let now = channels.get(&channel);
        let earlier = Decision {
            desired: now.as_ref().map_or(Desired::Closed, |channel| channel.desired),
            author: now.and_then(|channel| channel.decided_by).unwrap_or_else(|| author.clone()),
        };
        let audience = Some(channels.audience_of(&channel));
        let record =
            Record { channel: channel.clone(), terms, earlier, audience, dropped: 0, seen: MessageId::default() };
        let mut changes = Changes::default();
        changes.set_value(shelf(&channel), Some(&record));
        if !self.0.keep(record) {
            return Err(TUNED_OUT.into());
        }
        // The tune-out is in force by now, and after a failure the host keeps trying to store it.
        let stored = owner.commit(changes).await;
        channels.decide(&channel, Decision { desired: Desired::TunedOut, author }).await?;
        stored.map_err(|error| format!("The channel is tuned out, but the host could not store that yet: {error}"))?;
        channels.settle(&channel).await.map_err(|why| format!("The channel is tuned out, but opening it failed: {why}"))
    }
}
