//! The `channel_publish` tool.

use channel_registry::Outcome;
use serde_json::{Value, json};
use speculative_publish::{Delivery, PublishArgs};

use super::set::definition;
use crate::agent::gate::{EarlySpeech, Via, stream_ending};
use crate::agent::turn::Turn;
use crate::message::Destination;
use crate::model::ToolDefinition;
use crate::record::delivery;

pub const PUBLISH_TOOL: &str = "channel_publish";

pub(super) fn define(speaks_early: bool) -> ToolDefinition {
    let channel = ("channelId", "string", "Where to post. By default, this turn's channel.");
    if !speaks_early {
        let content = ("content", "string", "The text to post.");
        return definition(PUBLISH_TOOL, "Post a message in a channel.", &[channel, content], &["content"]);
    }
    let description = "Post a message in a channel. Write channelId and serverId before content: a voice channel then \
                       speaks the text as you write it, and it cannot be taken back.";
    let server = ("serverId", "string", "The channel's server. Write it before content.");
    // llama.cpp makes a model write required properties first, so a required `content` could never stream there.
    let content = ("content", "string", "The text to post. Required.");
    ToolDefinition { eager: true, ..definition(PUBLISH_TOOL, description, &[channel, server, content], &[]) }
}

impl Turn<'_> {
    pub(super) async fn publish(&mut self, mut call: EarlySpeech) -> Result<Value, String> {
        let (to, text) = match call.finish().map_err(|error| error.to_string()).and_then(|args| self.address(args)) {
            Ok(post) => post,
            Err(why) => {
                self.refuse_publish(&mut call, &why);
                self.end_stream(call, Delivery::NotDelivered);
                return Err(why);
            }
        };
        self.begin_send(PUBLISH_TOOL, &text, Some(&to));
        self.stage_post();
        let outcome = self.agent.gate.publish(&to, &text, Via::Call(&mut call), &mut self.agent.journal).await;
        self.end_send(&outcome);
        let ending = stream_ending(&outcome);
        self.end_stream(call, ending);
        if ending != Delivery::NotDelivered {
            self.sent_to(&to.channel);
        }
        self.publish_result(&to, outcome)
    }

    pub(super) fn refuse_publish(&mut self, call: &mut EarlySpeech, why: &str) {
        let text = call.finish().ok().and_then(|args| args.text);
        self.begin_send(PUBLISH_TOOL, &text.unwrap_or_default(), None);
        self.fail_unmade_send(why);
    }

    pub(super) fn publish_result(&self, to: &Destination, outcome: Outcome) -> Result<Value, String> {
        let words = || delivery(&outcome).in_words(&self.agent.hub.lock().describe(&to.channel));
        match &outcome {
            Outcome::Delivered { message_id, partial } => {
                let mut result = json!({ "delivered": true, "channelId": to.channel.channel, "messageId": message_id });
                if *partial {
                    result["partial"] = "The server posted only part of the text.".into();
                }
                Ok(result)
            }
            // An error would invite a second post.
            _ if outcome.is_notified() => Ok(json!({ "message": words() })),
            _ => Err(words()),
        }
    }

    fn address(
        &self,
        PublishArgs { channel_id, server_id, text }: PublishArgs,
    ) -> Result<(Destination, String), String> {
        let text = text.filter(|text| !text.trim().is_empty()).ok_or("content is missing or empty")?;
        let server_id = server_id.filter(|id| !id.is_empty());
        let to = match (channel_id.as_deref(), self.state.routing.locus().channel()) {
            (Some(""), _) => return Err("channelId is empty".into()),
            (Some(channel_id), _) => self.resolve(channel_id, server_id.as_deref())?,
            (None, Some(locus)) if server_id.is_none_or(|id| *id == *locus.channel.server) => locus.clone(),
            (None, Some(_)) => return Err("this turn's channel is on another server, so give a channelId".into()),
            (None, None) => return Err("this turn has no channel, so give a channelId".into()),
        };
        Ok((to, text))
    }
}
