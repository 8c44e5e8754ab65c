//! The shape of a line that is too large or too complex to parse.

/// A line with nested values emptied and long strings blanked: enough to find the ids of a frame that is refused.
#[derive(Default)]
pub(crate) struct Outline {
    pub text: Vec<u8>,
    depth: usize,
    pub deepest: usize,
    /// An empty list or object counts as having one entry.
    pub entries: usize,
    pub objects: usize,
    is_batch: bool,
    /// Where in `text` the string being read starts, and its length so far.
    string: Option<(usize, usize)>,
    escaped: bool,
}

impl Outline {
    const MAX_BYTES: usize = 1 << 20;
    const MAX_STRING_BYTES: usize = 1024;

    pub fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.push(bytes);
        outline
    }

    pub fn push(&mut self, mut bytes: &[u8]) {
        while let Some((&byte, rest)) = bytes.split_first() {
            bytes = rest;
            match (self.string, byte) {
                (Some((start, length)), b'"') if !self.escaped => {
                    if length > Self::MAX_STRING_BYTES {
                        self.text.truncate(start);
                    }
                    self.string = None;
                    self.keep(byte);
                }
                (Some((start, length)), _) => {
                    self.escaped = !self.escaped && byte == b'\\';
                    self.string = Some((start, length.saturating_add(1)));
                    if length < Self::MAX_STRING_BYTES {
                        self.keep(byte);
                    } else if !self.escaped {
                        bytes = &bytes[memchr::memchr2(b'"', b'\\', bytes).unwrap_or(bytes.len())..];
                    }
                }
                (None, b'"') => {
                    self.keep(byte);
                    self.string = Some((self.text.len(), 0));
                }
                (None, b'[' | b'{') => {
                    self.is_batch |= self.text.is_empty() && byte == b'[';
                    self.keep(byte);
                    self.depth = self.depth.saturating_add(1);
                    self.deepest = self.deepest.max(self.depth);
                    self.entries = self.entries.saturating_add(1);
                    self.objects = self.objects.saturating_add(usize::from(byte == b'{'));
                }
                (None, b',') => {
                    self.entries = self.entries.saturating_add(1);
                    self.keep(byte);
                }
                (None, b']' | b'}') => {
                    self.depth = self.depth.saturating_sub(1);
                    self.keep(byte);
                }
                (None, _) if byte.is_ascii_whitespace() => {}
                (None, _) => self.keep(byte),
            }
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.depth <= 1 + usize::from(self.is_batch) && self.text.len() < Self::MAX_BYTES {
            self.text.push(byte);
        }
    }
}
