//! How an inbox is read: a bounded page at a time, however much is waiting.

use super::MessageId;

/// A page ends with the row that takes it to this size.
pub(crate) const PAGE_BYTES: usize = 8 << 20;

/// The queues of an inbox, most pressing first. Each is paged by itself, so that a flood in one hides no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// The operator's wakes, and the agent's own.
    Own,
    /// Servers' wakes that address the agent.
    Addressed,
    /// Servers' other wakes.
    Unaddressed,
    /// What the host or the operator has left for the next turn.
    Notices,
    /// Servers' messages that wake nothing. Only the newest are read.
    Quiet,
}

/// At most `most` rows that come after `after`: the newest in [`Lane::Quiet`], and the oldest in any other.
#[derive(Clone, Copy, Debug)]
pub struct Page {
    /// The queue.
    pub lane: Lane,
    /// The last message to pass over.
    pub after: MessageId,
    /// The most rows to give.
    pub most: usize,
}

/// The answer to some [`Page`]s.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pages {
    /// Oldest first.
    pub rows: Vec<InboxRow>,
    /// How many rows of [`Lane::Quiet`] were passed over for newer ones.
    pub skipped: usize,
}

/// A message in an inbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InboxRow {
    /// The store's number for it.
    pub id: MessageId,
    /// The queue.
    pub lane: Lane,
    /// Whether the message is in the agent's history already.
    pub read: bool,
    /// The encoded message.
    pub body: String,
}

impl Lane {
    /// Every lane, most pressing first.
    pub const ALL: [Self; 5] = [Self::Own, Self::Addressed, Self::Unaddressed, Self::Notices, Self::Quiet];
}

impl Pages {
    /// Takes a page's worth of `rows`, which come in the order that the page prefers, and says how many that was.
    pub fn fill<E>(&mut self, page: Page, rows: impl Iterator<Item = Result<InboxRow, E>>) -> Result<usize, E> {
        let (before, mut bytes) = (self.rows.len(), 0);
        for row in rows.take(page.most) {
            let row = row?;
            bytes += row.body.len();
            self.rows.push(row);
            if bytes >= PAGE_BYTES {
                break;
            }
        }
        self.rows.sort_by_key(|row| row.id);
        Ok(self.rows.len() - before)
    }
}
