//! Surfaces that live in the host's process, such as a terminal.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::cause::OpenedBy;
use crate::model::ToolDefinition;

const SLOW_CALL: Duration = Duration::from_millis(100);

/// A surface that may show an agent's plain speech and give it tools. It writes to an agent through
/// [`Handle::post`](crate::Handle::post).
///
/// The agent's task calls these methods, so they should only enqueue. A panic is caught and logged.
pub trait Module: Send + Sync + 'static {
    /// The name that its posts carry, and by which it knows the turns that it opened.
    fn name(&self) -> &str;

    /// Offers a finished piece of plain speech, once, before any post. A module that showed it names the place, and
    /// the agent's receipt says so. `is_final` is true for speech after the turn's last tool call.
    fn on_speech_routed(&self, _agent: &str, _text: &str, _is_final: bool, _turn: &TurnContext) -> Option<String> {
        None
    }

    /// All that a completed turn said and did not keep private. It has no effect on routing.
    fn on_agent_speech(&self, _agent: &str, _text: &str, _turn: &TurnContext) {}

    /// Whether to call [`on_writing`](Self::on_writing). Words shown that way cannot be made private afterwards, so
    /// the agent is first told that this module shows them.
    fn shows_writing(&self) -> bool {
        false
    }

    /// Plain speech as the model writes it, in turns that this module opened, in the `locus` and `locked` modes.
    fn on_writing(&self, _agent: &str, _writing: Writing<'_>, _turn: &TurnContext) {}

    /// Asked once, at the start. The model sees each as `<module>--<tool>`.
    fn tools(&self) -> Vec<ToolDefinition> {
        Vec::new()
    }

    /// Runs one of [`tools`](Self::tools). `arguments` is a JSON object, and either text goes to the model.
    fn call_tool<'a>(
        &'a self,
        _agent: &'a str,
        tool: &'a str,
        _arguments: &'a RawValue,
    ) -> BoxFuture<'a, Result<String, String>> {
        Box::pin(async move { Err(format!("{} has no tool named {tool}", self.name())) })
    }
}

/// A step in the plain speech of a response that is being written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writing<'a> {
    /// More of its text.
    Text(&'a str),
    /// The response is whole; its pieces are offered next.
    Finished,
    /// The response broke off, was refused or turned out to be private; its text will not be offered.
    Discarded,
}

/// Which turn speech belongs to, and what opened it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TurnContext {
    /// The turn's id, as in traces.
    pub turn_id: String,
    /// Its causes.
    pub opened_by: OpenedBy,
}

pub(crate) struct Modules(Vec<Loaded>);

pub(crate) struct Loaded {
    module: Arc<dyn Module>,
    pub name: String,
    pub tools: Vec<ToolDefinition>,
}

impl Modules {
    pub fn new(modules: Vec<Arc<dyn Module>>) -> Self {
        let load = |module: Arc<dyn Module>| {
            let loaded = Loaded { name: module.name().into(), tools: Vec::new(), module };
            Loaded { tools: loaded.call(|module| module.tools()), ..loaded }
        };
        Self(modules.into_iter().map(load).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Loaded> {
        self.0.iter()
    }

    /// The module that opened the turn, if it shows words as they are written.
    pub fn live(&self, opened_by: &OpenedBy) -> Option<&Loaded> {
        self.iter().find(|loaded| opened_by.is_module(&loaded.name) && loaded.call(|module| module.shows_writing()))
    }

    /// The places where modules showed the piece, in module order.
    pub fn offer(&self, agent: &str, text: &str, is_final: bool, turn: &TurnContext) -> Vec<String> {
        self.iter()
            .filter_map(|loaded| loaded.call(|module| module.on_speech_routed(agent, text, is_final, turn)))
            .collect()
    }

    pub fn turn_spoke(&self, agent: &str, text: &str, turn: &TurnContext) {
        self.iter().for_each(|loaded| loaded.call(|module| module.on_agent_speech(agent, text, turn)));
    }
}

impl Loaded {
    pub fn call<T: Default>(&self, call: impl FnOnce(&dyn Module) -> T) -> T {
        let began = Instant::now();
        let answer = catch_unwind(AssertUnwindSafe(|| call(&*self.module))).map_err(|_| self.panicked());
        if began.elapsed() > SLOW_CALL {
            tracing::warn!(module = self.name, "a module held up an agent for {} ms", began.elapsed().as_millis());
        }
        answer.unwrap_or_default()
    }

    pub async fn call_tool(&self, agent: &str, tool: &str, arguments: &RawValue) -> Result<String, String> {
        let call = AssertUnwindSafe(async { self.module.call_tool(agent, tool, arguments).await });
        call.catch_unwind().await.unwrap_or_else(|_| Err(self.panicked()))
    }

    fn panicked(&self) -> String {
        tracing::error!(module = self.name, "a module panicked");
        "The tool's module failed, so the call's outcome is unknown.".into()
    }
}
