//! Shows responses as they are written, and remembers them so that no reply is shown twice.

use std::collections::{HashMap, HashSet};

use agent_core::Writing;

use super::output::{Output, Print};

/// Words of two agents at once would run together, so one agent has the screen and the others' replies come whole.
#[derive(Default)]
pub(super) struct Streamed {
    writing: HashSet<String>,
    on_screen: Option<String>,
    /// What has been shown of each agent's words and not yet given as a reply, without white space.
    shown: HashMap<String, String>,
}

impl Streamed {
    pub fn show(&mut self, agent: &str, writing: Writing<'_>, output: &Output) {
        if let Writing::Text(text) = writing {
            if self.writing.insert(agent.to_owned()) {
                self.on_screen.get_or_insert_with(|| agent.to_owned());
            }
            if self.on_screen.as_deref() == Some(agent) && output.send(Print::Words, text) {
                self.shown.entry(agent.to_owned()).or_default().push_str(&squeeze(text));
            }
            return;
        }
        self.writing.remove(agent);
        if self.on_screen.take_if(|holder| holder == agent).is_some() {
            output.send(Print::EndOfWords, "");
            if matches!(writing, Writing::Discarded) && self.shown.remove(agent).is_some_and(|shown| !shown.is_empty())
            {
                output.send(Print::Line, "[the reply above was discarded]");
            }
        }
    }

    /// Whether the piece is already on the screen. What was streamed up to its end is then forgotten.
    pub fn take(&mut self, agent: &str, piece: &str) -> bool {
        let shown = self.shown.remove(agent).unwrap_or_default();
        let Some((_, rest)) = shown.split_once(&squeeze(piece)) else { return false };
        self.shown.extend((!rest.is_empty()).then(|| (agent.to_owned(), rest.to_owned())));
        true
    }
}

/// Routing trims and joins what the model wrote, so pieces are compared without their white space.
fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}
