//! Works out what each old window did.
//!
//! Format 1 changed a history by appending a copy of all the rows that were still shown. Format 2 keeps each row once,
//! so a rewind must be traced to the rows that it hid, and a cut to the row at which it fell.

use std::collections::VecDeque;

use super::old;
use crate::types::{Audience, MessageId, RowId, digest};

/// More than any window held.
const MOST_MARKS: usize = 100_000;

/// What matters of a row here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Message(MessageId),
    Notice,
    /// With a digest of its blocks.
    Response([u8; 16]),
    Result,
    Rewound,
}

/// What matters of a window.
pub struct OldWindow {
    pub summary: Option<old::Summary>,
    shapes: Vec<Shape>,
    /// The lines that rewinds have left since its last response.
    rewound_lines: Vec<String>,
}

/// The newest rows of the history so far, less the responses that have been rewound and what they brought.
#[derive(Default)]
pub struct Marks(VecDeque<Mark>);

pub struct Mark {
    pub id: RowId,
    pub audience: Audience,
    pub shape: Shape,
    /// Set for a message that some rewind hid, perhaps a later one.
    pub is_hidden: bool,
}

/// What a window did by rewinding.
pub struct Rewind {
    /// Responses, with the results and notices that they brought. A message says itself whether it is hidden.
    pub hidden: Vec<Mark>,
    pub lines: Vec<String>,
}

impl Shape {
    pub fn of(row: &old::Row) -> Option<Self> {
        match row {
            old::Row::Message(id, _) => Some(Self::Message(*id)),
            old::Row::Entry(old::Entry::User(_)) => Some(Self::Notice),
            old::Row::Entry(old::Entry::Assistant(blocks)) => Some(Self::Response(digest(blocks))),
            old::Row::Entry(old::Entry::ToolResult { .. }) => Some(Self::Result),
            old::Row::Rewound(_) => Some(Self::Rewound),
            old::Row::Epoch(_) | old::Row::TurnEnd(_) | old::Row::Window(_) | old::Row::Summary(_) => None,
        }
    }

    fn is_response(&self) -> bool {
        matches!(self, Self::Response(_))
    }

    fn is_message(&self) -> bool {
        matches!(self, Self::Message(_))
    }
}

impl OldWindow {
    pub fn new(rows: Vec<old::Row>) -> Self {
        let shapes = rows.iter().filter_map(Shape::of).collect();
        let mut window = Self { summary: None, shapes, rewound_lines: Vec::new() };
        for row in rows {
            match row {
                old::Row::Summary(summary) => window.summary = Some(summary),
                old::Row::Rewound(line) => window.rewound_lines.push(line),
                old::Row::Entry(old::Entry::Assistant(_)) => window.rewound_lines.clear(),
                _ => {}
            }
        }
        window
    }
}

impl Marks {
    pub fn push(&mut self, mark: Mark) {
        if self.0.len() == MOST_MARKS {
            self.0.pop_front();
        }
        self.0.push_back(mark);
    }

    /// A rewind took the newest responses away, and left a line for each. Any that follow the window's last are gone.
    pub fn rewind_to(&mut self, window: &OldWindow) -> Rewind {
        let most = window.rewound_lines.len();
        let responses = (0..self.0.len()).rev().filter(|&place| self.0[place].shape.is_response());
        let newest_responses: Vec<_> = responses.take(most + 1).collect();
        let kept = newest_responses.iter().position(|&place| self.is_last_response_of(window, place));
        let since = kept.map_or(0, |kept| newest_responses[kept]);
        let old_lines = self.0.range(since..).filter(|mark| mark.shape == Shape::Rewound).count();
        let lines = window.rewound_lines.get(old_lines..).unwrap_or_default().to_vec();

        let gone = kept.unwrap_or(newest_responses.len()).min(lines.len());
        let Some(&first_gone) = newest_responses[..gone].last() else { return Rewind { hidden: Vec::new(), lines } };
        let outlasts = |mark: &Mark| mark.shape.is_message() || mark.shape == Shape::Rewound;
        let (outlasting, hidden): (Vec<_>, _) = self.0.split_off(first_gone).into_iter().partition(outlasts);
        self.0.extend(outlasting);
        Rewind { hidden, lines }
    }

    /// The first row that the window shows: it has the newest responses, and some of the rows that led up to them.
    pub fn start_of(&self, window: &OldWindow) -> Option<RowId> {
        let responses = window.shapes.iter().filter(|shape| shape.is_response()).count();
        let newest_responses = (0..self.0.len()).rev().filter(|&place| self.0[place].shape.is_response());
        let shown: Vec<_> = newest_responses.take(responses).collect();
        if shown.len() < responses {
            // A fork's window still has some of what it copied.
            return self.0.front().map(|mark| mark.id);
        }
        let first_response = shown.last().copied().unwrap_or(self.0.len());
        let leading = window.shapes.iter().take_while(|shape| !shape.is_response()).count();
        let can_lead = |mark: &&Mark| !mark.shape.is_response() && mark.shape != Shape::Result;
        let earlier = self.0.range(..first_response).rev().filter(|mark| !mark.is_hidden);
        let first_leading = earlier.take_while(can_lead).take(leading).last();
        first_leading.or(self.0.get(first_response)).map(|mark| mark.id)
    }

    /// Two responses can have the same words, so the message before each is compared too.
    fn is_last_response_of(&self, window: &OldWindow, place: usize) -> bool {
        let Some(last) = window.shapes.iter().rposition(Shape::is_response) else { return false };
        let theirs = window.shapes[..last].iter().copied().rfind(Shape::is_message);
        let was_shown = |mark: &Mark| !mark.is_hidden || window.shapes.contains(&mark.shape);
        let is_candidate = |mark: &&Mark| mark.shape.is_message() && was_shown(mark);
        let ours = || self.0.range(..place).rfind(is_candidate).map(|mark| mark.shape);
        self.0[place].shape == window.shapes[last] && (theirs.is_none() || theirs == ours())
    }
}
