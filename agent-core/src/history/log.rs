//! One audience's part of an agent's history: the rows that requests show, and the summary of those before them.

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::encoded::{Encoded, Framing, short_digest};
use super::{Storage, size, transcript};
use crate::store::format::{self, Format, Learned, Row, RowKind, Visibility, Window};
use crate::store::{LogRow, RowRef, Searchable, StoreError, Write};
use crate::types::{Audience, RowId, notice};

/// The agent's model and prompt, and one other: a fallback's or a subagent's.
const MOST_ENCODINGS: usize = 2;

pub(crate) struct Log {
    pub(super) audience: Audience,
    pub(super) storage: Arc<Storage>,
    contents: Mutex<Contents>,
    /// Is notified when a summary ends, well or not.
    pub(super) summary_ended: Notify,
}

/// A row in memory.
#[derive(Debug)]
pub(crate) struct LoadedRow {
    /// Zero until it has joined a log.
    pub(super) id: RowId,
    pub(super) conversation: Arc<str>,
    pub row: Row,
    /// What it adds to a request.
    pub(super) tokens: usize,
}

#[derive(Default)]
pub(super) struct Contents {
    pub window: Window,
    /// Those after the window's start.
    pub rows: Vec<Arc<LoadedRow>>,
    summary: Option<Arc<LoadedRow>>,
    /// Rises with each change other than an append.
    generation: u64,
    /// Rises when rows are hidden, which a summary under way may already hold.
    pub edits: u64,
    turns_joined: u64,
    encodings: Vec<Encoded>,
    pub is_summarising: bool,
    /// After a summary fails, none is begun ahead of need until then.
    pub rests_until: Option<Instant>,
}

/// A log as it stood at one moment.
pub(super) struct Snapshot {
    pub log: Arc<Log>,
    /// The summary first, if there is one.
    pub rows: Vec<Arc<LoadedRow>>,
    pub tokens: usize,
    pub moved_at: RowId,
    generation: u64,
    turns_joined: u64,
}

impl LoadedRow {
    pub(super) fn new(id: RowId, conversation: Arc<str>, row: Row) -> Arc<Self> {
        let tokens = match row.visibility {
            _ if !row.is_shown() => 0,
            Visibility::Withheld => size::of_text(notice::withheld().as_str()),
            _ => super::abbreviation::tokens(&row),
        };
        Arc::new(Self { id, conversation, row, tokens })
    }

    pub(super) fn with_visibility(&self, visibility: Visibility) -> Arc<Self> {
        Self::new(self.id, self.conversation.clone(), Row { visibility, ..self.row.clone() })
    }
}

impl Log {
    pub(super) async fn load(storage: Arc<Storage>, audience: Audience) -> Result<Arc<Self>, StoreError> {
        // What it wrote before it was last unloaded may still be on its way.
        storage.writer.flush().await?;
        let window =
            format::load::<Window>(storage.writer.store(), &storage.agent, &audience).await?.unwrap_or_default();
        let log = Self { audience, storage, contents: Mutex::default(), summary_ended: Notify::new() };
        let (rows, _) = log.read(window.shown_after, usize::MAX).await?;
        let mut contents = log.contents();
        contents.rows = rows;
        contents.set_window(window);
        drop(contents);
        Ok(Arc::new(log))
    }

    /// Stored rows that come after `after`, and the id of the last one that was looked at.
    pub(super) async fn read(
        &self,
        after: RowId,
        most_bytes: usize,
    ) -> Result<(Vec<Arc<LoadedRow>>, Option<RowId>), StoreError> {
        let Storage { agent, writer, .. } = &*self.storage;
        let stored = writer.store().log(agent, self.audience.as_str(), after, most_bytes).await?;
        let last = stored.last().map(|row| row.id);
        let load = |LogRow { id, conversation, body }| {
            let row: Row = format::read(writer.store(), &body, || RowRef::Log(agent.clone(), id))?;
            (row.visibility != Visibility::Hidden).then(|| LoadedRow::new(id, conversation, row))
        };
        Ok((stored.into_iter().filter_map(load).collect(), last))
    }

