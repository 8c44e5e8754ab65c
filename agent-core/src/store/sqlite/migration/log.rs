//! The new log of one agent, while one old history is added to it.

use std::collections::BTreeSet;
use std::sync::Arc;

use rusqlite::{Result, params};

use crate::store::format::{Format, Row, Visibility};
use crate::store::sqlite::reads;
use crate::store::sqlite::tables::Tables;
use crate::store::{LogRow, Write};
use crate::types::{Audience, ConversationId, RowId};

pub struct Log<'a> {
    pub tables: &'a mut Tables,
    pub agent: Arc<str>,
    pub last: RowId,
    /// Those that this history has added rows to.
    pub audiences: BTreeSet<Audience>,
}

impl<'a> Log<'a> {
    pub fn open(tables: &'a mut Tables, agent: Arc<str>) -> Result<Self> {
        let last = reads::last_row(&tables.connection, &agent)?;
        Ok(Self { tables, agent, last, audiences: BTreeSet::new() })
    }

    pub fn append(&mut self, conversation: &ConversationId, row: &Row) -> Result<RowId> {
        self.last.0 += 1;
        self.audiences.insert(conversation.audience.clone());
        let row = LogRow { id: self.last, conversation: conversation.key(), body: row.to_body() };
        self.put(conversation.audience.as_str().into(), row)?;
        Ok(self.last)
    }

    pub fn hide(&mut self, id: RowId) -> Result<()> {
        for (audience, stored) in reads::log(&self.tables.connection, &self.agent, None, RowId(id.0 - 1), 0)? {
            if let Ok(row) = Row::from_body(&stored.body) {
                self.put(audience, LogRow { body: Row { visibility: Visibility::Hidden, ..row }.to_body(), ..stored })?;
            }
        }
        Ok(())
    }

    pub fn has_rows_through(&self, audience: &Audience, id: RowId) -> Result<bool> {
        let first = reads::log(&self.tables.connection, &self.agent, Some(audience.as_str()), RowId(0), 0)?;
        Ok(first.iter().any(|(_, row)| row.id <= id))
    }

    /// Removes an audience's rows that come after `after`, and gives them.
    pub fn take_after(&mut self, audience: &Audience, after: RowId) -> Result<Vec<Row>> {
        let stored = reads::log(&self.tables.connection, &self.agent, Some(audience.as_str()), after, usize::MAX)?;
        for (_, row) in &stored {
            self.tables.execute("DELETE FROM log WHERE agent = ? AND id = ?", params![self.agent, row.id.0])?;
        }
        self.last = reads::last_row(&self.tables.connection, &self.agent)?;
        Ok(stored.iter().filter_map(|(_, row)| Row::from_body(&row.body).ok()).collect())
    }

    fn put(&mut self, audience: Arc<str>, row: LogRow) -> Result<()> {
        self.tables.apply_all(&[Write::Log { agent: self.agent.clone(), audience, row }]).map(drop)
    }
}
