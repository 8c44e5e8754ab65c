//! The operator's terminal: lines in, the agent's replies out.
//!
//! All reading and writing happens on other threads, so a terminal that blocks never holds up an agent.

mod editor;
mod output;
mod pipe;
mod wrap;

use std::io::{IsTerminal, stdin, stdout};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use agent_core::{Module, TurnContext, Writing};
use tokio::sync::mpsc;

use self::output::{Output, Print};

/// The module's name, and the place that it names when it has shown a reply.
pub const NAME: &str = "terminal";

const LAST_OUTPUT_BOUND: Duration = Duration::from_secs(1);

/// Shows the replies to what the operator typed, and nothing else.
pub struct Terminal {
    output: Output,
    /// The current response as far as it has been shown, without white space. `None` where replies are shown whole.
    streamed: Option<Mutex<String>>,
}

impl Terminal {
    /// Takes over standard input and output. The receiver yields the operator's messages until the input ends.
    pub fn open() -> (Self, mpsc::Receiver<String>) {
        let (messages, input) = mpsc::channel(64);
        let (output, screen) = output::queue();
        let can_edit =
            stdin().is_terminal() && stdout().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb");
        let editor = can_edit.then(editor::Editor::new).and_then(Result::ok);
        let streamed = editor.is_some().then(Mutex::default);
        match editor {
            Some(editor) => editor.spawn(messages, output.clone(), screen),
            None => pipe::spawn(messages, screen),
        }
        (Self { output, streamed }, input)
    }

    /// Shows text that is not the agent's.
    pub fn print(&self, text: &str) {
        self.output.send(Print::Line, text);
    }

    /// Gives the terminal back as it was. A slow reader gets every reply if this `is_patient`.
    pub async fn close(&self, is_patient: bool) {
        let bound = if is_patient { Duration::MAX } else { LAST_OUTPUT_BOUND };
        let _ = tokio::time::timeout(bound, self.output.close()).await;
    }
}

impl Module for Terminal {
    fn name(&self) -> &str {
        NAME
    }

    fn shows_writing(&self) -> bool {
        self.streamed.is_some()
    }

    fn on_writing(&self, _agent: &str, writing: Writing<'_>, turn: &TurnContext) {
        if turn.opened_by.is_module(NAME) {
            self.show_writing(writing);
        }
    }

    fn on_speech_routed(&self, _agent: &str, text: &str, _is_final: bool, turn: &TurnContext) -> Option<String> {
        (turn.opened_by.is_module(NAME) && self.show_reply(text)).then(|| NAME.to_owned())
    }
}

impl Terminal {
    /// Shows a response as it is written, on a screen that can.
    pub fn show_writing(&self, writing: Writing<'_>) {
        let Some(streamed) = &self.streamed else { return };
        let mut streamed = streamed.lock().unwrap_or_else(PoisonError::into_inner);
        match writing {
            Writing::Text(text) => {
                if self.output.send(Print::Words, text) {
                    streamed.push_str(&squeeze(text));
                }
            }
            Writing::Finished => {
                self.output.send(Print::EndOfWords, "");
            }
            Writing::Discarded => {
                if !std::mem::take(&mut *streamed).is_empty() {
                    self.output.send(Print::EndOfWords, "");
                    self.output.send(Print::Line, "[the reply above was discarded]");
                }
            }
        }
    }

    /// Shows a finished piece unless it was streamed, and says whether it is now shown.
    pub fn show_reply(&self, text: &str) -> bool {
        self.output.works() && (self.take_streamed(text) || self.output.send(Print::Line, text))
    }

    /// Whether the piece is already on the screen. What was streamed up to its end is then forgotten.
    fn take_streamed(&self, piece: &str) -> bool {
        let Some(streamed) = &self.streamed else { return false };
        let mut streamed = streamed.lock().unwrap_or_else(PoisonError::into_inner);
        let rest = streamed.split_once(&squeeze(piece)).map(|(_, rest)| rest.to_owned());
        let was_streamed = rest.is_some();
        *streamed = rest.unwrap_or_default();
        was_streamed
    }
}

/// Routing trims and joins what the model wrote, so pieces are compared without their white space.
fn squeeze(text: &str) -> String {
    text.split_whitespace().collect()
}

#[cfg(test)]
mod tests;
