//! The top-level keys that apply to every agent of a recipe.

use std::time::Duration;

use agent_core::provider::Connections;
use agent_core::{AgentConfig, Subconscious};
use anyhow::Result;

use super::console::ConsoleConfig;
use super::document::Node;
use super::model::{self, ModelChoice};
use super::prompt::Prompt;
use super::{console, speech, wake};

const DEFAULT_FORK_IDLE_TIME: Duration = Duration::from_secs(12 * 60 * 60);

pub struct Common<'a> {
    /// An agent with these settings, and the defaults for all others.
    template: AgentConfig,
    /// The name of the reader's model, which each agent takes from its own provider.
    readers_model: Option<Node<'a>>,
    pub connections: Connections,
    pub console: Option<ConsoleConfig>,
}

impl<'a> Common<'a> {
    pub const KEYS: [&'static str; 4] = ["speech", "conversations", "subconscious", "modules"];

    /// Takes the values of [`Self::KEYS`].
    pub async fn read([speech, conversations, subconscious, modules]: [Option<Node<'a>>; 4]) -> Result<Self> {
        let template = AgentConfig::new("", model::mock());
        let mut common = Self { template, readers_model: None, connections: Connections::default(), console: None };
        if let Some(node) = speech {
            speech::read_locus(&node, &mut common.template)?;
        }
        if let Some(node) = conversations {
            common.template.conversations = fork_idle_time(&node)?;
        }
        if let Some(node) = modules {
            common.read_modules(&node)?;
        }
        if let Some(node) = subconscious {
            common.read_subconscious(&node).await?;
        }
        Ok(common)
    }

    /// An agent as far as these keys describe it. Its own model is still a mock.
    pub fn agent(&self, name: String) -> AgentConfig {
        AgentConfig { name, ..self.template.clone() }
    }

    pub fn choose_readers_model(&self, agent: &mut AgentConfig, own: &ModelChoice) -> Result<()> {
        if let (Some(reader), Some(name)) = (&mut agent.subconscious, &self.readers_model) {
            reader.model = Some(own.sibling(name)?);
        }
        Ok(())
    }

    fn read_modules(&mut self, node: &Node) -> Result<()> {
        let mut table = node.table()?;
        self.template.wake = table.read("wake", wake::rules)?.unwrap_or_default().into();
        self.console = table.read("webui", console::read)?.flatten();
        if let Some(options) = table.read("subagents", Node::switch)?.flatten() {
            self.template.subagents = true;
            options.finish(&[])?;
        }
        table.finish(&[])
    }

    async fn read_subconscious(&mut self, node: &Node<'a>) -> Result<()> {
        let mut table = node.table()?;
        let enabled = table.read("enabled", Node::boolean)?;
        let prompt = Prompt::take(&mut table);
        let model = table.take("model");
        let allow_channel_speech = table.read("allowChannelSpeech", Node::boolean)?.unwrap_or(false);
        table.finish(&[])?;
        if enabled.ok_or_else(|| node.error("add \"enabled\": true, or false"))? {
            let system_prompt = prompt.read().await?;
            self.template.subconscious = Some(Subconscious { system_prompt, model: None, allow_channel_speech });
            self.readers_model = model;
        }
        Ok(())
    }
}

fn fork_idle_time(node: &Node) -> Result<Option<Duration>> {
    let Some(mut table) = node.switch()? else { return Ok(None) };
    let idle_time = table.read("idleTtlMs", Node::milliseconds)?;
    table.finish(&[])?;
    Ok(Some(idle_time.unwrap_or(DEFAULT_FORK_IDLE_TIME)))
}
