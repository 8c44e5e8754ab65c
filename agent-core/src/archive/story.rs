//! Pieces together what became of one message. Every query here goes by an index.

use std::collections::BTreeMap;

use jiff::Timestamp;
use prose_routing::{Draft, DraftState};
use rusqlite::Connection;
use serde::Serialize;

use super::{incarnation, select, state, state_text};
use crate::content::text_of;
use crate::json::decode;
use crate::keys;
use crate::message::{Destination, Message};
use crate::record::{Place, TurnEnding, TurnRecord};
use crate::store::{MessageId, StoreError};

/// Which message to tell of.
#[derive(Clone, Copy, Debug)]
pub enum Lookup<'a> {
    /// The newest from a server or a module.
    Latest,
    /// By a server's id. The id of an agent's own post gives what woke the turn that made it.
    Id(&'a str),
    /// By the store's number.
    Number(MessageId),
}

/// A message, and all that came of it.
#[derive(Clone, Debug, Serialize)]
pub struct Story {
    /// The store's number for it.
    pub number: MessageId,
    /// The server's id for it.
    pub message_id: Option<String>,
    /// Where and when it came from.
    pub cause: crate::Cause,
    /// Who wrote it, if that is known.
    pub author: Option<String>,
    /// Its channel, if it had one.
    pub place: Option<Place>,
    /// Its words.
    pub text: String,
    /// Its tags.
    pub tags: Vec<String>,
    /// When it was first due to open a turn. `None` if it wakes nobody.
    pub wakes_at: Option<Timestamp>,
    /// Why a server's message does or does not wake the agent.
    pub wake: Option<crate::wake::Decision>,
    /// Where it stands.
    pub status: MessageStatus,
    /// Whether a rewind has hidden it from the agent.
    pub is_rewound: bool,
    /// The newest 50 turns that read it, answered it or carried on from one that did, oldest first.
    pub turns: Vec<TurnRecord>,
    /// What has become of those turns' drafts. One that the host no longer keeps is left out.
    pub drafts: BTreeMap<String, DraftNow>,
}

/// Where a message stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum MessageStatus {
    /// A turn has read it, and it needs no other.
    Done,
    /// The turn that has it has not ended.
    InTurn,
    /// It wakes nobody, and is read in the agent's next turn.
    Deferred,
    /// It is owed a turn. A turn stores nothing until its first response is whole, so one may have begun.
    Waiting,
    /// It is owed a turn, and the operator has paused the host.
    Paused {
        /// When the pause began.
        since: Timestamp,
    },
    /// It is owed a turn, and the agent sleeps.
    Asleep {
        /// When the sleep ends.
        until: Timestamp,
    },
    /// Its turn failed, and is tried again.
    Retrying {
        /// When the next attempt is due.
        at: Timestamp,
    },
    /// Its turn failed, and waits for another message there, an unstick or a restart.
    Parked,
    /// A tune-out holds it.
    TunedOut,
    /// A tune-out held it, and has dropped it or passed a copy on.
    WasTunedOut,
    /// It left the inbox unread.
    Dropped,
}

/// A draft as it now stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DraftNow {
    /// Whether it is still open.
    pub state: DraftState,
    /// When it was kept, or last sent or dismissed.
    pub since: Timestamp,
    /// Where it was aimed, or last sent.
    pub destination: Option<Place>,
}

pub(super) fn find(database: &Connection, lookup: Lookup<'_>) -> Result<Vec<Story>, StoreError> {
    let mut numbers = match lookup {
        Lookup::Latest => latest(database)?.into_iter().collect(),
        Lookup::Id(id) => named(database, id)?,
        Lookup::Number(number) => vec![number],
    };
    numbers.sort_unstable();
    numbers.dedup();
    numbers.into_iter().filter_map(|number| story(database, number).transpose()).collect()
}

fn latest(database: &Connection) -> Result<Option<MessageId>, StoreError> {
    let mut query = database.prepare("SELECT id, body FROM messages ORDER BY id DESC")?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let (number, body): (i64, String) = row.try_into()?;
        if decode::<Message>("message", &body)?.is_outside() {
            return Ok(Some(MessageId(number)));
        }
    }
    Ok(None)
}

