//! The tools that an agent is shown.

use std::collections::HashMap;
use std::sync::Arc;

use prose_routing::is_send_tool;
use serde_json::json;
use serde_json::value::RawValue;

use super::{channels, publish, schema};
use crate::agent::Agent;
use crate::config::AgentConfig;
use crate::hub::State;
use crate::model::{Prompt, ToolDefinition};
use crate::store::{StoreError, hex_digest};

const MAX_NAME: usize = 64;
/// The most that one server's tools add to every model request.
const MAX_SERVER_BYTES: usize = 256 << 10;

/// The tools of one turn, by the names that the model calls them.
pub struct Toolset {
    version: u64,
    targets: HashMap<String, Target>,
}

pub(super) enum Target {
    BuiltIn(String),
    Server(ServerTool),
}

pub(super) struct ServerTool {
    pub server: Arc<str>,
    /// The server's own name for it.
    pub name: String,
    /// `<prefix>--<name>`, which is what a recipe calls it.
    pub full_name: String,
}

impl Agent {
    /// The tools for the next turn, with the journal open under them.
    pub(in crate::agent) async fn open_toolset(&mut self) -> Result<Arc<Toolset>, StoreError> {
        let (toolset, tools) = {
            let state = self.hub.lock();
            if let Some(current) = self.toolset.as_ref().filter(|toolset| toolset.version == state.tools_version) {
                return Ok(current.clone());
            }
            Toolset::new(&state, &self.config)
        };
        let prompt = Prompt { system: self.config.system_prompt.clone(), tools, max_tokens: None };
        self.journal.open(&*self.config.model, &prompt).await?;
        Ok(self.toolset.insert(Arc::new(toolset)).clone())
    }
}

impl Toolset {
    fn new(state: &State, config: &AgentConfig) -> (Self, Vec<ToolDefinition>) {
        let servers = || state.servers.iter().filter(|(id, _)| config.may_use(id));
        let mut shown = Vec::new();
        if servers().next().is_some() {
            shown.push(publish::define(config.speculative_channel_chunks));
            shown.extend(channels::define());
            shown.retain(|tool| config.tools.allows(&tool.name));
        }
        let mut targets: HashMap<_, _> =
            shown.iter().map(|tool| (tool.name.clone(), Target::BuiltIn(tool.name.clone()))).collect();
        for (id, server) in servers() {
            let mut bytes = 0;
            for tool in server.tools.iter().filter(|tool| server.tool_filter.allows(&tool.name)) {
                let full_name = format!("{}--{}", server.tool_prefix, tool.name);
                if !config.tools.allows(&full_name) {
                    continue;
                }
                let target = ServerTool { server: id.clone(), name: tool.name.clone(), full_name };
                // A server that lists one name three times has the third dropped.
                let Some(name) = target.wire_names().find(|name| !targets.contains_key(name)) else { continue };
                let (description, schema) = schema::fit(tool);
                bytes += name.len() + description.len() + schema.get().len();
                if bytes > MAX_SERVER_BYTES {
                    tracing::warn!(server = %id, "its tools past the limit of 256 KiB are hidden. Choose some with enabledTools");
                    break;
                }
                shown.push(ToolDefinition { name: name.clone(), description, schema, eager: false });
                targets.insert(name, Target::Server(target));
            }
        }
        (Self { version: state.tools_version, targets }, shown)
    }

    pub fn is_send(&self, name: &str) -> bool {
        self.targets.get(name).is_some_and(|target| is_send_tool(target.full_name()))
    }

    pub(super) fn target(&self, name: &str, config: &AgentConfig) -> Result<&Target, String> {
        let target = self.targets.get(name).ok_or_else(|| format!("You have no tool named {name:?}."))?;
        if config.may_call(target.full_name()) { Ok(target) } else { Err(format!("You may not call {name}.")) }
    }
}

impl Target {
    fn full_name(&self) -> &str {
        match self {
            Self::BuiltIn(name) => name,
            Self::Server(tool) => &tool.full_name,
        }
    }
}

impl ServerTool {
    /// The full name if every provider takes it, then a safe one that depends on this tool alone.
    fn wire_names(&self) -> impl Iterator<Item = String> {
        let safe = self.full_name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let marked = format!("{safe:.*}_{:.8}", MAX_NAME - 9, hex_digest(&(&self.server, &self.name)));
        (safe == self.full_name && safe.len() <= MAX_NAME).then_some(safe).into_iter().chain([marked])
    }
}

/// A built-in tool. Each property is a name, a type and a description, and they keep their order.
pub(super) fn definition(
    name: &str,
    description: &str,
    properties: &[(&str, &str, &str)],
    required: &[&str],
) -> ToolDefinition {
    let property = |(name, kind, description): &(&str, &str, &str)| {
        format!(r#""{name}":{}"#, json!({ "type": kind, "description": description }))
    };
    let properties: Vec<String> = properties.iter().map(property).collect();
    let schema =
        format!(r#"{{"type":"object","properties":{{{}}},"required":{}}}"#, properties.join(","), json!(required));
    let schema = RawValue::from_string(schema).expect("property names are plain words");
    ToolDefinition { name: name.into(), description: description.into(), schema, eager: false }
}
