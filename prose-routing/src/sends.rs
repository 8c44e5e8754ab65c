//! Words that a tool sends. They are in the same ledger as plain speech, and the tool's result tells their fate.

use crate::{Delivery, Fate, Form, Piece, PieceId, Turn};

impl<D: Clone + Eq> Turn<D> {
    /// Records a send before it is made. Store the turn before the words leave.
    pub fn begin_send(&mut self, tool: &str, text: &str, destination: Option<D>) -> PieceId {
        let piece = Piece {
            tool: Some(tool.to_owned()),
            destination,
            fate: Fate::Posting,
            ..self.piece(text.to_owned(), Form::Tool)
        };
        let id = piece.id;
        self.record(piece);
        id
    }

    /// Gives a send its fate, unless it has one.
    pub fn end_send(&mut self, id: PieceId, delivery: Delivery) {
        let is_open = |piece: &&mut Piece<D>| piece.form == Form::Tool && piece.fate == Fate::Posting;
        if let Some(piece) = self.ledger.get_mut(id.index).filter(is_open) {
            piece.fate = Fate::Attempted(delivery);
        }
    }

    /// The send that has begun and has no fate yet.
    pub fn open_send(&self) -> Option<&Piece<D>> {
        self.ledger.iter().rfind(|piece| piece.form == Form::Tool).filter(|piece| piece.fate == Fate::Posting)
    }

    /// Notes the server's id for a post.
    pub fn name_post(&mut self, id: PieceId, post_id: String) {
        if let Some(piece) = self.ledger.get_mut(id.index) {
            piece.post_id = Some(post_id);
        }
    }
}
