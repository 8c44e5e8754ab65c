//! Where a history is cut, and what outlasts the cut.
//!
//! Of the room that a request has for history, a summary takes at most an eighth. What the agent still needs takes at
//! most a half, and with the newest rows five eighths. So every cut frees at least a quarter.

use std::collections::BTreeMap;

use super::size;
use super::{Row, Summary};

pub struct Cutter<F> {
    /// In tokens.
    pub room: usize,
    pub recent_tokens: usize,
    /// Whether the latest response is the running turn's, so that the model has yet to act on its results.
    pub is_mid_turn: bool,
    /// Whether the agent must go on seeing a row word for word.
    pub is_needed: F,
}

impl<F: Fn(&Row) -> bool> Cutter<F> {
    /// The first of the newest rows, which stay. It never parts a call from its result.
    pub fn place(&self, rows: &[Row]) -> usize {
        let needed: usize = self.needed(rows, rows.len()).iter().map(size::of_row).sum();
        let mut left = self.recent_tokens.min(self.room / 3).min((self.room * 5 / 8).saturating_sub(needed));
        let recent = rows.iter().rev().take_while(|row| !matches!(row, Row::Summary(_)) && spend(&mut left, row));
        let place = rows.len() - recent.count();
        place + results(&rows[place..])
    }

    /// The window in which `summary` stands for the rows before `place`.
    pub fn window(&self, mut rows: Vec<Row>, place: usize, summary: Summary) -> Vec<Row> {
        let place = place.min(rows.len());
        let needed = self.needed(&rows, place);
        [Row::Summary(shortened(summary, self.room / 8))]
            .into_iter()
            .chain(needed)
            .chain(rows.split_off(place))
            .collect()
    }

    /// The needed rows before `place`, in order. If there are too many, the newest.
    fn needed(&self, rows: &[Row], place: usize) -> Vec<Row> {
        let (mut kept, mut left) = (BTreeMap::new(), self.room / 2);
        let response = rows.iter().rposition(Row::is_response).filter(|&at| self.is_mid_turn && at < place);
        if let Some(at) = response {
            let round = squeezed(&rows[at..=at + results(&rows[at + 1..])], self.room / 4);
            kept.extend((at..).zip(round).filter(|(_, row)| spend(&mut left, row)));
        }
        let needed = rows[..place].iter().enumerate().rev().filter(|(_, row)| (self.is_needed)(row));
        // Messages have the first claim, and the newest of them is cut short sooner than left out.
        let (messages, others): (Vec<_>, Vec<_>) = needed.partition(|(_, row)| matches!(row, Row::Message(..)));
        let mut needed = messages.into_iter().chain(others);
        if let Some((at, row)) = needed.next() {
            kept.extend((at..).zip(squeezed(std::slice::from_ref(row), left)).filter(|(_, row)| spend(&mut left, row)));
        }
        kept.extend(needed.filter(|(_, row)| spend(&mut left, row)).map(|(at, row)| (at, row.clone())));
        kept.into_values().collect()
    }
}

/// What stands for `rows` when no new summary can be had.
pub fn gap(rows: &[Row]) -> Summary {
    let text = if let Some(Row::Summary(earlier)) = rows.first() { earlier.text.clone() } else { String::new() };
    Summary { text, has_gap: true }
}

fn results(rows: &[Row]) -> usize {
    rows.iter().take_while(|row| row.is_result()).count()
}

/// Takes a row's size from `left`, if it fits.
fn spend(left: &mut usize, row: &Row) -> bool {
    left.checked_sub(size::of_row(row)).map(|rest| *left = rest).is_some()
}

/// All of the rows, cut short until they fit in `tokens`, or else none.
fn squeezed(rows: &[Row], tokens: usize) -> Vec<Row> {
    let clipped = |each| {
        let mut rows = rows.to_vec();
        rows.iter_mut().for_each(|row| size::clip(row, each));
        rows
    };
    let mut tries = std::iter::successors(Some(tokens), |&each| (each > 16).then_some(each * 3 / 4)).map(clipped);
    tries.find(|rows| rows.iter().map(size::of_row).sum::<usize>() <= tokens).unwrap_or_default()
}

fn shortened(mut summary: Summary, tokens: usize) -> Summary {
    while size::of_entry(&summary.entry()) > tokens && !summary.text.is_empty() {
        let shorter = (size::of_text(&summary.text).min(tokens) * 7 / 8).saturating_sub(8);
        summary = Summary { text: size::start_of(&summary.text, shorter).into(), has_gap: true };
    }
    summary
}
