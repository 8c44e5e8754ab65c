//! The tools that an agent is shown.

use std::collections::HashMap;
use std::sync::Arc;

use prose_routing::{Tool, is_send_tool};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::{channels, own, publish, schema};
use crate::agent::Agent;
use crate::hub::State;
use crate::json::hex_digest;
use crate::model::{Prompt, ToolDefinition};
use crate::port::Port;
use crate::store::StoreError;

const MAX_NAME: usize = 64;
/// The most that one server's tools add to every model request.
const MAX_SERVER_BYTES: usize = 256 << 10;

/// The tools of one turn, by the names that the model calls them.
#[derive(Default)]
pub struct Toolset {
    version: u64,
    prompt: Prompt,
    targets: HashMap<String, Target>,
}

pub(super) enum Target {
    /// `channel_publish` and the other channel tools.
    Channel(String),
    Own(String),
    Routing(Tool),
    Module {
        at: usize,
        tool: String,
        full_name: String,
    },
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
    /// Takes up any change in the servers' tools. Only between turns, since a change starts a new epoch.
    pub async fn refresh_toolset(&mut self) -> Result<(), StoreError> {
        let changed = {
            let state = self.hub.lock();
            let is_current = self.toolset.as_ref().is_some_and(|toolset| toolset.version == state.tools_version);
            (!is_current).then(|| Toolset::new(&state, self))
        };
        if let Some(toolset) = changed {
            self.journal.open(&*self.port.config.model, &toolset.prompt).await?;
            self.toolset = Some(Arc::new(toolset));
        }
        Ok(())
    }

    /// The turn's tools, with the journal open under them.
    pub async fn toolset(&mut self) -> Result<Arc<Toolset>, StoreError> {
        let toolset = self.toolset.clone().unwrap_or_default();
        if !self.journal.is_open() {
            self.journal.open(&*self.port.config.model, &toolset.prompt).await?;
        }
        Ok(toolset)
    }
}

impl Toolset {
    fn new(state: &State, agent: &Agent) -> Self {
        let (port, mut set) = (&*agent.port, Self { version: state.tools_version, ..Self::default() });
        set.prompt.system.clone_from(&port.config.system_prompt);
        let servers = || state.servers.iter().filter(|(id, _)| port.may_use(id));
        let has_servers = servers().next().is_some();
        let publish = publish::define(port.config.speculative_channel_chunks);
        for tool in [publish].into_iter().chain(channels::define()).filter(|_| has_servers) {
            set.add(port, Target::Channel(tool.name.clone()), tool);
        }
        for tool in Tool::offered(&agent.settings(None)) {
            let (name, description) = (tool.name().into(), tool.description().into());
            let schema = to_raw_value(&tool.schema()).unwrap_or_default();
            set.add(port, Target::Routing(tool), ToolDefinition { name, description, schema, eager: false });
        }
        for tool in own::define(port, has_servers) {
            set.add(port, Target::Own(tool.name.clone()), tool);
        }
        for (at, module) in agent.hub.modules.iter().enumerate() {
            for tool in &module.tools {
                let full_name = format!("{}--{}", module.name, tool.name);
                set.add(port, Target::Module { at, tool: tool.name.clone(), full_name }, tool.clone());
            }
        }
        for (id, server) in servers() {
            let mut bytes = 0;
            for tool in server.tools.iter().filter(|tool| server.tool_filter.allows(&tool.name)) {
                let full_name = format!("{}--{}", server.tool_prefix, tool.name);
                if !port.is_shown(&full_name) {
                    continue;
                }
                let (description, schema) = schema::fit(tool);
                bytes += full_name.len().min(MAX_NAME) + description.len() + schema.get().len();
                if bytes > MAX_SERVER_BYTES {
                    tracing::warn!(server = %id, "its tools past the limit of 256 KiB are hidden. Choose some with enabledTools");
                    break;
                }
                let target = Target::Server(ServerTool { server: id.clone(), name: tool.name.clone(), full_name });
                set.add(port, target, ToolDefinition { name: String::new(), description, schema, eager: false });
            }
        }
        set
    }

    /// Shows a tool under the first of its wire names that is free. A name listed three times has the third dropped.
    fn add(&mut self, port: &Port, target: Target, definition: ToolDefinition) {
        let name = target.wire_names().find(|name| !self.targets.contains_key(name));
        if let Some(name) = name.filter(|_| port.is_shown(target.full_name())) {
            self.prompt.tools.push(ToolDefinition { name: name.clone(), ..definition });
            self.targets.insert(name, target);
        }
    }

    pub fn is_send(&self, name: &str) -> bool {
        self.targets.get(name).is_some_and(|target| is_send_tool(target.full_name()))
    }

    pub(super) fn target(&self, name: &str, port: &Port) -> Result<&Target, String> {
        let target = self.targets.get(name).ok_or_else(|| format!("You have no tool named {name:?}."))?;
        if port.may_call(target.full_name()) { Ok(target) } else { Err(format!("You may not call {name}.")) }
    }
}

impl Target {
    fn full_name(&self) -> &str {
        match self {
            Self::Channel(name) | Self::Own(name) | Self::Module { full_name: name, .. } => name,
            Self::Routing(tool) => tool.name(),
            Self::Server(tool) => &tool.full_name,
        }
    }

    /// The full name if every provider takes it, then a safe one that depends on this tool alone.
    fn wire_names(&self) -> impl Iterator<Item = String> + use<> {
        let server = if let Self::Server(tool) = self { &tool.server } else { "" };
        let safe = self.full_name().replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let marked = format!("{safe:.*}_{:.8}", MAX_NAME - 9, hex_digest(&(server, self.full_name())));
        (safe == self.full_name() && safe.len() <= MAX_NAME).then_some(safe).into_iter().chain([marked])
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
