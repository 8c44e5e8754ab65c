//! One agent of a recipe.

use agent_core::{AgentConfig, ServerConfig, ToolFilter};
use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use prose_routing::Mode;

use super::document::Node;
use super::model::ModelChoice;
use super::prompt;

/// Any other mode is refused and not ignored, because words would go where the recipe does not mean them to.
const MODES: [(&str, Mode); 2] = [("locus", Mode::Locus), ("disabled", Mode::Disabled)];

pub async fn read(node: &Node<'_>, servers: &[ServerConfig]) -> Result<AgentConfig> {
    let mut table = node.table()?;
    let name = table.read("name", Node::name)?.unwrap_or_else(|| "agent".into());
    let model = ModelChoice::read(&mut table, node.environment())?;
    let prompt = table.take("systemPrompt");
    let routing = table.read("proseRouting", |mode| mode.one_of(&MODES))?.unwrap_or_default();
    let speculative_channel_chunks = table.read("speculativeChannelChunks", Node::boolean)?.unwrap_or(false);
    let tools = ToolFilter { allow: table.read("allowedTools", Node::strings)?, deny: Vec::new() };
    let deny_tools_at_dispatch = table.read("denyToolsAtDispatch", Node::strings)?.unwrap_or_default();
    let servers = table.read("servers", |list| list.list()?.iter().map(|id| server_id(id, servers)).collect())?;
    let timezone = table.read("timezone", timezone)?.unwrap_or_else(TimeZone::system);
    table.finish(&[])?;

    let model = model.build(node)?;
    let system_prompt = match &prompt {
        Some(prompt) => prompt::read(prompt).await?,
        None => String::new(),
    };
    Ok(AgentConfig {
        system_prompt,
        routing,
        speculative_channel_chunks,
        tools,
        deny_tools_at_dispatch,
        servers,
        timezone,
        ..AgentConfig::new(name, model)
    })
}

fn server_id(node: &Node, servers: &[ServerConfig]) -> Result<String> {
    let id = node.string()?;
    ensure!(servers.iter().any(|server| server.spec.id == id), node.error("`mcpServers` has no server with this id"));
    Ok(id)
}

fn timezone(node: &Node) -> Result<TimeZone> {
    TimeZone::get(&node.string()?).map_err(|_| node.error("unknown time zone; use a name such as \"Europe/Paris\""))
}
