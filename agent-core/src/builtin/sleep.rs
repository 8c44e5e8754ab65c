//! The `sleep` tool.

use prose_routing::Delivery;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{DAY, duration};
use crate::extension::{Caller, Reach, Tool, ToolContext};

pub(super) struct Sleep;

#[derive(Deserialize, JsonSchema)]
pub(super) struct Arguments {
    /// How long, at most a day.
    seconds: f64,
    /// Posted in this turn's channel first.
    message: Option<String>,
}

impl Tool for Sleep {
    type Arguments = Arguments;

    fn name(&self) -> &str {
        "sleep"
    }

    fn description(&self) -> &str {
        "End your turn and sleep. Messages wait until you wake; only the operator wakes you sooner. \
         In a private conversation, only that conversation sleeps."
    }

    fn is_offered(&self, caller: &Caller<'_>) -> bool {
        !caller.is_run
    }

    fn reach(&self, _: &Arguments) -> Reach {
        Reach::Audience
    }

    async fn call(
        &self,
        context: &mut ToolContext<'_>,
        Arguments { seconds, message }: Arguments,
    ) -> Result<String, String> {
        let length = duration("seconds", seconds.min(DAY))?;
        context.may_set_timer()?;
        let mut result = json!({});
        if let Some(text) = message.as_deref().map(str::trim).filter(|text| !text.is_empty()) {
            result["message"] = match context.default_destination() {
                Some(to) => context.post(&to, text).await.in_words(),
                None => Delivery::Failed("this turn has no channel for it".into()).in_words("a channel"),
            }
            .into();
        }
        result["sleepingForSeconds"] = context.sleep(length)?.as_secs().into();
        context.end_turn();
        Ok(result.to_string())
    }
}
