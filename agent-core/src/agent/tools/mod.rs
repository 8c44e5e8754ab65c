//! Runs a response's tool calls.

mod channels;
mod history;
mod own;
mod publish;
mod schema;
mod server;
mod set;

use prose_routing::{Sent, Tool};
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;
use speculative_publish::Delivery;

pub(super) use self::publish::PUBLISH_TOOL;
use self::set::Target;
pub(super) use self::set::Toolset;
use crate::agent::history::transcript::HISTORY_TOOL;
use crate::agent::names::Names;
use crate::agent::turn::response::{Arguments, Call};
use crate::agent::turn::{End, Turn};
use crate::content::{shown, text_of};
use crate::message::Destination;
use crate::model::{Entry, Part};
use crate::store::StoreError;
use crate::trace::Trace;

/// What a call gives back to the model.
pub struct ToolOutput {
    content: Vec<Part>,
    is_error: bool,
}

impl ToolOutput {
    pub fn error(why: impl Into<String>) -> Self {
        Self::text(why.into(), true)
    }

    fn text(text: String, is_error: bool) -> Self {
        Self { content: vec![Part::Text(text)], is_error }
    }
}

impl From<Result<Value, String>> for ToolOutput {
    fn from(result: Result<Value, String>) -> Self {
        result.map_or_else(Self::error, |value| Self::text(value.to_string(), false))
    }
}

impl Turn<'_> {
    /// Runs the calls in order. Every one gets a result, even when the store fails and none may run.
    pub async fn run_calls(&mut self, calls: Vec<Call>, toolset: &Toolset) -> Result<(), StoreError> {
        let mut stored = Ok(());
        for Call { name, arguments, .. } in calls {
            let is_server_send = match (toolset.target(&name, &self.agent.port), &arguments) {
                (Ok(Target::Server(tool)), Arguments::Object(arguments)) => self.begin_server_send(tool, arguments),
                _ => false,
            };
            // A publish is committed by the gate, after any whole-text chunk has left.
            if stored.is_ok() && !matches!(arguments, Arguments::Publish(_)) {
                stored = self.commit().await;
            }
            let target = match &stored {
                Ok(()) => toolset.target(&name, &self.agent.port),
                Err(_) => Err("This call did not run, because the host could not store it.".to_owned()),
            };
            let output = self.dispatch(target, arguments).await;
            if is_server_send {
                self.fail_unmade_send(&text_of(&output.content));
            }
            let (conversation_id, is_error) = (self.agent.port.config.name.clone(), output.is_error);
            self.agent.hub.trace(Trace::ToolCompleted { conversation_id, tool: name, is_error });
            self.close_call(output);
        }
        stored
    }

    /// Gives the oldest open call its result.
    pub fn close_call(&mut self, ToolOutput { content, is_error }: ToolOutput) {
        if let Some(call) = self.state.open_calls.pop_front() {
            self.agent.journal.append(Entry::ToolResult { call_id: call.id, content: shown(None, &content), is_error });
        }
    }

    async fn dispatch(&mut self, target: Result<&Target, String>, arguments: Arguments) -> ToolOutput {
        match (target, arguments) {
            (Ok(_), Arguments::Publish(call)) => self.publish(*call).await.into(),
            (Err(why), arguments) => {
                if let Arguments::Publish(mut call) = arguments {
                    call.cancel();
                    self.refuse_publish(&mut call, &why);
                    self.end_stream(*call, Delivery::NotDelivered);
                }
                ToolOutput::error(why)
            }
            (Ok(_), Arguments::Invalid(why)) => {
                ToolOutput::error(format!("This call did not run: its arguments are not a valid JSON object ({why})."))
            }
            (Ok(_), _) if self.agent.gate.is_halted() => {
                ToolOutput::error("The turn was stopped before this call ran.")
            }
            (Ok(target), Arguments::Object(arguments)) => match target {
                Target::Channel(name) => self.channel_tool(name, &arguments).await.into(),
                Target::Own(name) if name == HISTORY_TOOL => {
                    let found = self.unless_interrupted(self.history_tool(&arguments)).await.flatten();
                    found.map_or_else(ToolOutput::error, |text| ToolOutput::text(text, false))
                }
                Target::Own(name) => self.own_tool(name, &arguments).await.into(),
                Target::Routing(tool) => self.routing_tool(*tool, &arguments).await,
                Target::Module { at, tool, .. } => self.module_tool(*at, tool, &arguments).await,
                Target::Server(tool) => self.call_server(tool, arguments).await,
            },
        }
    }

    async fn routing_tool(&mut self, tool: Tool, arguments: &RawValue) -> ToolOutput {
        let arguments = parse(arguments).unwrap_or_default();
        self.route(|routing| routing.call_tool(tool, &arguments));
        self.speak().await;
        let result = self.route(|routing| routing.tool_result());
        if result.ends_turn {
            self.end(End::Reply);
        }
        ToolOutput::text(result.text, result.is_error)
    }

    async fn module_tool(&self, at: usize, tool: &str, arguments: &RawValue) -> ToolOutput {
        let Some(module) = self.agent.hub.modules.iter().nth(at) else { return ToolOutput::error("No such module.") };
        let answer = self.unless_interrupted(module.call_tool(self.agent.port.name(), tool, arguments)).await;
        answer.flatten().map_or_else(ToolOutput::error, |text| ToolOutput::text(text, false))
    }

    /// Waits for a call, but not once the turn has been told to stop.
    async fn unless_interrupted<T>(&self, call: impl Future<Output = T>) -> Result<T, String> {
        tokio::select! {
            biased;
            answer = call => Ok(answer),
            () = self.agent.gate.interrupted() => Err("The turn was stopped during this call, so its outcome is unknown.".into()),
        }
    }

    /// Notes that a send may have posted in a channel, which holds this turn's speech for any thread of it.
    fn sent_to(&mut self, channel: &channel_registry::ChannelRef) {
        let threads = self.state.own.iter().filter(|own| own.channel == *channel).cloned();
        let places: Vec<_> = threads.chain([Destination { channel: channel.clone(), thread: None }]).collect();
        self.route(|routing| places.into_iter().for_each(|place| routing.sent(Sent::To(place))));
    }

    fn resolve(&self, channel_id: &str, server_id: Option<&str>) -> Result<Destination, String> {
        Names { state: &self.agent.hub.lock(), speaker: &self.agent.port, own: &self.state.own }
            .resolve_ids(channel_id, server_id)
    }
}

fn parse<T: DeserializeOwned>(arguments: &RawValue) -> Result<T, String> {
    // By way of a value, so that the last of a repeated key wins, as everywhere else.
    let value = serde_json::from_str::<Value>(arguments.get());
    value.and_then(serde_json::from_value).map_err(|error| format!("Bad arguments: {error}"))
}
