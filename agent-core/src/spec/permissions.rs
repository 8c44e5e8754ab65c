//! What an agent, or a run that it starts, may do.

use std::sync::Arc;

use channel_registry::ChannelRef;

use super::AgentConfig;

/// A configuration, bounded by those of the agents that it derives from. Deriving can only narrow.
#[derive(Clone)]
pub(crate) struct Permissions {
    /// Its own first, and the configured agent's last.
    lineage: Arc<[Arc<AgentConfig>]>,
    /// The one channel that it may reach.
    home: Option<ChannelRef>,
}

impl Permissions {
    pub fn new(config: Arc<AgentConfig>) -> Self {
        Self { lineage: Arc::new([config]), home: None }
    }

    pub fn derive(&self, adjust: impl FnOnce(&mut AgentConfig)) -> Self {
        let mut config = self.config().clone();
        adjust(&mut config);
        let lineage = [Arc::new(config)].into_iter().chain(self.lineage.iter().cloned()).collect();
        Self { lineage, home: self.home.clone() }
    }

    /// An earlier home stays.
    pub fn confined_to(&self, home: ChannelRef) -> Self {
        Self { lineage: self.lineage.clone(), home: self.home.clone().or(Some(home)) }
    }

    pub fn config(&self) -> &AgentConfig {
        &self.lineage[0]
    }

    /// The configured agent that this one derives from, or itself.
    pub fn root(&self) -> &AgentConfig {
        &self.lineage[self.lineage.len() - 1]
    }

    pub fn name(&self) -> &str {
        &self.config().name
    }

    pub fn is_derived(&self) -> bool {
        self.lineage.len() > 1
    }

    pub fn home(&self) -> Option<&ChannelRef> {
        self.home.as_ref()
    }

    pub fn shows(&self, tool: &str) -> bool {
        self.lineage.iter().all(|config| config.tools.allows(tool))
    }

    pub fn denies_at_dispatch(&self, tool: &str) -> bool {
        self.lineage.iter().any(|config| config.denies_at_dispatch(tool))
    }

    pub fn may_call(&self, tool: &str) -> bool {
        self.shows(tool) && !self.denies_at_dispatch(tool)
    }

    pub fn may_use(&self, server: &str) -> bool {
        self.lineage.iter().all(|config| config.servers.is_none() || config.lists(server))
    }

    /// The error is for the agent.
    pub fn reach(&self, channel: &ChannelRef) -> Result<(), String> {
        if let Some(home) = self.home().filter(|&home| home != channel) {
            return Err(format!("this conversation reaches only channel {:?}", home.channel));
        }
        if !self.may_use(&channel.server) {
            return Err(format!("server {:?} is not one of yours", channel.server));
        }
        Ok(())
    }
}