fn named(database: &Connection, id: &str) -> Result<Vec<MessageId>, StoreError> {
    let query = "SELECT id FROM messages WHERE external_id = ? ORDER BY id DESC LIMIT 20";
    let mut numbers: Vec<_> = select(database, query, [id])?.into_iter().map(|(number,)| MessageId(number)).collect();
    let query = "SELECT record FROM ledger_posts JOIN ledger ON id = turn WHERE post = ? ORDER BY turn DESC LIMIT ?";
    for (json,) in select::<(String,)>(database, query, (id, 20 - numbers.len() as i64))? {
        let turn: TurnRecord = decode("turn", &json)?;
        numbers.extend(turn.causes.iter().rev().find_map(|cause| cause.message).or(turn.wakes.last().copied()));
    }
    Ok(numbers)
}

fn story(database: &Connection, number: MessageId) -> Result<Option<Story>, StoreError> {
    let query = "SELECT agent, hidden, body, id IN (SELECT id FROM inbox) FROM messages WHERE id = ?";
    let row = select::<(String, bool, String, bool)>(database, query, [number.0])?.pop();
    let Some((inbox, is_rewound, body, is_in_inbox)) = row else { return Ok(None) };
    let message: Message = decode("message", &body)?;
    let owner = incarnation(database, &inbox)?;
    let turns = turns(database, number, &owner)?;

    let is_tuned_out = inbox.starts_with(keys::TUNE_OUT);
    let is_operators = matches!(message.cause.source, crate::Source::Module { .. });
    let asleep_until =
        state(database, &owner, keys::ASLEEP)?.filter(|&until| until > Timestamp::now() && !is_operators);
    let status = match turns.last().map(|turn| &turn.ending) {
        Some(TurnEnding::Running) => MessageStatus::InTurn,
        _ if is_tuned_out && is_in_inbox => MessageStatus::TunedOut,
        _ if is_tuned_out => MessageStatus::WasTunedOut,
        None if !is_in_inbox => MessageStatus::Dropped,
        _ if !is_in_inbox => MessageStatus::Done,
        _ if message.wakes_at.is_none() => MessageStatus::Deferred,
        Some(TurnEnding::Failed { retry_at: None, .. }) => MessageStatus::Parked,
        _ if let Some(since) = state(database, keys::HOST, keys::PAUSED)? => MessageStatus::Paused { since },
        _ if let Some(until) = asleep_until => MessageStatus::Asleep { until },
        Some(&TurnEnding::Failed { retry_at: Some(at), .. }) => MessageStatus::Retrying { at },
        _ => MessageStatus::Waiting,
    };
    let Message { cause, content, author, external_id, tags, wake, wakes_at, label, .. } = message;
    Ok(Some(Story {
        number,
        message_id: external_id,
        author: author.map(|author| author.name),
        place: cause.reply_to.clone().map(|to| place(to, label)),
        cause,
        text: text_of(&content),
        tags: tags.into_iter().collect(),
        wakes_at,
        wake,
        status,
        is_rewound,
        drafts: drafts(database, &turns)?,
        turns,
    }))
}

fn turns(database: &Connection, number: MessageId, owner: &str) -> Result<Vec<TurnRecord>, StoreError> {
    let query =
        "SELECT record FROM ledger_messages JOIN ledger ON id = turn WHERE message = ? ORDER BY turn DESC LIMIT 50";
    let finished = select::<(String,)>(database, query, [number.0])?;
    let mut turns = finished.iter().rev().map(|(json,)| decode("turn", json)).collect::<Result<Vec<_>, _>>()?;
    let running = state_text(database, owner, keys::TURN)?.as_deref().map(TurnRecord::of_running).transpose()?;
    turns.extend(running.filter(|turn| turn.messages().contains(&number)));
    Ok(turns)
}

fn drafts(database: &Connection, turns: &[TurnRecord]) -> Result<BTreeMap<String, DraftNow>, StoreError> {
    let mut drafts = BTreeMap::new();
    for turn in turns {
        for id in turn.speech.iter().filter_map(|speech| speech.draft.as_ref()) {
            let draft: Option<Draft<Destination>> =
                state(database, &turn.incarnation, &format!("{}{id}", keys::DRAFT))?;
            let Some(Draft { state, destination, touched_at, is_in_flight, .. }) = draft else { continue };
            let since = i64::try_from(touched_at).ok().and_then(|second| Timestamp::from_second(second).ok());
            let draft = DraftNow {
                state: if is_in_flight { DraftState::Unconfirmed } else { state },
                since: since.unwrap_or_default(),
                destination: destination.map(|to| place(to, None)),
            };
            drafts.insert(id.clone(), draft);
        }
    }
    Ok(drafts)
}

fn place(Destination { channel, thread }: Destination, label: Option<String>) -> Place {
    let name = label.map_or_else(|| channel.to_string(), |label| format!("{label:.100} ({channel})"));
    Place { channel, thread, name }
}
