//! Turns a recipe file into the host's configuration. `docs/recipes.md` is the reference.

mod agent;
mod common;
mod document;
mod environment;
mod model;
mod prompt;
mod server;
mod speech;

use std::path::Path;

use agent_core::{AgentConfig, ServerConfig};
use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use self::common::Common;
use self::document::{Document, Node};
pub use self::environment::Environment;

pub struct Recipe {
    /// A directory name that no recipe with another name has.
    pub folder: String,
    /// The first is the primary.
    pub agents: Vec<AgentConfig>,
    pub servers: Vec<ServerConfig>,
    pub without_effect: Vec<String>,
}

impl Recipe {
    pub async fn load(path: &Path, environment: &Environment) -> Result<Self> {
        let file = path.display().to_string();
        let bytes = std::fs::read(path).with_context(|| format!("cannot read the recipe {file}"))?;
        let (text, _, is_garbled) = encoding_rs::UTF_8.decode(&bytes);
        let line = || text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default().split('\n').count();
        ensure!(!is_garbled, "{file}:{}: this is not UTF-8; save the file in that encoding", line());
        Self::parse(&file, &text, environment).await
    }

    async fn parse(file: &str, text: &str, environment: &Environment) -> Result<Self> {
        let document = Document::parse(file, text, environment)?;
        let root = document.root();
        let mut table = root.table()?;
        let [name, agent, agents, servers, _, _] =
            ["name", "agent", "agents", "mcpServers", "description", "version"].map(|key| table.take(key));
        let common = Common::take(&mut table);
        table.finish(&["mcplServers"])?;

        let folder = folder(&name.ok_or_else(|| root.error("the recipe needs a `name`"))?)?;
        let servers = servers.as_ref().map(server::read_all).transpose()?.unwrap_or_default();
        let nodes = match (agent, agents) {
            (Some(agent), None) => vec![agent],
            (None, Some(agents)) => agents.list()?,
            (Some(_), Some(agents)) => return Err(agents.error("give either `agent` or `agents`, not both")),
            (None, None) => Vec::new(),
        };
        ensure!(!nodes.is_empty(), root.error("the recipe needs an `agent`"));
        let mut agents = Vec::<AgentConfig>::new();
        for node in &nodes {
            let agent = agent::read(node, &common, &servers).await?;
            let is_new = agents.iter().all(|earlier| earlier.name != agent.name);
            ensure!(is_new, node.error("an earlier agent has the same `name`; give each its own"));
            agents.push(agent);
        }
        Ok(Self { folder, agents, servers, without_effect: document.without_effect() })
    }
}

/// The name itself if any file system can hold it. Otherwise a plain form of it, and a hash to tell it from others.
fn folder(name: &Node) -> Result<String> {
    let (written, name) = (name.as_written().unwrap_or_default().to_lowercase(), name.name()?);
    let words: Vec<_> = written.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let plain = format!("{:.48}", if words.is_empty() { "recipe".into() } else { words.join("-") });
    if plain == name {
        return Ok(plain);
    }
    let hash: String = Sha256::digest(&name).iter().take(4).map(|byte| format!("{byte:02x}")).collect();
    Ok(format!("{plain}-{hash}"))
}

#[cfg(test)]
mod tests;
