//! `modules.webui`: the web console.

use anyhow::Result;

use super::document::Node;
use crate::control::{self, ConsoleConfig};

const DEFAULT_PORT: u32 = 7340;

pub fn read(webui: &Node) -> Result<Option<ConsoleConfig>> {
    let Some(mut table) = webui.switch()? else { return Ok(None) };
    let host = table.read("host", Node::name)?.unwrap_or_else(|| "127.0.0.1".into());
    let port = table.read("port", |node| node.whole(0..=u16::MAX.into()))?.unwrap_or(DEFAULT_PORT);
    let origin = |node: &Node| control::origin(&node.string()?).map_err(|problem| node.error(problem));
    let origins = table.read("allowedOrigins", |node| node.list()?.iter().map(origin).collect())?;
    table.finish(&[])?;
    Ok(Some(ConsoleConfig { address: format!("{host}:{port}"), origins: origins.unwrap_or_default() }))
}
