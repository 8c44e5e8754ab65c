//! Lays out a reply word by word as it arrives, in rows narrower than the screen.

use std::mem::take;

use unicode_width::UnicodeWidthChar;

/// Each method returns the text to print next.
#[derive(Default)]
pub struct Wrapper {
    column: usize,
    /// The spaces before `word`.
    gap: usize,
    /// Held back until it is known whether it fits the row.
    word: String,
    word_width: usize,
}

impl Wrapper {
    pub fn words(&mut self, text: &str, columns: usize) -> String {
        let mut out = String::new();
        for c in text.chars() {
            let width = c.width().unwrap_or(0);
            // Scripts with wide characters have no spaces, and may break anywhere.
            if matches!(c, ' ' | '\t' | '\n') || width > 1 || self.word_width + width >= columns {
                self.place_word(columns, &mut out);
            }
            match c {
                ' ' => self.gap += 1,
                '\t' => self.gap += 4,
                '\n' => {
                    out.push('\n');
                    (self.column, self.gap) = (0, 0);
                }
                _ => {
                    self.word.push(c);
                    self.word_width += width;
                }
            }
        }
        out
    }

    /// Ends the reply.
    pub fn finish(&mut self, columns: usize) -> String {
        let mut out = String::new();
        self.place_word(columns, &mut out);
        out + self.end_row()
    }

    /// Puts other text on rows of its own. A reply under way goes on beneath it.
    pub fn line(&mut self, text: &str) -> String {
        format!("{}{text}\n", self.end_row())
    }

    fn end_row(&mut self) -> &'static str {
        self.gap = 0;
        if take(&mut self.column) > 0 { "\n" } else { "" }
    }

    fn place_word(&mut self, columns: usize, out: &mut String) {
        if self.word.is_empty() {
            return;
        }
        if self.column + self.gap + self.word_width >= columns {
            out.push_str(self.end_row());
        }
        out.extend(std::iter::repeat_n(' ', self.gap));
        out.push_str(&take(&mut self.word));
        self.column += take(&mut self.gap) + take(&mut self.word_width);
    }
}
