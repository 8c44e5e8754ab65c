//! One agent of a recipe.

use agent_core::{AgentConfig, ContextBudget, ServerConfig};
use anyhow::{Result, ensure};
use jiff::tz::TimeZone;

use super::common::Common;
use super::document::{Node, Table};
use super::model::ModelChoice;
use super::{context, prompt, speech, wake};

pub async fn read(node: &Node<'_>, common: &Common<'_>, servers: &[ServerConfig]) -> Result<AgentConfig> {
    let mut table = node.table()?;
    let name = name(&mut table)?;
    let model = ModelChoice::read(&mut table, node.environment(), &common.connections)?;
    // The real model comes last, since a slip in a key may explain why it cannot be built.
    let mut agent = common.agent(name);
    let prompt = table.take("systemPrompt");
    speech::read(&mut table, &mut agent)?;
    agent.speculative_channel_chunks = table.read("speculativeChannelChunks", Node::boolean)?.unwrap_or(false);
    agent.speculative_plain_speech = table.read("speculativePlainSpeech", Node::boolean)?.unwrap_or(false);
    agent.tools.allow = table.read("allowedTools", Node::strings)?;
    agent.deny_tools_at_dispatch = table.read("denyToolsAtDispatch", Node::strings)?.unwrap_or_default();
    agent.servers = table.read("servers", |list| list.list()?.iter().map(|id| server_id(id, servers)).collect())?;
    agent.limits = table.read("limits", wake::limits)?.unwrap_or_default();
    agent.timezone = table.read("timezone", timezone)?.unwrap_or_else(TimeZone::system);
    let (budget, summariser) = context::read(&mut table)?;
    table.finish(&[])?;

    common.choose_readers_model(&mut agent, &model)?;
    agent.context = ContextBudget { summariser: summariser.map(|name| model.sibling(&name)).transpose()?, ..budget };
    agent.model = model.build(node)?;
    agent.system_prompt = prompt::read(prompt.as_ref()).await?;
    Ok(agent)
}

pub fn name(table: &mut Table) -> Result<String> {
    Ok(table.read("name", Node::stored_name)?.unwrap_or_else(|| "agent".into()))
}

fn server_id(node: &Node, servers: &[ServerConfig]) -> Result<String> {
    let id = node.string()?;
    ensure!(servers.iter().any(|server| server.spec.id == id), node.error("`mcpServers` has no server with this id"));
    Ok(id)
}

fn timezone(node: &Node) -> Result<TimeZone> {
    TimeZone::get(&node.string()?).map_err(|_| node.error("unknown time zone; use a name such as \"Europe/Paris\""))
}
