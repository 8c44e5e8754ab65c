//! A server's tool list, gathered a page at a time and within limits.

use mcpl_proto::{MAX_FRAME_BYTES, Tool, ToolsListResult, from_raw};

use crate::peer::Outcome;

const MAX_PAGES: usize = 1000;

#[derive(Default)]
pub(super) struct Listing {
    pub tools: Vec<Tool>,
    pages: usize,
    bytes: usize,
}

impl Listing {
    /// Takes the answer to a `tools/list`, and gives the cursor of the next page, if there is one.
    pub fn add(&mut self, outcome: Outcome) -> Result<Option<String>, String> {
        let raw = outcome.map_err(|error| error.to_string())?;
        self.pages += 1;
        self.bytes += raw.get().len();
        if self.pages > MAX_PAGES || self.bytes > MAX_FRAME_BYTES {
            return Err(format!("the list is over the limit of {MAX_PAGES} pages or 32 MiB"));
        }
        let page: ToolsListResult = from_raw(&raw).ok_or("the answer is not an object")?;
        self.tools.extend(page.tools.into_iter().filter(|tool| !tool.name.is_empty()));
        Ok(page.next_cursor.filter(|cursor| !cursor.is_empty()))
    }
}