    pub(super) fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock()
    }

    pub(super) fn snapshot(self: &Arc<Self>) -> Snapshot {
        let contents = self.contents();
        Snapshot {
            log: self.clone(),
            rows: contents.shown().cloned().collect(),
            tokens: contents.tokens(),
            moved_at: contents.window.moved_at,
            generation: contents.generation,
            turns_joined: contents.turns_joined,
        }
    }

    /// Appends rows that are no turn's. They are stored together with `writes`.
    pub fn append(&self, conversation: &Arc<str>, rows: Vec<Row>, mut writes: Vec<Write>) {
        let mut contents = self.contents();
        for row in rows {
            writes.extend(self.searchable(&row));
            writes.push(self.push(&mut contents, conversation, row));
        }
        self.storage.writer.queue(writes);
    }

    /// Appends a turn's rows, and gives the writes that store them.
    pub(super) fn join(&self, conversation: &Arc<str>, rows: impl Iterator<Item = Row>) -> Vec<Write> {
        let mut contents = self.contents();
        contents.turns_joined += 1;
        rows.map(|row| self.push(&mut contents, conversation, row)).collect()
    }

    fn push(&self, contents: &mut Contents, conversation: &Arc<str>, row: Row) -> Write {
        let loaded = LoadedRow::new(self.storage.next_row(), conversation.clone(), row);
        let write = self.write(&loaded);
        if loaded.row.visibility != Visibility::Hidden {
            contents.rows.push(loaded);
        }
        write
    }

    /// Changes how much is shown of some rows. The summary, whose id is zero, can only be withheld.
    pub(super) fn set_visibility(&self, changes: &[(RowId, Visibility)], mut writes: Vec<Write>) {
        let mut contents = self.contents();
        for &(id, visibility) in changes {
            if let Ok(at) = contents.rows.binary_search_by_key(&id, |loaded| loaded.id) {
                contents.rows[at] = contents.rows[at].with_visibility(visibility);
                writes.push(self.write(&contents.rows[at]));
            } else if id == RowId::default() {
                contents.window.is_withheld = true;
            }
        }
        contents.rows.retain(|loaded| loaded.row.visibility != Visibility::Hidden);
        contents.edits += 1;
        let window = contents.window.clone();
        self.move_window(&mut contents, window, writes);
    }

    pub(super) fn move_window(&self, contents: &mut Contents, window: Window, mut writes: Vec<Write>) {
        contents.set_window(Window { moved_at: self.storage.last_row(), ..window });
        writes.push(format::put(&self.storage.agent, &self.audience, Some(&contents.window)));
        self.storage.writer.queue(writes);
    }

    /// The write that keeps a summary for good, where no request shows it.
    pub(super) fn archive_summary(&self, summary: &str) -> Write {
        let row = Row::line(RowKind::Summary, summary, self.storage.runtime.clock.now());
        let row = Row { visibility: Visibility::Hidden, ..row };
        self.write(&LoadedRow::new(self.storage.next_row(), "".into(), row))
    }

    /// Takes over another agent's rows, without their message ids, so that a rewind here cannot hide its messages.
    pub(super) fn copy_from(&self, other: &Self) {
        let theirs: Vec<_> = other.contents().shown().cloned().collect();
        let mut writes = Vec::new();
        let mut rows = Vec::new();
        for loaded in theirs {
            let mut row = loaded.row.clone();
            if row.message().is_some() {
                row.kind = RowKind::Notice;
                writes.extend(transcript::text(&row.entry).map(|text| self.add_searchable(Searchable::Text(text))));
            }
            rows.push(row);
        }
        self.append(&"".into(), rows, writes);
    }

    /// The write that lets the agent look a row up, if it is a message or a response.
    pub(super) fn searchable(&self, row: &Row) -> Option<Write> {
        let item = match row.kind {
            RowKind::Message(id) => Searchable::Message(id),
            RowKind::Response { .. } => Searchable::Text(transcript::text(&row.entry)?),
            _ => return None,
        };
        Some(self.add_searchable(item))
    }

    /// The write that keeps the agent from looking a row up.
    pub(super) fn unsearchable(&self, row: &Row) -> Option<Write> {
        match row.kind {
            RowKind::Message(id) => Some(Write::Hide(id)),
            RowKind::Response { .. } => Some(Write::HideSearchable {
                agent: self.storage.agent.clone(),
                audience: self.audience.as_str().into(),
                text: transcript::text(&row.entry)?,
            }),
            _ => None,
        }
    }

    fn add_searchable(&self, item: Searchable) -> Write {
        Write::AddSearchable { agent: self.storage.agent.clone(), audience: self.audience.as_str().into(), item }
    }

    fn write(&self, loaded: &LoadedRow) -> Write {
        let row = LogRow { id: loaded.id, conversation: loaded.conversation.clone(), body: loaded.row.to_body() };
        Write::Log { agent: self.storage.agent.clone(), audience: self.audience.as_str().into(), row }
    }
}

