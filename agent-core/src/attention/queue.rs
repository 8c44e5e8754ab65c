//! A bounded view of one conversation's queue in the store. Servers write to the store and never wait for a turn.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Event, Scheduler, Waiting};
use crate::store::format::{self, Missed};
use crate::store::{InboxRow, Lane, PAGE_BYTES, Page, PageRows, RowRef, StoreError, Write, Writer};
use crate::types::{Clock, ConversationId, Message, MessageId, Part, Venue};

/// The most rows of one lane that are in memory, and so in one turn.
const WINDOW: usize = 256;

pub(crate) struct Queue {
    pub conversation: ConversationId,
    pub key: Arc<str>,
    pub scheduler: Scheduler,
    /// The newest row of each lane that has been loaded.
    cursors: BTreeMap<Lane, MessageId>,
    /// Messages that wake nothing, and that newer ones pushed out before a turn read them.
    missed: usize,
    /// Whether the next rows to be loaded are from before the host started.
    holds_left_overs: bool,
}

/// Where an agent's queues are kept.
#[derive(Clone)]
pub(crate) struct QueueAccess {
    /// The key of the agent's incarnation.
    pub agent: Arc<str>,
    pub inbox: Arc<str>,
    pub writer: Writer,
    pub clock: Clock,
}

/// One page, decoded.
struct Loaded {
    page: Page,
    messages: Vec<Waiting>,
    /// The last row, whether or not it could be read.
    last: Option<MessageId>,
    skipped: usize,
}

/// Loads what has come for these queues, in one read of the store unless there is a flood.
pub(crate) async fn refresh(queues: &[&Mutex<Queue>], access: &QueueAccess) -> Result<(), StoreError> {
    let mut has_more = true;
    while std::mem::take(&mut has_more) {
        let pages: Vec<Vec<Page>> = queues.iter().map(|queue| queue.lock().pages()).collect();
        let mut answers = access.writer.store().inbox(&access.inbox, pages.concat()).await?.into_iter();
        for (queue, pages) in queues.iter().zip(pages) {
            let mut loaded = Vec::new();
            for (page, rows) in pages.into_iter().zip(&mut answers) {
                loaded.push(decode(page, rows, access).await);
            }
            has_more |= queue.lock().absorb(loaded, access);
        }
    }
    Ok(())
}

async fn decode(page: Page, PageRows { rows, skipped }: PageRows, access: &QueueAccess) -> Loaded {
    let last = rows.last().map(|row| row.id);
    let mut messages = Vec::new();
    for InboxRow { id, is_read, body } in rows {
        let Some(mut message) = format::read::<Message>(access.writer.store(), &body, || RowRef::Message(id)) else {
            continue;
        };
        if message.content.iter().any(|part| matches!(part, Part::Image { .. })) {
            message.content = crate::history::fit_images(message.content).await;
        }
        messages.push(Waiting { is_read, bytes: body.size(), ..Waiting::new(id, page.lane, message, &access.clock) });
    }
    Loaded { page, messages, last, skipped }
}

impl Queue {
    pub fn new(conversation: ConversationId, missed: usize, holds_left_overs: bool) -> Self {
        let key = conversation.key();
        Self { conversation, key, scheduler: Scheduler::default(), cursors: BTreeMap::new(), missed, holds_left_overs }
    }

    /// Takes messages out of the queue, and gives the writes that do the same in the store.
    pub fn close(&mut self, mut ids: Vec<MessageId>) -> Vec<Write> {
        ids.retain(|&id| self.scheduler.get(id).is_some());
        let writes = ids.iter().copied().map(Write::Done).collect();
        self.scheduler.handle(Event::Closed(ids));
        writes
    }

    pub fn close_where(&mut self, is_done: impl Fn(&Waiting) -> bool) -> Vec<Write> {
        let ids: Vec<_> = self.scheduler.all().filter(|waiting| is_done(waiting)).map(|waiting| waiting.id).collect();
        if ids.is_empty() { Vec::new() } else { self.close(ids) }
    }

    /// Notes that wakes are in history, though they are still owed a turn.
    pub fn mark_read(&mut self, ids: Vec<MessageId>) -> Vec<Write> {
        let writes = ids.iter().copied().map(Write::Read).collect();
        self.scheduler.handle(Event::Read(ids));
        writes
    }

    /// How many messages the agent will never be shown, with the write that forgets the count.
    pub fn take_missed(&mut self, agent: &Arc<str>) -> Option<(usize, Write)> {
        let missed = std::mem::take(&mut self.missed);
        (missed > 0).then(|| (missed, format::put::<Missed>(agent, &self.conversation.audience, None)))
    }

    /// Whether more notices may be stored than are loaded.
    pub fn has_more_notices(&self) -> bool {
        self.room_in(Lane::Notices) == 0
    }

