//! A server's tool list, gathered a page at a time and within limits.

use std::collections::HashSet;

use mcpl_proto::{MAX_FRAME_BYTES, Tool, ToolsListResult, code, from_raw};

use super::Failure;
use crate::RequestError;
use crate::peer::Outcome;

const MAX_PAGES: usize = 1000;

#[derive(Default)]
pub(super) struct Listing {
    pub tools: Vec<Tool>,
    /// The names on the pages so far.
    names: HashSet<String>,
    /// The cursors that were followed, in order.
    cursors: Vec<String>,
    bytes: usize,
}

impl Listing {
    /// Takes the answer to a `tools/list`, and gives the cursor of the next page, if there is one.
    ///
    /// An empty cursor is a real one. But some servers send it to mean "no more", and then refuse it or start again.
    pub fn add(&mut self, outcome: Outcome) -> Result<Option<String>, Failure> {
        let raw = match outcome {
            Ok(raw) => raw,
            Err(RequestError::Rejected(_)) if self.cursors.last().is_some_and(String::is_empty) => return Ok(None),
            Err(RequestError::Rejected(error)) if error.code == Some(code::METHOD_NOT_FOUND) => {
                return Err(Failure::permanent(error.to_string()));
            }
            Err(error) => return Err(Failure::temporary(error.to_string())),
        };
        self.bytes += raw.get().len();
        if self.cursors.len() >= MAX_PAGES || self.bytes > MAX_FRAME_BYTES {
            return Err(Failure::permanent(format!("the list is over the limit of {MAX_PAGES} pages or 32 MiB")));
        }
        let mut page: ToolsListResult =
            from_raw(&raw).ok_or_else(|| Failure::temporary("the answer is not an object".to_owned()))?;
        page.tools.retain(|tool| !tool.name.is_empty() && !self.names.contains(&tool.name));
        let is_repeat = |cursor: &String| page.tools.is_empty() && self.cursors.contains(cursor);
        let next_cursor = page.next_cursor.filter(|cursor| !is_repeat(cursor));
        self.names.extend(page.tools.iter().map(|tool| tool.name.clone()));
        self.tools.append(&mut page.tools);
        self.cursors.extend(next_cursor.clone());
        Ok(next_cursor)
    }
}
