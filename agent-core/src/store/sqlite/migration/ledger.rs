//! Finds the old record of each turn of one history, in order.

use rusqlite::Result;

use super::old;
use super::source::Source;
use crate::store::sqlite::reads::text;
use crate::types::{MessageId, TurnRecord};

pub struct LedgerCursor<'a> {
    source: &'a Source,
    owner: &'a str,
    /// The number of the last record found.
    number: i64,
    /// False after a row that could not be read, which may have been a turn's end.
    is_in_step: bool,
}

impl<'a> LedgerCursor<'a> {
    pub fn new(source: &'a Source, owner: &'a str) -> Self {
        Self { source, owner, number: 0, is_in_step: true }
    }

    pub fn lose_step(&mut self) {
        self.is_in_step = false;
    }

    /// A turn that read no message is found by its place: after the last one. `None` if its record is in doubt.
    pub fn record_of(&mut self, messages: &[MessageId]) -> Result<Option<TurnRecord>> {
        let record = self.record_that_read(messages)?;
        if record.is_some() || !self.is_in_step {
            return Ok(record);
        }
        let query = "SELECT id, record FROM ledger WHERE agent = ? AND id > ? ORDER BY id";
        let next = self.source.find(query, (old::name_in_key(self.owner), self.number), |row| {
            let record = old::decode::<TurnRecord>(&text(row, 1)?);
            let is_anothers = record.as_ref().is_some_and(|it| it.incarnation != self.owner || it.wakes.is_empty());
            Ok((!is_anothers).then_some((row.get(0)?, record)))
        })?;
        let Some((number, record)) = next else { return Ok(None) };
        self.number = number;
        Ok(record)
    }

    pub fn record_that_read(&mut self, messages: &[MessageId]) -> Result<Option<TurnRecord>> {
        let Some(message) = messages.last() else { return Ok(None) };
        let query = "SELECT id, record FROM ledger_messages JOIN ledger ON id = turn WHERE message = ? ORDER BY turn";
        let found = self.source.find(query, [message.0], |row| {
            let record = old::decode::<TurnRecord>(&text(row, 1)?).filter(|record| record.read.contains(message));
            Ok(Some(row.get(0)?).zip(record))
        })?;
        let Some((number, record)) = found else { return Ok(None) };
        self.number = number;
        self.is_in_step = true;
        Ok(Some(record))
    }
}
