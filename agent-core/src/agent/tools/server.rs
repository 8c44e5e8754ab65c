//! Calls of a server's own tools.

use channel_registry::{Answer, ChannelRef, Outcome};
use mcpl_proto::{Capability, ToolCallParams, ToolCallResult, code, from_raw, method};
use prose_routing::{Notice, Sent, is_send_tool};
use serde_json::Value;
use serde_json::value::RawValue;

use super::ToolOutput;
use super::set::ServerTool;
use crate::agent::turn::Turn;
use crate::content::{parts, text_of};
use crate::message::Destination;
use crate::model::Part;
use crate::server::request::Reply;

impl Turn<'_> {
    pub(super) async fn call_server(&mut self, tool: &ServerTool, arguments: Box<RawValue>) -> ToolOutput {
        let hub = self.agent.hub.clone();
        let is_send = is_send_tool(&tool.full_name);
        let channel = is_send.then(|| self.channel_named_in(&arguments, &tool.server)).flatten();
        if let Some(home) = self.agent.port.home().filter(|&home| is_send && channel.as_ref() != Some(home)) {
            return ToolOutput::error(format!("This conversation posts only with channelId {:?}.", home.channel));
        }
        // The turn's list is fixed, but a tool that its server has withdrawn since is refused at once.
        let state = hub.lock().servers.get(&tool.server).and_then(|server| {
            server.tools.iter().any(|listed| listed.name == tool.name).then(|| server.tool_state.clone())
        });
        let reply = match state {
            Some(state) => {
                let (state, checkpoint) = state.into_params();
                let params = ToolCallParams { name: tool.name.clone(), arguments, state, checkpoint };
                if is_send {
                    self.agent.gate.stopwatch.mark(|at| &mut at.publish);
                }
                let request = hub.request(&tool.server, None, Capability::Tools, method::TOOLS_CALL, &params);
                self.unless_interrupted(request).await.unwrap_or_else(|_| Reply::unanswered("the turn was stopped"))
            }
            None => Reply::not_sent("it no longer offers this tool".into()),
        };

        let answer = reply.answer();
        let never_ran = match &answer {
            Answer::Error(error) => matches!(error.code, Some(code::METHOD_NOT_FOUND | code::CAPABILITY_DENIED)),
            answer => matches!(answer, Answer::NotSent(_)),
        };
        if is_send {
            self.agent.gate.stopwatch.mark(|at| &mut at.answer);
            self.end_send(&send_outcome(&answer, &tool.server, never_ran));
        }
        match &channel {
            _ if !is_send || never_ran => {}
            Some(channel) => self.sent_to(channel),
            None => self.route(|routing| routing.sent(Sent::Anywhere)),
        }
        let result: ToolCallResult = match answer.result(&tool.server) {
            Ok(result) => from_raw(result).unwrap_or_default(),
            Err(why) if matches!(answer, Answer::Unanswered(_)) => {
                return ToolOutput::error(format!(
                    "{why}. The call's outcome is unknown; repeating it could do it twice."
                ));
            }
            Err(why) => return ToolOutput::error(why),
        };
        if let Some(update) = result.state {
            self.agent.journal.stage(hub.update_tool_state(&tool.server, update));
        }
        if let Some(channel) = channel.filter(|_| !result.is_error) {
            let agent = &self.agent.port.config.name;
            if hub.open_for_words(&channel, |registry| Ok(registry.open_after_send(&channel, agent))).await == Ok(true)
            {
                self.state.notices.push(Notice::opened_by_speech(&hub.lock().describe(&channel)).into());
            }
        }
        let mut content = parts(result.content);
        if content.is_empty() {
            content.push(Part::Text(
                result.structured_content.map_or_else(|| "(no output)".into(), |value| value.to_string()),
            ));
        }
        ToolOutput { content, is_error: result.is_error }
    }

    /// Notes the call in the turn's record if it is a send, and says whether it is.
    pub(super) fn begin_server_send(&mut self, tool: &ServerTool, arguments: &RawValue) -> bool {
        let is_send = is_send_tool(&tool.full_name);
        if is_send {
            let to =
                self.channel_named_in(arguments, &tool.server).map(|channel| Destination { channel, thread: None });
            self.begin_send(&tool.full_name, &words_in(arguments), to.as_ref());
        }
        is_send
    }

    /// Where a send tool posts, if its `channelId` names one channel of its server.
    fn channel_named_in(&self, arguments: &RawValue, server: &str) -> Option<ChannelRef> {
        let arguments: Value = serde_json::from_str(arguments.get()).ok()?;
        let name = arguments.get("channelId")?.as_str()?;
        let state = self.agent.hub.lock();
        let channel =
            state.registry.resolve(name, Some(server), &[]).or_else(|_| state.registry.resolve_reading(name, &[]));
        channel.ok().filter(|channel| *channel.server == *server)
    }
}

/// A send tool's text, or all of its arguments if it has none by a usual name.
fn words_in(arguments: &RawValue) -> String {
    let object: Value = serde_json::from_str(arguments.get()).unwrap_or_default();
    ["content", "text", "message"].iter().find_map(|key| object[key].as_str()).unwrap_or(arguments.get()).to_owned()
}

/// A tool that ran and reports an error may still have posted.
fn send_outcome(answer: &Answer<'_>, server: &str, never_ran: bool) -> Outcome {
    let reason = match answer.result(server).map(|result| from_raw::<ToolCallResult>(result).unwrap_or_default()) {
        Ok(result) if result.is_error => {
            format!("the tool reported an error: {:.300}", text_of(&parts(result.content)))
        }
        Ok(_) => return Outcome::Delivered { message_id: None, partial: false },
        Err(why) => why,
    };
    if never_ran { Outcome::Failed { reason, detail: None } } else { Outcome::Unknown { reason, detail: None } }
}
