//! Calls of a server's own tools.

use channel_registry::ChannelRef;
use mcpl_proto::{Capability, ToolCallParams, method};
use serde_json::value::RawValue;

use super::{Manner, Outlet, Reply};
use crate::servers::{CallReach, ServerTool};
use crate::store::Committed;

impl Outlet {
    /// An error refuses the call, and is for the agent.
    pub fn reach_of(&self, tool: &ServerTool, arguments: &RawValue) -> Result<CallReach, String> {
        self.servers.reach_of(tool, arguments, &self.permissions, &self.conversation.audience)
    }

    /// Makes a call whose attempt is stored. One that would leave a private audience goes only as [`Manner::Agreed`].
    pub async fn call(
        &self,
        tool: &ServerTool,
        arguments: Box<RawValue>,
        manner: Manner,
        _attempt: Committed,
    ) -> Reply {
        match self.reach_of(tool, &arguments) {
            Err(why) => return Reply::not_sent(why),
            Ok(reach) if reach.leaves && manner != Manner::Agreed => {
                return Reply::not_sent("the call would leave this private conversation".into());
            }
            Ok(_) => {}
        }
        let (state, checkpoint) = {
            let state = self.servers.state.lock();
            // The turn's list is fixed, but a tool that its server has withdrawn since is refused at once.
            if state.tools_of(&tool.server).iter().all(|listed| listed.name != tool.name) {
                return Reply::not_sent("it no longer offers this tool".into());
            }
            state.tool_state(&tool.server, &self.conversation.audience)
        };
        let params = ToolCallParams { name: tool.name.clone(), arguments, state, checkpoint };
        self.servers.request(&tool.server, None, Capability::Tools, method::TOOLS_CALL, &params).await
    }

    /// Opens a channel that a server's send tool has reached, and says whether it had been closed.
    pub async fn open_after_send(&self, channel: &ChannelRef) -> bool {
        let agent = self.permissions.name();
        self.servers.open_for_words(channel, |registry| Ok(registry.open_after_send(channel, agent))).await == Ok(true)
    }
}
