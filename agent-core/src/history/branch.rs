//! A running turn's own rows.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::budget::Share;
use super::{LoadedRow, cut};
use crate::store::Write;
use crate::store::format::{self, Row, RowKind, Visibility};
use crate::types::{ConversationId, RowId, notice};

pub(super) struct Branch {
    pub conversation: ConversationId,
    pub key: Arc<str>,
    /// Hidden ones too, since they all join the log.
    rows: Vec<Arc<LoadedRow>>,
    /// The positions of the rows that differ from the stored ones.
    unstored: BTreeSet<usize>,
    tokens: usize,
}

/// Which rows a summary is to stand for.
pub(super) struct BranchCut {
    /// The shown rows, each with its position in the branch.
    positions: Vec<usize>,
    pub older: Vec<Arc<LoadedRow>>,
    needed: std::collections::BTreeMap<usize, Row>,
}

impl Branch {
    /// `rows` are stored already, or are another turn's and need not be.
    pub fn new(conversation: ConversationId, rows: Vec<Arc<LoadedRow>>) -> Self {
        let tokens = rows.iter().map(|loaded| loaded.tokens).sum();
        Self { key: conversation.key(), conversation, rows, unstored: BTreeSet::new(), tokens }
    }

    pub fn rows(&self) -> &[Arc<LoadedRow>] {
        &self.rows
    }

    pub fn tokens(&self) -> usize {
        self.tokens
    }

    pub fn push(&mut self, row: Row) {
        let loaded = LoadedRow::new(RowId::default(), self.key.clone(), row);
        self.tokens += loaded.tokens;
        self.unstored.insert(self.rows.len());
        self.rows.push(loaded);
    }

    pub fn set_visibility(&mut self, at: usize, visibility: Visibility) {
        self.replace(at, self.rows[at].with_visibility(visibility));
    }

    fn replace(&mut self, at: usize, loaded: Arc<LoadedRow>) {
        self.tokens = self.tokens + loaded.tokens - self.rows[at].tokens;
        self.rows[at] = loaded;
        self.unstored.insert(at);
    }

    pub fn take_writes(&mut self, agent: &Arc<str>) -> Vec<Write> {
        let write =
            |at: usize| format::put(agent, &(self.conversation.clone(), format!("{at:08}")), Some(&self.rows[at].row));
        std::mem::take(&mut self.unstored).into_iter().map(write).collect()
    }

    /// Chooses the rows to summarise, so that the summary and the rest fit in `share.summarise_at`.
    pub fn plan_cut(&self, share: Share) -> BranchCut {
        let positions: Vec<usize> = (0..self.rows.len()).filter(|&at| self.rows[at].row.is_shown()).collect();
        let mut shown: Vec<_> = positions.iter().map(|&at| self.rows[at].clone()).collect();
        let room = share.summarise_at - share.summary;
        let needed = cut::needed(&shown, room * 4 / 5);
        let needed_tokens: usize = needed.values().map(|row| super::size::of_entry(&row.entry)).sum();
        let first_recent = cut::first_recent(&shown, share.recent.min(room.saturating_sub(needed_tokens)));
        let earlier_summary = shown.iter().rposition(|loaded| loaded.row.kind == RowKind::Summary);
        shown.truncate(first_recent.max(earlier_summary.map_or(0, |at| at + 1)));
        BranchCut { positions, older: shown, needed }
    }

    /// Puts a summary ahead of the rows that stay.
    pub fn cut(&mut self, mut plan: BranchCut, summary: &str, has_gap: bool, now: jiff::Timestamp) {
        for (index, &at) in plan.positions[..plan.older.len()].iter().enumerate() {
            match plan.needed.remove(&index) {
                // Its text may have been cut short, so a new stamp marks the history as changed.
                Some(row) => {
                    let row = Row { stamp: fastrand::u32(..), ..row };
                    self.replace(at, LoadedRow::new(RowId::default(), self.key.clone(), row));
                }
                None => self.set_visibility(at, Visibility::Summarised),
            }
        }
        self.push(Row::line(RowKind::Summary, notice::history_summary(summary, has_gap), now));
        self.rows.rotate_right(1);
        self.unstored = (0..self.rows.len()).collect();
    }
}
