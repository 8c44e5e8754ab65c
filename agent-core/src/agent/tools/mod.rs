//! Runs a response's tool calls.

mod channels;
mod publish;
mod schema;
mod server;
mod set;

use prose_routing::Sent;
use serde_json::Value;
use speculative_publish::Delivery;

pub(super) use self::publish::PUBLISH_TOOL;
use self::set::Target;
pub(super) use self::set::Toolset;
use super::response::{Arguments, Call};
use super::turn::Turn;
use crate::content::shown;
use crate::message::Destination;
use crate::model::{Entry, Part};
use crate::store::StoreError;
use crate::trace::Trace;

/// What a call gives back to the model.
pub(super) struct ToolOutput {
    content: Vec<Part>,
    is_error: bool,
}

impl ToolOutput {
    pub fn error(why: impl Into<String>) -> Self {
        Self { content: vec![Part::Text(why.into())], is_error: true }
    }
}

impl From<Result<Value, String>> for ToolOutput {
    fn from(result: Result<Value, String>) -> Self {
        result.map_or_else(Self::error, |value| Self { content: vec![Part::Text(value.to_string())], is_error: false })
    }
}

impl Turn<'_> {
    /// Runs the calls in order. Every one gets a result, even when the store fails and none may run.
    pub async fn run_calls(&mut self, calls: Vec<Call>, toolset: &Toolset) -> Result<(), StoreError> {
        let mut stored = Ok(());
        for Call { name, arguments, .. } in calls {
            // A publish is committed by the gate, after any whole-text chunk has left.
            if stored.is_ok() && !matches!(arguments, Arguments::Publish(_)) {
                stored = self.commit().await;
            }
            let target = match &stored {
                Ok(()) => toolset.target(&name, &self.agent.config),
                Err(_) => Err("This call did not run, because the host could not store it.".to_owned()),
            };
            let output = self.dispatch(target, arguments).await;
            let (conversation_id, is_error) = (self.agent.config.name.clone(), output.is_error);
            self.agent.hub.trace(Trace::ToolCompleted { conversation_id, tool: name, is_error });
            self.close_call(output);
        }
        stored
    }

    /// Gives the oldest open call its result.
    pub fn close_call(&mut self, ToolOutput { content, is_error }: ToolOutput) {
        if let Some(call) = self.state.open_calls.pop_front() {
            self.agent.journal.append(&Entry::ToolResult {
                call_id: call.id,
                content: shown(None, &content),
                is_error,
            });
        }
    }

    async fn dispatch(&mut self, target: Result<&Target, String>, arguments: Arguments) -> ToolOutput {
        match (target, arguments) {
            (Ok(_), Arguments::Publish(call)) => self.publish(*call).await.into(),
            (Err(why), arguments) => {
                if let Arguments::Publish(call) = arguments {
                    self.end_stream(*call, Delivery::NotDelivered);
                }
                ToolOutput::error(why)
            }
            (Ok(_), Arguments::Invalid(why)) => {
                ToolOutput::error(format!("This call did not run: its arguments are not a valid JSON object ({why})."))
            }
            (Ok(_), _) if self.agent.hub.is_stopping() => ToolOutput::error("The host stopped before this call ran."),
            (Ok(Target::Server(tool)), Arguments::Object(arguments)) => self.call_server(tool, arguments).await,
            (Ok(Target::BuiltIn(name)), Arguments::Object(arguments)) => {
                self.channel_tool(name, &arguments).await.into()
            }
        }
    }

    /// Notes that a send may have posted in a channel, which holds this turn's speech for any thread of it.
    fn sent_to(&mut self, channel: &channel_registry::ChannelRef) {
        let threads = self.state.own.iter().filter(|own| own.channel == *channel).cloned();
        let root = Destination { channel: channel.clone(), thread: None };
        self.state.sends.extend(threads.chain([root]).map(Sent::To));
    }

    /// A tool's `channelId` and `serverId`. In the turn's own channel, that is the turn's thread.
    fn resolve(&self, channel_id: &str, server_id: Option<&str>) -> Result<Destination, String> {
        let own: Vec<_> = self.state.own.iter().map(|own| own.channel.clone()).collect();
        let config = &self.agent.config;
        let resolved = self.agent.hub.lock().registry.resolve(channel_id, server_id.filter(|id| !id.is_empty()), &own);
        let channel = resolved.map_err(|error| match config.speculative_channel_chunks {
            _ if error.candidates().iter().any(|candidate| !config.may_use(&candidate.channel.server)) => {
                format!("{channel_id:?} does not name one channel of yours; see channel_list")
            }
            true => error.with_pairs(),
            false => error.to_string(),
        })?;
        config.reach(&channel.server)?;
        let own = self.state.own.iter().rfind(|own| own.channel == channel);
        Ok(own.cloned().unwrap_or(Destination { channel, thread: None }))
    }
}
