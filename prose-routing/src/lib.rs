//! Routes an agent's plain speech and tells it what became of each piece
