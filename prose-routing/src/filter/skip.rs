//! Finds the end of something that is being removed.

/// What is left to remove.
#[derive(Clone, Copy, Debug)]
pub enum Skip {
    /// The opening was all of it.
    Nothing,
    /// Everything up to and including one of these.
    Through(&'static [&'static str]),
    /// Spaces and line breaks.
    Blank,
    /// The rest of a header: up to its closing bracket, or else to the end of the line.
    Header(Nesting),
    /// The rest of a JSON object.
    Json(Nesting),
}

impl Skip {
    /// Removes the start of `text`. Gives how many bytes went and what is left to remove, or `None` if it needs more.
    pub fn advance(self, text: &str) -> Option<(usize, Option<Self>)> {
        let next = text.chars().next()?;
        let remaining = match self {
            Self::Nothing => return Some((0, None)),
            Self::Through(ends) => {
                if let Some(end) = ends.iter().find(|end| text.starts_with(**end)) {
                    return Some((end.len(), None));
                }
                if ends.iter().any(|end| end.starts_with(text)) {
                    return None;
                }
                Some(self)
            }
            Self::Blank if next.is_whitespace() => Some(self),
            Self::Blank => return Some((0, None)),
            Self::Header(_) if next == '\n' => None,
            Self::Header(nesting) => nesting.after(next).map(Self::Header),
            Self::Json(nesting) => nesting.after(next).map(Self::Json),
        };
        Some((next.len_utf8(), remaining))
    }
}

/// A place inside brackets, where those in JSON strings do not count.
#[derive(Clone, Copy, Debug)]
pub struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    pub const OUTERMOST: Self = Self { depth: 1, is_in_string: false, is_escaped: false };

    /// `None` once the outermost bracket has closed.
    fn after(mut self, next: char) -> Option<Self> {
        match next {
            _ if self.is_escaped => self.is_escaped = false,
            '\\' if self.is_in_string => self.is_escaped = true,
            '"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            '[' | '{' => self.depth += 1,
            ']' | '}' => self.depth -= 1,
            _ => {}
        }
        (self.depth > 0).then_some(self)
    }
}
