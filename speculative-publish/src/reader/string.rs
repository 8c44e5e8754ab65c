//! The inside of a JSON string, decoded across any split.

use std::char::REPLACEMENT_CHARACTER;

/// Decodes from after an opening quote to the closing one, and is then ready for the next string.
#[derive(Debug, Default)]
pub(super) struct StringDecoder {
    escape: Escape,
    /// A high surrogate, kept back until it is known whether its other half follows.
    high: Option<u32>,
}

impl StringDecoder {
    /// Appends whole characters to `out`. Returns the bytes consumed, and whether the closing quote was among them.
    #[inline]
    pub(super) fn read(&mut self, input: &str, out: &mut String) -> (usize, Result<bool, &'static str>) {
        let bytes = input.as_bytes();
        let mut at = 0;
        // Finish an escape that the previous fragment began.
        while !matches!(self.escape, Escape::None) {
            let Some(&byte) = bytes.get(at) else { return (at, Ok(false)) };
            if let Err(problem) = self.continue_escape(byte, out) {
                return (at, Err(problem));
            }
            at += 1;
        }
        loop {
            match *bytes.get(at..).unwrap_or_default() {
                [] => return (at, Ok(false)),
                [b'"', ..] => {
                    self.drop_high(out);
                    return (at + 1, Ok(true));
                }
                [b'\\', b'u', a, b, c, d, ..] if let Some(unit) = code_unit([a, b, c, d]) => {
                    self.push_unit(unit, out);
                    at += 6;
                }
                [b'\\', letter, ..] if let Some(decoded) = short_escape(letter) => {
                    self.drop_high(out);
                    out.push(decoded);
                    at += 2;
                }
                // This escape is cut short or wrong, so go through it byte by byte.
                [b'\\', ..] => {
                    self.escape = Escape::Backslash;
                    return (at + 1, Ok(false));
                }
                [0..=0x1F, ..] => return (at, Err("a raw control character in a string (write a line break as \\n)")),
                _ => {
                    let end = end_of_plain_run(bytes, at);
                    self.drop_high(out);
                    out.push_str(input.get(at..end).unwrap_or_default());
                    at = end;
                }
            }
        }
    }

    /// Whether [`read`](Self::read) would only copy `input`.
    #[inline]
    pub(super) fn is_verbatim(&self, input: &str) -> bool {
        matches!(self.escape, Escape::None)
            && self.high.is_none()
            && end_of_plain_run(input.as_bytes(), 0) == input.len()
    }

    fn continue_escape(&mut self, byte: u8, out: &mut String) -> Result<(), &'static str> {
        self.escape = match self.escape {
            Escape::Hex { unit, digits } => {
                let unit = unit << 4 | char::from(byte).to_digit(16).ok_or("expected four hex digits after \\u")?;
                if digits < 3 {
                    Escape::Hex { unit, digits: digits + 1 }
                } else {
                    self.push_unit(unit, out);
                    Escape::None
                }
            }
            _ if byte == b'u' => Escape::Hex { unit: 0, digits: 0 },
            _ => {
                let decoded = short_escape(byte).ok_or("an unknown escape (write a backslash as \\\\)")?;
                self.drop_high(out);
                out.push(decoded);
                Escape::None
            }
        };
        Ok(())
    }

    #[inline]
    fn push_unit(&mut self, mut unit: u32, out: &mut String) {
        if let Some(high) = self.high.take_if(|_| (0xDC00..0xE000).contains(&unit)) {
            unit = 0x1_0000 + ((high & 0x3FF) << 10 | unit & 0x3FF);
        }
        self.drop_high(out);
        if (0xD800..0xDC00).contains(&unit) {
            self.high = Some(unit);
        } else {
            out.push(char::from_u32(unit).unwrap_or(REPLACEMENT_CHARACTER));
        }
    }

    #[inline]
    fn drop_high(&mut self, out: &mut String) {
        if self.high.is_some() {
            self.high = None;
            out.push(REPLACEMENT_CHARACTER);
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum Escape {
    #[default]
    None,
    Backslash,
    Hex {
        unit: u32,
        digits: u8,
    },
}

#[inline]
fn short_escape(letter: u8) -> Option<char> {
    // A table, since a branch on the letter would be mispredicted in any text with a mix of escapes.
    const DECODED: [u8; 256] = {
        let (mut table, pairs, mut at) = ([0; 256], b"\"\"\\\\//b\x08f\x0cn\nr\rt\t", 0);
        while at < pairs.len() {
            table[pairs[at] as usize] = pairs[at + 1];
            at += 2;
        }
        table
    };
    Some(DECODED[usize::from(letter)]).filter(|&decoded| decoded != 0).map(char::from)
}

#[inline]
fn code_unit(digits: [u8; 4]) -> Option<u32> {
    digits.into_iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
}

/// Where the first quote, backslash or control character is, from `at` on, or else the end.
///
/// Most runs are short, so it tests eight bytes at a time.
#[inline]
fn end_of_plain_run(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 0xFF;
    // Sets the top bit of the first byte that is less than `limit`, and of no byte before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
    let plain = |word: u64| (below(word, 0x20) | equal(word, b'"') | equal(word, b'\\')).trailing_zeros() as usize / 8;

    let long_at = at + 32;
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        match plain(u64::from_le_bytes(*word)) {
            8 => at += 8,
            length => return at + length,
        }
        if at == long_at {
            at += plain_blocks(bytes.get(at..).unwrap_or_default());
        }
    }
    // The bytes that are left, followed by zeroes, which end the run as any control character does.
    let rest = bytes.get(at..).unwrap_or_default();
    at + plain(match bytes.last_chunk() {
        Some(last) => u64::from_le_bytes(*last).unbounded_shr(8 * (8 - rest.len() as u32)),
        None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    })
}

/// How many bytes of a long run come in whole blocks, which the compiler tests as vectors. Inlined, it slows short runs.
#[inline(never)]
fn plain_blocks(bytes: &[u8]) -> usize {
    let is_plain =
        |block: &&[u8; 32]| block.iter().fold(true, |all, &b| all & (b >= 0x20) & (b != b'"') & (b != b'\\'));
    32 * bytes.as_chunks().0.iter().take_while(is_plain).count()
}
