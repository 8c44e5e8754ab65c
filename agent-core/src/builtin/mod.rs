//! The modules that every host has. They use only what `extension` offers to any other module.

mod channels;
mod history;
mod sleep;
mod subagents;
mod tune_out;

use std::sync::Arc;
use std::time::Duration;

use crate::extension::{AnyTool, Module};

const DAY: f64 = 86_400.0;

/// The built-in tools that keep no state of their own.
struct Essentials;

impl Module for Essentials {
    fn name(&self) -> &str {
        "essentials"
    }

    fn tools(&self) -> Vec<AnyTool> {
        vec![
            AnyTool::new(channels::List),
            AnyTool::new(channels::Open),
            AnyTool::new(channels::Close),
            AnyTool::new(channels::Decline),
            AnyTool::new(sleep::Sleep),
            AnyTool::new(history::Search),
            AnyTool::new(subagents::Spawn),
        ]
    }

    fn prefixes_tools(&self) -> bool {
        false
    }
}

pub(crate) fn modules() -> [Arc<dyn Module>; 2] {
    [Arc::new(Essentials), Arc::new(tune_out::TuneOuts::default())]
}

/// Reads an argument that gives a number of seconds.
fn duration(name: &str, seconds: f64) -> Result<Duration, String> {
    let length = Duration::try_from_secs_f64(seconds.min(3650.0 * DAY)).ok().filter(|_| seconds >= 1.0);
    length.ok_or_else(|| format!("{name} must be 1 or more."))
}
