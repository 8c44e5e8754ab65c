//! A host's modules, called so that none can bring a turn down.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{AnyTool, Module, TurnContext};
use crate::types::{Message, OpenedBy};

const SLOW_CALL: Duration = Duration::from_millis(100);

pub(crate) struct Modules(Vec<LoadedModule>);

pub(crate) struct LoadedModule {
    module: Arc<dyn Module>,
    pub name: Arc<str>,
    /// Each with the name that a recipe calls it by.
    pub tools: Vec<(String, AnyTool)>,
}

impl Modules {
    pub fn new(modules: impl IntoIterator<Item = Arc<dyn Module>>) -> Self {
        Self(modules.into_iter().map(LoadedModule::new).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = &LoadedModule> {
        self.0.iter()
    }

    /// The module that opened the turn, if it shows words as they are written.
    pub fn live(&self, opened_by: &OpenedBy) -> Option<&LoadedModule> {
        self.iter().find(|loaded| opened_by.is_module(&loaded.name) && loaded.call(|module| module.shows_writing()))
    }

    /// The places where modules showed the piece, in module order.
    pub fn offer(&self, agent: &str, text: &str, is_final: bool, turn: &TurnContext) -> Vec<String> {
        let offer = |loaded: &LoadedModule| loaded.call(|module| module.on_speech_routed(agent, text, is_final, turn));
        self.iter().filter_map(offer).collect()
    }

    pub fn turn_spoke(&self, agent: &str, text: &str, turn: &TurnContext) {
        self.iter().for_each(|loaded| loaded.call(|module| module.on_agent_speech(agent, text, turn)));
    }

    /// The queue in which the first module that wants the message keeps it.
    pub fn divert(&self, message: &Message) -> Option<Arc<str>> {
        let divert =
            |loaded: &LoadedModule| Some(shelf_queue(&loaded.name, &loaded.call(|module| module.divert(message))?));
        self.iter().find_map(divert)
    }
}

impl LoadedModule {
    fn new(module: Arc<dyn Module>) -> Self {
        let mut loaded = Self { name: module.name().into(), tools: Vec::new(), module };
        let prefix =
            if loaded.call(|module| module.prefixes_tools()) { format!("{}--", loaded.name) } else { String::new() };
        let named = |tool: AnyTool| (format!("{prefix}{}", tool.definition().name), tool);
        loaded.tools = loaded.call(|module| module.tools()).into_iter().map(named).collect();
        loaded
    }

    pub fn call<T: Default>(&self, call: impl FnOnce(&dyn Module) -> T) -> T {
        let began = Instant::now();
        let answer = catch_unwind(AssertUnwindSafe(|| call(&*self.module)));
        if answer.is_err() {
            tracing::error!(module = &*self.name, "a module panicked");
        }
        if began.elapsed() > SLOW_CALL {
            tracing::warn!(module = &*self.name, "a module held up an agent for {} ms", began.elapsed().as_millis());
        }
        answer.unwrap_or_default()
    }
}

pub(super) fn shelf_queue(module: &str, shelf: &str) -> Arc<str> {
    format!("shelf:{module}:{shelf}").into()
}
