//! The keys that say where an agent's plain speech goes, and what follows a turn.

use agent_core::AgentConfig;
use anyhow::{Result, ensure};
use prose_routing::{LocusRule, Mode};

use super::document::{Node, Table};

const MODES: [(&str, Mode); 5] = [
    ("locus", Mode::Locus),
    ("hybrid", Mode::Hybrid),
    ("explicit", Mode::Explicit),
    ("locked", Mode::Locked),
    ("disabled", Mode::Disabled),
];
const LOCUS_RULES: [(&str, LocusRule); 2] =
    [("delivery", LocusRule::Delivery), ("latest-inbound", LocusRule::LatestInbound)];
const DEFAULT_CONTINUATIONS: u32 = 3;
const MOST_CONTINUATIONS: u32 = 20;
const DEFAULT_REWINDS: u32 = 3;

/// Reads an agent's own keys.
pub fn read(table: &mut Table, agent: &mut AgentConfig) -> Result<()> {
    agent.routing = table.read("proseRouting", |mode| mode.one_of(&MODES))?.unwrap_or_default();
    agent.prose_lock = table.read("proseLock", |lock| {
        // Ignoring it would send words where the recipe does not mean them to go.
        ensure!(agent.routing == Mode::Locked, lock.error("a lock needs \"proseRouting\": \"locked\""));
        lock.name()
    })?;
    agent.auto_continue = table.read("autoContinue", continuations)?.unwrap_or(0);
    let is_private = |policy: &Node| policy.one_of(&[("public", false), ("private", true)]);
    agent.think_is_private = table.read("sameRoundThinkTextPolicy", is_private)?.unwrap_or(false);
    agent.max_rewinds = table.read("refusalHandling", rewinds)?.unwrap_or(0);
    Ok(())
}

/// Reads the top-level `speech`.
pub fn read_locus(speech: &Node, agent: &mut AgentConfig) -> Result<()> {
    let mut table = speech.table()?;
    agent.locus_rule = table.read("locus", |rule| rule.one_of(&LOCUS_RULES))?.unwrap_or_default();
    // Under the other rule this stays in the table, and so is listed as having no effect.
    if agent.locus_rule == LocusRule::Delivery {
        agent.unprompted_channel = table.read("unpromptedChannel", Node::name)?;
    }
    table.finish(&[])
}

fn continuations(node: &Node) -> Result<u32> {
    let Some(mut table) = node.switch()? else { return Ok(0) };
    let most = table.read("maxConsecutive", |most| most.whole(1..=MOST_CONTINUATIONS))?;
    table.finish(&[])?;
    Ok(most.unwrap_or(DEFAULT_CONTINUATIONS))
}

fn rewinds(node: &Node) -> Result<u32> {
    let mut table = node.table()?;
    let is_on = table.read("autoRewind", Node::boolean)?.unwrap_or(false);
    let most = table.read("maxRewinds", |most| most.whole(0..=u32::MAX))?.unwrap_or(DEFAULT_REWINDS);
    table.finish(&[])?;
    Ok(if is_on { most } else { 0 })
}