impl Contents {
    pub fn tokens(&self) -> usize {
        self.shown().map(|loaded| loaded.tokens).sum()
    }

    /// Whether some rows are neither shown nor summarised.
    pub fn has_gap(&self) -> bool {
        self.window.summarised_through < self.window.shown_after
    }

    fn shown(&self) -> impl Iterator<Item = &Arc<LoadedRow>> {
        self.summary.iter().chain(&self.rows)
    }

    fn set_window(&mut self, window: Window) {
        self.rows.retain(|loaded| loaded.id > window.shown_after);
        self.window = window;
        let Window { summary, is_incomplete, is_withheld, shown_after, .. } = &self.window;
        let summary = if *is_withheld { "" } else { summary };
        let line = notice::history_summary(summary, self.has_gap() || *is_incomplete || *is_withheld);
        // The same text gets the same stamp in every run.
        let stamp = short_digest(&line.as_str()) as u32;
        let row = Row { stamp, ..Row::line(RowKind::Summary, line, jiff::Timestamp::UNIX_EPOCH) };
        self.summary = (*shown_after > RowId::default()).then(|| LoadedRow::new(RowId::default(), "".into(), row));
        self.generation += 1;
        self.encodings.clear();
    }
}

impl Snapshot {
    /// Whether the log has since been cut, summarised or rewound.
    pub fn is_stale(&self) -> bool {
        self.log.contents().generation != self.generation
    }

    pub fn has_been_overtaken(&self) -> bool {
        self.log.contents().turns_joined != self.turns_joined
    }

    /// A request that holds these rows. Where the model allows, it shares their bytes with every other turn's.
    pub fn encode(&self, framing: &Framing, learned: &Learned) -> Encoded {
        let mut encoded =
            self.branch_of_cache(framing, learned).unwrap_or_else(|| Encoded::new(framing, learned.clone()));
        if encoded.rows < self.rows.len() {
            encoded.extend(self.rows.iter());
            encoded.conversation.mark_shared();
        }
        encoded
    }

    fn branch_of_cache(&self, framing: &Framing, learned: &Learned) -> Option<Encoded> {
        let mut contents = self.log.contents();
        if contents.generation != self.generation {
            return None;
        }
        let cached = contents.encodings.iter().position(|cached| cached.is_for(framing, learned));
        let mut cached = match cached {
            Some(at) if contents.encodings[at].rows > self.rows.len() => return None,
            Some(at) => contents.encodings.remove(at),
            None => Encoded::new(framing, learned.clone()).branch()?,
        };
        if cached.rows < self.rows.len() {
            cached.extend(self.rows.iter());
            cached.conversation.mark_shared();
        }
        let branch = cached.branch();
        contents.encodings.insert(0, cached);
        contents.encodings.truncate(MOST_ENCODINGS);
        branch
    }
}
