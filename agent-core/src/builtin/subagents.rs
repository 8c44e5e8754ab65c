//! The `subagent_spawn` tool.

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::extension::{Caller, Reach, Task, Tool, ToolContext};

pub(super) struct Spawn;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// What it is to do.
    task: String,
}

impl Tool for Spawn {
    type Arguments = Arguments;

    fn name(&self) -> &str {
        "subagent_spawn"
    }

    fn description(&self) -> &str {
        "Have a copy of you, with your history, do a task in one turn. You get its answer."
    }

    fn is_offered(&self, caller: &Caller<'_>) -> bool {
        caller.config.subagents && !caller.is_run
    }

    /// The copy has the turn's own audience.
    fn reach(&self, _: &Arguments) -> Reach {
        Reach::Audience
    }

    async fn call(&self, context: &mut ToolContext<'_>, Arguments { task }: Arguments) -> Result<String, String> {
        let parent = context.config();
        let answer = context.run(Task::new(parent, &parent.name, task)).await.map_err(|error| error.to_string())?;
        Ok(json!({ "result": answer }).to_string())
    }
}
