//! `mcpl-host check`: what a recipe would start, found without starting it.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use mcpl_transport::Endpoint;

use crate::recipe::{Environment, Recipe};
use crate::secrets::redact;

#[derive(clap::Args)]
pub struct Args {
    /// The JSON file that describes the agents and their servers
    recipe: PathBuf,
}

pub async fn run(args: Args) -> Result<()> {
    let environment = Environment::for_check()?;
    let recipe = Recipe::load(&args.recipe, &environment).await?;
    let mut lines = vec![format!("{} would load.", args.recipe.display())];
    for agent in &recipe.agents {
        let (model, routing) = (agent.model.info(), format!("{:?}", agent.routing).to_lowercase());
        lines.push(format!("Agent {}: model {} ({}), {routing} routing", agent.name, model.id, model.vendor));
    }
    for server in &recipe.servers {
        // Arguments and the rest of an address may hold a credential.
        let place = match &server.spec.endpoint {
            Endpoint::Command { program, .. } => format!("runs {program}"),
            _ => "connects by WebSocket".into(),
        };
        lines.push(format!("Server {}: {place}", server.spec.id));
    }
    lines.push(format!("History: {}", recipe.data_dir.display()));
    lines.extend(environment.left_for_run().iter().map(|step| format!("Not checked: {step}")));
    if !recipe.without_effect.is_empty() {
        lines.push("These keys have no effect here:".into());
        lines.extend(recipe.without_effect.iter().map(|key| format!("  {key}")));
    }
    Ok(writeln!(std::io::stdout(), "{}", redact(&lines.join("\n")))?)
}
