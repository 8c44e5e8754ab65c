//! Surfaces that live in the host's process, such as a terminal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use jiff::Timestamp;

use crate::message::Source;
use crate::store::MessageId;

/// A surface that may show an agent's plain speech. It writes to an agent through [`Handle::post`](crate::Handle::post).
///
/// The agent's task calls these methods, so they should only enqueue. A panic is caught and logged.
pub trait Module: Send + Sync + 'static {
    fn name(&self) -> &str;

    /// Plain speech as the model writes it, before anything is known of its fate.
    fn on_writing(&self, _agent: &str, _writing: Writing<'_>, _turn: &TurnContext) {}

    /// Offers a finished piece of plain speech, once, before any post. A module that showed it names the place, and
    /// the agent's receipt says so. `is_final` is true for speech after the turn's last tool call.
    fn on_speech_routed(&self, _agent: &str, _text: &str, _is_final: bool, _turn: &TurnContext) -> Option<String> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writing<'a> {
    Text(&'a str),
    /// The response is whole; its pieces are offered next.
    Finished,
    /// The response broke off or was refused; its text will not be offered.
    Discarded,
}

/// Which turn speech belongs to, and what opened it.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct TurnContext {
    pub turn_id: String,
    pub opened_by: OpenedBy,
}

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct OpenedBy {
    pub source: Source,
    pub timestamp: Timestamp,
    /// The messages whose wakes the turn took.
    pub messages: Vec<MessageId>,
}

impl OpenedBy {
    /// Whether the turn answers something that this module posted.
    pub fn is_module(&self, name: &str) -> bool {
        matches!(&self.source, Source::Module { name: opener } if opener == name)
    }
}

#[derive(Default)]
pub(crate) struct Modules(pub Vec<Arc<dyn Module>>);

impl Modules {
    pub fn writing(&self, agent: &str, writing: Writing<'_>, turn: &TurnContext) {
        for module in &self.0 {
            guarded(module, |module| module.on_writing(agent, writing, turn));
        }
    }

    /// The places where modules showed the piece, in module order.
    pub fn offer(&self, agent: &str, text: &str, is_final: bool, turn: &TurnContext) -> Vec<String> {
        let offer = |module| guarded(module, |module| module.on_speech_routed(agent, text, is_final, turn));
        self.0.iter().filter_map(offer).collect()
    }
}

fn guarded<T: Default>(module: &Arc<dyn Module>, call: impl FnOnce(&dyn Module) -> T) -> T {
    catch_unwind(AssertUnwindSafe(|| call(module.as_ref()))).unwrap_or_else(|_| {
        tracing::error!(module = module.name(), "a module panicked");
        T::default()
    })
}
