//! A thinking block as it streams. Newer models put their words before a call in one, and those are speech.

use serde_json::json;
use serde_json::value::to_raw_value;

use super::FORMAT;
use crate::provider::decode::{Fragment, Output};

/// What the API puts in the place of words that a response did not finish. The model did not write it.
const INTERRUPTED: &str = "This part of the response was interrupted before it finished.";

pub(super) struct ThinkingBlock {
    text: String,
    signature: String,
    is_speech: bool,
    /// The block that the speech goes to, and how many bytes of `text` it has.
    spoken: Option<(usize, usize)>,
}

impl ThinkingBlock {
    pub fn new(is_speech: bool) -> Self {
        Self { text: String::new(), signature: String::new(), is_speech, spoken: None }
    }

    pub fn add_text(&mut self, more: Option<String>, out: &mut Output) {
        out.reason(&mut self.text, more);
        if !INTERRUPTED.starts_with(&self.text) {
            self.speak(out);
        }
    }

    pub fn add_signature(&mut self, more: Option<String>, out: &mut Output) {
        out.reason(&mut self.signature, more);
    }

    /// Hands on the block itself, after any speech that it held.
    pub fn end(mut self, out: &mut Output) -> serde_json::Result<()> {
        if self.text != INTERRUPTED {
            self.speak(out);
        }
        // Thinking that was never signed would be rejected in every later request.
        if !self.signature.is_empty() {
            let data = to_raw_value(&json!({"type": "thinking", "thinking": self.text, "signature": self.signature}))?;
            out.reasoning(FORMAT, data);
        }
        Ok(())
    }

    fn speak(&mut self, out: &mut Output) {
        if !self.is_speech || self.text.is_empty() {
            return;
        }
        let (block, spoken) = self.spoken.get_or_insert_with(|| (out.new_block(), 0));
        out.text(*block, Fragment(self.text[*spoken..].into()));
        *spoken = self.text.len();
    }
}
