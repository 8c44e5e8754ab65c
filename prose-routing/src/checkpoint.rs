//! Storing a turn as rows, so that a commit before each post costs the same however many came before.

use serde::{Deserialize, Serialize};

use crate::turn::Written;
use crate::{Piece, Turn};

/// What to store of a turn, in one commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint<D> {
    /// The turn without its rows. It replaces the last one.
    pub head: Turn<D>,
    /// The rows that are new or have changed, each under a key of its own.
    pub rows: Vec<(String, TurnRow<D>)>,
}

/// One row of a stored turn.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TurnRow<D>(Row<D>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Row<D> {
    Piece(Piece<D>),
    Written(Written<D>),
}

impl<D: Clone> Turn<D> {
    /// What has changed since the last call.
    pub fn checkpoint(&mut self) -> Checkpoint<D> {
        let mut ledger = std::mem::take(&mut self.ledger);
        let mut written = std::mem::take(&mut self.written);
        let mut rows = Vec::new();
        for (index, piece) in ledger.take_changes() {
            rows.push((format!("piece:{index:08}"), TurnRow(Row::Piece(piece.clone()))));
        }
        for (index, text) in written.take_changes() {
            rows.push((format!("written:{index:08}"), TurnRow(Row::Written(text.clone()))));
        }
        let head = self.clone();
        self.ledger = ledger;
        self.written = written;
        Checkpoint { head, rows }
    }

    /// Makes the next checkpoint hold every row, as for a turn that was stored whole.
    pub fn mark_unstored(&mut self) {
        self.ledger.mark_all_changed();
        self.written.mark_all_changed();
    }

    /// Gives a stored head one of its rows back. Restore them in the order of their keys.
    pub fn restore(&mut self, TurnRow(row): TurnRow<D>) {
        match row {
            Row::Piece(piece) => self.ledger.restore(piece),
            Row::Written(text) => self.written.restore(text),
        }
    }
}
