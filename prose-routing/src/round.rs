//! What routing needs to know of one model response: its pieces and its sends.

use serde::{Deserialize, Serialize};

/// One tool call of a response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call<'a> {
    /// The tool's name.
    pub name: &'a str,
    /// Whether the tool posts to a channel. See [`is_send_tool`].
    pub is_send: bool,
}

/// Where a send tool may have posted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sent<D> {
    /// There. It holds speech whose destination is equal.
    To(D),
    /// The host cannot tell where. It holds all speech.
    Anywhere,
}

/// One block of a model response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Block<'a> {
    /// Plain speech.
    Text(&'a str),
    /// Reasoning, which does not end a piece.
    Thinking,
    /// A tool call, which does.
    ToolCall,
}

/// Splits a response into pieces: the text between tool calls, joined by newlines and trimmed, unless blank.
pub fn split_pieces<'a>(blocks: impl IntoIterator<Item = Block<'a>>) -> Vec<String> {
    let mut pieces = Vec::new();
    let mut run = Vec::new();
    for block in blocks.into_iter().chain([Block::ToolCall]) {
        match block {
            Block::Text(text) => run.push(text),
            Block::Thinking => {}
            Block::ToolCall => {
                pieces.extend(spoken(&run.join("\n")));
                run.clear();
            }
        }
    }
    pieces
}

/// One piece while it is being written. What it yields joins up to what [`split_pieces`] makes of the same blocks,
/// once the blank ones are left out.
#[derive(Debug, Default)]
pub struct PieceText {
    /// The block of the latest word, and the white space that has followed it there.
    last_word: Option<(usize, String)>,
    /// A later block that has only white space so far.
    blank: (usize, String),
}

impl PieceText {
    /// Whether it has yielded nothing yet.
    pub fn is_blank(&self) -> bool {
        self.last_word.is_none()
    }

    /// Takes more of a text block, and yields what is now sure to be in the piece. White space waits for a word.
    pub fn push(&mut self, block: usize, text: &str) -> Option<String> {
        if self.blank.0 != block {
            self.blank = (block, String::new());
        }
        let (words, space) = text.split_at(text.trim_end().len());
        let sure = match &mut self.last_word {
            Some((at, gap)) if *at == block && words.is_empty() => {
                gap.push_str(space);
                return None;
            }
            _ if words.is_empty() => {
                self.blank.1.push_str(space);
                return None;
            }
            Some((at, gap)) if *at == block => format!("{gap}{words}"),
            Some((_, gap)) => format!("{gap}\n{}{words}", self.blank.1),
            None => words.trim_start().to_owned(),
        };
        self.last_word = Some((block, space.to_owned()));
        Some(sure)
    }
}

/// Whether the tool posts to a channel: `channel_publish`, or a server's send tool, named `<prefix>--<tool>`.
pub fn is_send_tool(name: &str) -> bool {
    match name.rsplit_once("--") {
        Some((_, tool)) => matches!(tool, "send_message" | "reply_message" | "send_dm" | "say" | "whisper"),
        None => name == "channel_publish",
    }
}

impl<D: Eq> Sent<D> {
    pub(crate) fn holds(&self, destination: Option<&D>) -> bool {
        match self {
            Self::To(there) => destination == Some(there),
            Self::Anywhere => true,
        }
    }
}

fn spoken(text: &str) -> Option<String> {
    let text = text.trim();
    (!text.is_empty()).then(|| text.to_owned())
}
