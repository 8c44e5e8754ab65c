//! JSON's grammar as a state machine that can pause after any character.

use super::ArgsError;
use super::string::StringDecoder;

const MAX_DEPTH: u8 = 127;

/// A pull parser for one JSON object.
#[derive(Debug, Default)]
pub(super) struct Parser {
    state: State,
    string: StringDecoder,
    /// One bit for each open container, the innermost lowest: set for an array.
    containers: u128,
    depth: u8,
    offset: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    /// A key has been decoded in full.
    Key { top_level: bool },
    /// A string value begins.
    StringStart,
    /// A string value has been decoded in full.
    StringEnd,
    /// A `null` begins.
    Null,
    /// A value of another kind begins, named as in "a number".
    Other(&'static str),
}

impl Parser {
    /// Inside a string, consumes all of `input` if that stands for itself, and says whether it did.
    #[inline]
    pub(super) fn passes(&mut self, input: &str) -> bool {
        let passes = self.string.is_verbatim(input);
        self.offset = self.offset.saturating_add(if passes { input.len() } else { 0 });
        passes
    }

    /// Consumes one step's worth of `input`. The characters of keys and strings are appended to `out`.
    #[inline]
    pub(super) fn next(&mut self, input: &mut &str, out: &mut String) -> Result<Option<Event>, ArgsError> {
        let (used, step) = match (self.state, input.as_bytes().first()) {
            (State::InString { key }, _) => {
                let (used, closed) = self.string.read(input, out);
                (used, closed.map(|closed| closed.then(|| self.close_string(key))))
            }
            (_, Some(&byte)) => {
                let step = self.step(byte);
                (usize::from(step.is_ok()), step)
            }
            (_, None) => (0, Ok(None)),
        };
        self.offset = self.offset.saturating_add(used);
        *input = input.get(used..).unwrap_or_default();
        step.map_err(|problem| ArgsError::Syntax { problem, offset: self.offset })
    }

    /// Whether the input so far is a whole object, or nothing at all.
    pub(super) fn may_end(&self) -> bool {
        matches!(self.state, State::Done) || self.offset == 0
    }

    fn step(&mut self, byte: u8) -> Result<Option<Event>, &'static str> {
        self.state = match (self.state, byte) {
            (State::InNumber(number), _) => match number.after(byte) {
                Some(number) => State::InNumber(number),
                None if number.may_end() => {
                    self.state = State::AfterValue;
                    return self.step(byte);
                }
                None => return Err("expected a digit"),
            },
            (State::InLiteral([last]), _) if byte == *last => State::AfterValue,
            (State::InLiteral([next, rest @ ..]), _) if byte == *next => State::InLiteral(rest),
            (State::InLiteral(_), _) => return Err("expected `true`, `false` or `null`"),
            (state, b' ' | b'\t' | b'\n' | b'\r') => state,
            (State::Start, b'{') => self.open(false)?,
            (State::Start, _) => return Err("expected `{`"),
            (State::FirstKey, b'}') | (State::FirstItem, b']') => self.close(),
            (State::FirstKey | State::Key, b'"') => State::InString { key: true },
            (State::FirstKey | State::Key, _) => return Err("expected a key in double quotes"),
            (State::Colon, b':') => State::Value,
            (State::Colon, _) => return Err("expected `:`"),
            (State::FirstItem | State::Value, _) => return self.begin_value(byte).map(Some),
            (State::AfterValue, _) => match (self.containers & 1 == 1, byte) {
                (true, b',') => State::Value,
                (false, b',') => State::Key,
                (true, b']') | (false, b'}') => self.close(),
                (true, _) => return Err("expected `,` or `]`"),
                (false, _) => return Err("expected `,` or `}`"),
            },
            (State::Done | State::InString { .. }, _) => return Err("text after the closing brace"),
        };
        Ok(None)
    }

    fn begin_value(&mut self, byte: u8) -> Result<Event, &'static str> {
        let (state, event) = match byte {
            b'"' => (State::InString { key: false }, Event::StringStart),
            b'n' => (State::InLiteral(b"ull"), Event::Null),
            b't' => (State::InLiteral(b"rue"), Event::Other("a boolean")),
            b'f' => (State::InLiteral(b"alse"), Event::Other("a boolean")),
            b'{' => (self.open(false)?, Event::Other("an object")),
            b'[' => (self.open(true)?, Event::Other("an array")),
            b'-' => (State::InNumber(Number::Sign), Event::Other("a number")),
            _ => (State::InNumber(Number::Sign.after(byte).ok_or("expected a value")?), Event::Other("a number")),
        };
        self.state = state;
        Ok(event)
    }

    fn close_string(&mut self, key: bool) -> Event {
        self.state = if key { State::Colon } else { State::AfterValue };
        if key { Event::Key { top_level: self.depth == 1 } } else { Event::StringEnd }
    }

    fn open(&mut self, array: bool) -> Result<State, &'static str> {
        if self.depth == MAX_DEPTH {
            return Err("nesting deeper than 127 levels");
        }
        self.depth += 1;
        self.containers = self.containers << 1 | u128::from(array);
        Ok(if array { State::FirstItem } else { State::FirstKey })
    }

    fn close(&mut self) -> State {
        self.depth -= 1;
        self.containers >>= 1;
        if self.depth == 0 { State::Done } else { State::AfterValue }
    }
}

/// What the parser expects next, or is in the middle of.
#[derive(Clone, Copy, Debug, Default)]
enum State {
    #[default]
    Start,
    FirstKey,
    Key,
    Colon,
    FirstItem,
    Value,
    InString {
        key: bool,
    },
    InNumber(Number),
    /// Holds the letters still to come.
    InLiteral(&'static [u8]),
    AfterValue,
    Done,
}

/// The part of a number that was read last.
#[derive(Clone, Copy, Debug)]
enum Number {
    Sign,
    Zero,
    Integer,
    Point,
    Fraction,
    E,
    ExponentSign,
    Exponent,
}

impl Number {
    fn after(self, byte: u8) -> Option<Self> {
        Some(match (self, byte) {
            (Self::Sign, b'0') => Self::Zero,
            (Self::Sign | Self::Integer, b'0'..=b'9') => Self::Integer,
            (Self::Zero | Self::Integer, b'.') => Self::Point,
            (Self::Point | Self::Fraction, b'0'..=b'9') => Self::Fraction,
            (Self::Zero | Self::Integer | Self::Fraction, b'e' | b'E') => Self::E,
            (Self::E, b'+' | b'-') => Self::ExponentSign,
            (Self::E | Self::ExponentSign | Self::Exponent, b'0'..=b'9') => Self::Exponent,
            _ => return None,
        })
    }

    fn may_end(self) -> bool {
        matches!(self, Self::Zero | Self::Integer | Self::Fraction | Self::Exponent)
    }
}