    /// Loads every wake afresh, those that made way for newer ones included. All writes must be on disk by then.
    pub fn reload_wakes(&mut self) {
        self.cursors.retain(|lane, _| !lane.wakes());
    }

    fn pages(&mut self) -> Vec<Page> {
        self.unload_stuck();
        let is_used = |lane: &Lane| *lane != Lane::Quiet || self.conversation.venue == Venue::Background;
        let page = |lane| Page {
            queue: self.key.clone(),
            lane,
            after: self.cursor(lane),
            most: if lane == Lane::Quiet { WINDOW } else { self.room_in(lane) },
        };
        Lane::ALL.into_iter().filter(is_used).map(page).collect()
    }

    /// Says whether another read may find more.
    fn absorb(&mut self, pages: Vec<Loaded>, access: &QueueAccess) -> bool {
        let mut has_more = false;
        let mut fresh = Vec::new();
        let mut not_loaded = 0;
        let mut after_gap = MessageId::default();
        for Loaded { page, mut messages, last, skipped } in pages {
            let cursor = self.cursor(page.lane);
            if skipped > 0 && cursor != page.after {
                // Another conversation has read this lane meanwhile, so the count may be out of date.
                has_more = true;
                continue;
            }
            messages.retain(|waiting| waiting.id > cursor && self.scheduler.get(waiting.id).is_none());
            // A page of nothing but known or unreadable rows has used up no room.
            has_more |= last > Some(cursor) && messages.last().map(|waiting| waiting.id) != last;
            if skipped > 0 {
                not_loaded = skipped;
                after_gap = messages.first().map_or(cursor, |first| first.id);
            }
            self.cursors.insert(page.lane, last.unwrap_or_default().max(cursor));
            fresh.append(&mut messages);
        }
        let is_left_over = std::mem::take(&mut self.holds_left_overs);
        fresh.iter_mut().for_each(|waiting| waiting.is_left_over = is_left_over);
        self.scheduler.handle(Event::Loaded { messages: fresh, is_flooded: false });
        if self.room_in(Lane::Addressed) == 0 || self.room_in(Lane::Unaddressed) == 0 {
            self.scheduler.handle(Event::Loaded { messages: Vec::new(), is_flooded: true });
        }
        self.skip_oldest(not_loaded, after_gap, access);
        has_more
    }

    fn cursor(&self, lane: Lane) -> MessageId {
        self.cursors.get(&lane).copied().unwrap_or_default()
    }

    fn in_lane(&self, lane: Lane) -> impl DoubleEndedIterator<Item = &Waiting> {
        self.scheduler.all().filter(move |waiting| waiting.lane == lane)
    }

    fn room_in(&self, lane: Lane) -> usize {
        let bytes: usize = self.in_lane(lane).map(|waiting| waiting.bytes).sum();
        if bytes < PAGE_BYTES { WINDOW.saturating_sub(self.in_lane(lane).count()) } else { 0 }
    }

    /// Stuck wakes must not keep newer ones out. They stay in the store for an unstick or the next run.
    fn unload_stuck(&mut self) {
        let full = Lane::ALL.into_iter().filter(|lane| self.room_in(*lane) == 0);
        let stuck = full.flat_map(|lane| self.in_lane(lane)).filter(|waiting| self.scheduler.is_stuck(waiting));
        let ids: Vec<_> = stuck.map(|waiting| waiting.id).collect();
        if !ids.is_empty() {
            self.scheduler.handle(Event::Closed(ids));
        }
    }

    /// Drops the messages that wake nothing, but for an unbroken run of the newest. `skipped` more were not loaded,
    /// and `after_gap` is the first that came after them.
    fn skip_oldest(&mut self, skipped: usize, after_gap: MessageId, access: &QueueAccess) {
        let mut bytes = 0;
        let fits = |waiting: &&Waiting| {
            let has_room = bytes < PAGE_BYTES;
            bytes += waiting.bytes;
            has_room && waiting.id >= after_gap
        };
        let Some(oldest_kept) = self.in_lane(Lane::Quiet).rev().take(WINDOW).take_while(fits).last() else { return };
        let before = oldest_kept.id;
        let dropped: Vec<_> = self.in_lane(Lane::Quiet).map(|waiting| waiting.id).filter(|&id| id < before).collect();
        if skipped + dropped.len() == 0 {
            return;
        }
        self.missed += skipped + dropped.len();
        self.scheduler.handle(Event::Closed(dropped));
        let audience = &self.conversation.audience;
        let searchable_by = Some((access.agent.clone(), audience.as_str().into()));
        access.writer.queue(vec![
            Write::Skip { inbox: access.inbox.clone(), queue: self.key.clone(), before, searchable_by },
            format::put(&access.agent, audience, Some(&Missed(self.missed))),
        ]);
    }
}
