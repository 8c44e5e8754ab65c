//! Chat completions: which call a fragment belongs to. Servers leave out, repeat and reuse both indexes and ids.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::model::{Event, Opaque};
use crate::provider::decode::{Fragment, Output};

#[derive(Deserialize)]
pub(super) struct CallDelta {
    index: Option<i64>,
    id: Option<String>,
    function: Option<Function>,
    extra_content: Option<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
struct Function {
    name: Option<String>,
    arguments: Option<Arguments>,
}

/// A string, or from some servers the whole object.
#[derive(Default, Deserialize)]
#[serde(try_from = "Box<RawValue>")]
struct Arguments(Fragment);

impl TryFrom<Box<RawValue>> for Arguments {
    type Error = serde_json::Error;

    fn try_from(json: Box<RawValue>) -> serde_json::Result<Self> {
        let json = json.get();
        Ok(Self(if json.starts_with('{') { Fragment(json.into()) } else { serde_json::from_str(json)? }))
    }
}

/// The calls of one response. The other fields hold places in `all`.
#[derive(Default)]
pub(super) struct Calls {
    all: Vec<Call>,
    by_index: HashMap<i64, usize>,
    by_id: HashMap<String, usize>,
    unfinished: Vec<usize>,
}

impl Calls {
    /// Returns whether the delta started a call.
    pub fn apply(&mut self, delta: CallDelta, format: &str, out: &mut Output) -> bool {
        let function = delta.function.unwrap_or_default();
        let (id, name) = (delta.id.unwrap_or_default(), function.name.unwrap_or_default());
        let Arguments(arguments) = function.arguments.unwrap_or_default();
        let known = self.find(delta.index, &id).filter(|&place| self.all[place].goes_on_with(&id, &name, &arguments));
        let place = known.unwrap_or_else(|| {
            self.unfinished.push(self.all.len());
            self.all.push(Call::default());
            self.all.len() - 1
        });
        self.by_index.extend(delta.index.map(|index| (index, place)));
        let call = &mut self.all[place];
        if call.id.is_empty() && !id.is_empty() {
            self.by_id.insert(id.clone(), place);
            call.id = id;
        }
        call.nesting.read(&arguments.0);
        call.held.push(arguments);
        call.extra = delta.extra_content.or(call.extra.take());
        let starts = call.block.is_none() && !name.is_empty();
        if starts {
            call.name = name;
        }
        if !call.name.is_empty() {
            call.flush(format, out);
        }
        starts
    }

    /// Hands on calls that never got a name, so that the model is told that they failed.
    pub fn end(&mut self, format: &str, out: &mut Output) {
        for call in self.all.iter_mut().filter(|call| call.held.iter().any(|fragment| !fragment.0.is_empty())) {
            call.flush(format, out);
        }
    }

    fn find(&mut self, index: Option<i64>, id: &str) -> Option<usize> {
        if let Some(index) = index {
            return self.by_index.get(&index).copied();
        }
        while self.unfinished.pop_if(|place| self.all[*place].nesting.closed).is_some() {}
        self.by_id.get(id).or(self.unfinished.last()).copied().or(self.all.len().checked_sub(1))
    }
}

#[derive(Default)]
struct Call {
    id: String,
    name: String,
    block: Option<usize>,
    nesting: Nesting,
    /// What has not been handed on, which is nothing once the name is known.
    held: Vec<Fragment>,
    extra: Option<Box<RawValue>>,
}

impl Call {
    fn goes_on_with(&self, id: &str, name: &str, arguments: &Fragment) -> bool {
        let differs = |old: &str, new: &str| !old.is_empty() && !new.is_empty() && old != new;
        // A name after whole arguments is a second call to the same tool, unless the server only repeats itself.
        let only_repeats = id == self.id && !id.is_empty() && arguments.0.is_empty();
        let starts_over = self.nesting.closed && !self.name.is_empty() && !name.is_empty() && !only_repeats;
        !differs(&self.id, id) && !differs(&self.name, name) && !starts_over
    }

    fn flush(&mut self, format: &str, out: &mut Output) {
        let block = *self.block.get_or_insert_with(|| out.start_call(&self.id, self.name.clone()));
        self.held.drain(..).for_each(|fragment| out.arguments(block, fragment));
        if let Some(data) = self.extra.take() {
            out.events.push_back(Event::Opaque { block, opaque: Opaque { format: format.into(), data } });
        }
    }
}

/// Just enough of JSON to see an object close.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
    closed: bool,
}

impl Nesting {
    fn read(&mut self, text: &[u8]) {
        for byte in text {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => {
                    self.depth = self.depth.saturating_sub(1);
                    self.closed |= self.depth == 0;
                }
                _ => {}
            }
        }
    }
}
