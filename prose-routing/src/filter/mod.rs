//! Keeps text that is not for people out of a model's speech, while the model is still writing.

mod markup;
mod position;
mod skip;

use self::markup::{Markup, Miss};
use self::position::Position;
use self::skip::Skip;

/// Takes one response's text in fragments, and gives the part that may be spoken.
///
/// It removes:
///
/// - reasoning such as `<think>…</think>`, and tool calls that a local model wrote as text. One that is never closed
///   runs to the end of the response;
/// - a header or a notice of the host's at the start of a line;
/// - a line that says only `NO_REPLY`.
///
/// A removal at the start of a line takes the blank space after it too. All other text passes unchanged, and so does
/// anything in inline code or a code fence. Text is held back only while it could be the start of something to remove,
/// and the result is the same however the text is split.
///
/// ```
/// let mut filter = prose_routing::SpeechFilter::default();
/// assert_eq!(filter.push("<thi"), "");
/// assert_eq!(filter.push("nk>Keep it short.</think>\n\nIt is"), "It is");
/// assert_eq!(filter.push(" four. 4 <"), " four. 4 ");
/// assert_eq!(filter.finish(), "<");
/// ```
#[derive(Clone, Debug, Default)]
pub struct SpeechFilter {
    /// Text that cannot be judged until more has come. It is short, so judging it again keeps the time linear.
    undecided: String,
    position: Position,
    skip: Option<Skip>,
}

impl SpeechFilter {
    /// Takes the next fragment, and gives what may be spoken now.
    pub fn push(&mut self, fragment: &str) -> String {
        self.undecided.push_str(fragment);
        self.decide(false)
    }

    /// Ends the text, and gives what was held back in vain. The filter is then ready for another text.
    pub fn finish(&mut self) -> String {
        std::mem::take(self).decide(true)
    }

    fn decide(&mut self, is_complete: bool) -> String {
        let text = std::mem::take(&mut self.undecided);
        let mut rest = text.as_str();
        let mut speech = String::new();
        while let Some(length) = self.step(rest, is_complete, &mut speech) {
            rest = &rest[length..];
        }
        self.undecided = rest.to_owned();
        speech
    }

    /// Judges the start of `text`, and says how many bytes that used up. `None` means that it needs more text.
    fn step(&mut self, text: &str, is_complete: bool, speech: &mut String) -> Option<usize> {
        let next = text.chars().next()?;
        if let Some(skip) = self.skip {
            let (length, remaining) = skip.advance(text)?;
            self.skip = remaining;
            if remaining.is_none() && !matches!(skip, Skip::Blank) && self.position.is_line_start() {
                self.skip = Some(Skip::Blank);
            }
            return Some(length);
        }
        self.position.look_at(next);
        if !self.position.is_in_code() {
            match markup::recognise(text, self.position.is_line_start(), is_complete) {
                Ok(Markup { length, skip }) => {
                    self.skip = Some(skip);
                    return Some(length);
                }
                Err(Miss::NeedsMore) => return None,
                Err(Miss::Ordinary) => {}
            }
        }
        self.position.pass(next);
        speech.push(next);
        Some(next.len_utf8())
    }
}
