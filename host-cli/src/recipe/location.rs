//! Where a recipe's history is kept.

use std::path::{Path, PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::document::{Document, Node};
use super::{Environment, agent, file};

pub struct Location {
    pub data_dir: PathBuf,
    /// The first agent's name.
    pub primary: String,
}

impl Location {
    /// Reads only the names, so it needs none of the recipe's keys and tokens.
    pub fn of(path: &Path, environment: &Environment) -> Result<Self> {
        let (file, text) = (path.display().to_string(), file::read("the recipe", path)?);
        let document = Document::parse(&file, &text, environment)?;
        let root = document.root();
        let mut table = root.table()?;
        let data_dir = data_dir(&root, table.take("name"))?;
        let first = table.read("agents", Node::list)?.unwrap_or_default().into_iter().next();
        let primary = table.take("agent").or(first).ok_or_else(|| root.error("the recipe needs an `agent`"))?;
        Ok(Self { data_dir, primary: agent::name(&mut primary.table()?)? })
    }
}

pub fn data_dir(recipe: &Node, name: Option<Node>) -> Result<PathBuf> {
    Ok(Path::new("data").join(folder(&name.ok_or_else(|| recipe.error("the recipe needs a `name`"))?)?))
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
