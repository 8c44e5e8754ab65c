//! The top-level keys that apply to every agent of a recipe.

use std::time::Duration;

use agent_core::{AgentConfig, Subconscious};
use anyhow::Result;

use super::document::{Node, Table};
use super::model::ModelChoice;
use super::{console, prompt, speech, wake};
use crate::control::ConsoleConfig;

const DEFAULT_FORK_IDLE_TIME: Duration = Duration::from_secs(12 * 60 * 60);

pub struct Common<'a> {
    speech: Option<Node<'a>>,
    conversations: Option<Node<'a>>,
    subconscious: Option<Node<'a>>,
    modules: Option<Node<'a>>,
}

impl<'a> Common<'a> {
    pub fn take(recipe: &mut Table<'a>) -> Self {
        let [speech, conversations, subconscious, modules] =
            ["speech", "conversations", "subconscious", "modules"].map(|key| recipe.take(key));
        Self { speech, conversations, subconscious, modules }
    }

    pub fn console(&self) -> Result<Option<ConsoleConfig>> {
        self.modules.as_ref().map_or(Ok(None), console::read)
    }

    pub async fn apply(&self, agent: &mut AgentConfig, model: &ModelChoice) -> Result<()> {
        if let Some(node) = &self.speech {
            speech::read_locus(node, agent)?;
        }
        if let Some(node) = &self.conversations {
            agent.conversations = fork_idle_time(node)?;
        }
        if let Some(node) = &self.subconscious {
            agent.subconscious = subconscious(node, model).await?;
        }
        self.modules.as_ref().map_or(Ok(()), |node| modules(node, agent))
    }
}

fn modules(node: &Node, agent: &mut AgentConfig) -> Result<()> {
    let mut table = node.table()?;
    agent.wake = table.read("wake", wake::rules)?.unwrap_or_default().into();
    // The console is the host's, and is read once.
    table.take("webui");
    if let Some(options) = table.read("subagents", Node::switch)?.flatten() {
        agent.subagents = true;
        options.finish(&[])?;
    }
    table.finish(&[])
}

fn fork_idle_time(node: &Node) -> Result<Option<Duration>> {
    let Some(mut table) = node.switch()? else { return Ok(None) };
    let idle_time = table.read("idleTtlMs", Node::milliseconds)?;
    table.finish(&[])?;
    Ok(Some(idle_time.unwrap_or(DEFAULT_FORK_IDLE_TIME)))
}

async fn subconscious(node: &Node<'_>, model: &ModelChoice) -> Result<Option<Subconscious>> {
    let mut table = node.table()?;
    let enabled = table.read("enabled", Node::boolean)?;
    let [system_prompt, own_model] = ["systemPrompt", "model"].map(|key| table.take(key));
    let allow_channel_speech = table.read("allowChannelSpeech", Node::boolean)?.unwrap_or(false);
    table.finish(&[])?;
    if !enabled.ok_or_else(|| node.error("add \"enabled\": true, or false"))? {
        return Ok(None);
    }
    let model = own_model.map(|name| model.sibling(&name)).transpose()?;
    Ok(Some(Subconscious { system_prompt: prompt::read(system_prompt.as_ref()).await?, model, allow_channel_speech }))
}
