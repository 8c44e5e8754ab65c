//! The tools that servers offer.

use std::sync::Arc;

use mcpl_proto::Tool;

use super::Servers;
use crate::spec::{Permissions, ServerConfig};

impl Servers {
    /// Changes whenever the tools on offer do.
    pub fn tools_version(&self) -> u64 {
        self.state.lock().tools_version
    }

    /// Each server that the agent may use, with its tools.
    pub fn tools(&self, agent: &Permissions) -> Vec<(Arc<ServerConfig>, Arc<[Tool]>)> {
        let state = self.state.lock();
        let usable = state.servers.iter().filter(|(id, _)| agent.may_use(id));
        usable.map(|(_, server)| (server.config.clone(), server.tools.clone())).collect()
    }
}
