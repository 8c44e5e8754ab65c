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
            let rest = bytes.get(at..).unwrap_or_default();
            match *rest {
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
                    let end = at + plain_run(rest);
                    self.drop_high(out);
                    out.push_str(input.get(at..end).unwrap_or_default());
                    at = end;
                }
            }
        }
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
    Some(match letter {
        b'"' | b'\\' | b'/' => char::from(letter),
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => return None,
    })
}

#[inline]
fn code_unit(digits: [u8; 4]) -> Option<u32> {
    digits.into_iter().try_fold(0, |unit, digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
}

/// How many bytes come before the first quote, backslash or control character.
///
/// Tests eight bytes at a time. Runs are mostly too short to repay a vector search, which would also need a second
/// pass for the control characters.
#[inline]
fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 0xFF;
    // Sets the top bit of the first byte that is less than `limit`, and of no byte before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let equal = |word: u64, byte: u8| below(word ^ (ONES * u64::from(byte)), 1);

    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = below(word, 0x20) | equal(word, b'"') | equal(word, b'\\');
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, ..0x20 | b'"' | b'\\')).count()
}
