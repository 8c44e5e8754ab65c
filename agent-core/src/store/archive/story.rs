//! Pieces together what became of one message.

use std::collections::BTreeMap;

use channel_registry::ChannelRef;
use jiff::Timestamp;
use prose_routing::{Draft, DraftState};
use serde::Serialize;

use super::records::{Records, readable};
use crate::store::format::{ConversationState, Format, RunningTurn, TurnState};
use crate::store::{KeptMessage, Progress, RowRef, StoreError, Turns};
use crate::types::{
    Audience, Cause, ConversationId, Decision, Destination, Message, MessageId, Place, TurnEnding, TurnRecord, Wait,
    text_of,
};

const MOST_MESSAGES: u32 = 20;
const MOST_TURNS: u32 = 50;

/// What the queues of tune-outs begin with.
pub(in crate::store) const TUNE_OUT_SHELF: &str = "shelf:tune-out:";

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
    pub cause: Cause,
    /// Who may hear it.
    pub audience: Audience,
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
    pub wake: Option<Decision>,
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
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "is", rename_all = "snake_case")]
pub enum MessageStatus {
    /// The agent has read it, and it needs no further turn.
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
    /// It is owed a turn, and too little of the daily token budget is left.
    OverBudget {
        /// When the budget renews.
        until: Timestamp,
    },
    /// It is owed a turn, and its channel is away.
    ChannelAway,
    /// It is owed a turn, and no model answers.
    Outage {
        /// The latest error.
        cause: String,
    },
    /// Its turn failed, and is tried again.
    Retrying {
        /// When the next attempt is due.
        at: Timestamp,
    },
    /// Its turn failed, and waits for another message there, an unstick or a restart.
    Parked,
    /// The host died twice in a turn on it. It waits for an unstick or an orderly restart.
    Crashes,
    /// A tune-out holds it.
    TunedOut,
    /// A tune-out held it, and has dropped it or passed a copy on.
    WasTunedOut,
    /// Its server replaced or withdrew it before any turn read it.
    Withdrawn,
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

impl From<Wait> for MessageStatus {
    fn from(wait: Wait) -> Self {
        match wait {
            Wait::Paused { since } => Self::Paused { since },
            Wait::Asleep { until } => Self::Asleep { until },
            Wait::OverBudget { until } => Self::OverBudget { until },
            Wait::ChannelAway => Self::ChannelAway,
            Wait::Outage { cause } => Self::Outage { cause },
            Wait::Retrying { at } => Self::Retrying { at },
            Wait::Parked => Self::Parked,
            Wait::Crashes => Self::Crashes,
        }
    }
}

pub(super) fn find(records: &Records, lookup: Lookup<'_>) -> Result<Vec<Story>, StoreError> {
    let mut numbers = match lookup {
        Lookup::Latest => latest(records)?.into_iter().collect(),
        Lookup::Id(id) => named(records, id)?,
        Lookup::Number(number) => vec![number],
    };
    numbers.sort_unstable();
    numbers.dedup();
    numbers.into_iter().filter_map(|number| story(records, number).transpose()).collect()
}

fn latest(records: &Records) -> Result<Option<MessageId>, StoreError> {
    for number in (1..=records.snapshot.last_message()?.0).rev().map(MessageId) {
        if message(records, number)?.is_some_and(|(_, message)| message.is_outside()) {
            return Ok(Some(number));
        }
    }
    Ok(None)
}

fn named(records: &Records, id: &str) -> Result<Vec<MessageId>, StoreError> {
    let mut numbers = records.snapshot.messages_named(id, MOST_MESSAGES)?;
    for turn in records.turns(Turns::OfPost(id), MOST_MESSAGES.saturating_sub(numbers.len() as u32))? {
        let TurnRecord { causes, wakes, .. } = turn.record;
        numbers.extend(causes.iter().rev().find_map(|cause| cause.message).or(wakes.last().copied()));
    }
    Ok(numbers)
}

fn message(records: &Records, number: MessageId) -> Result<Option<(KeptMessage, Message)>, StoreError> {
    let Some(kept) = records.snapshot.message(number)? else { return Ok(None) };
    let message = readable(Message::from_body(&kept.json.as_str().into()), RowRef::Message(number));
    Ok(message.map(|message| (kept, message)))
}

fn story(records: &Records, number: MessageId) -> Result<Option<Story>, StoreError> {
    let Some((kept, message)) = message(records, number)? else { return Ok(None) };
    let owner = records.incarnation(&kept.inbox)?;
    let finished = records.turns(Turns::OfMessage(number), MOST_TURNS)?;
    let mut turns: Vec<_> = finished.into_iter().rev().map(|turn| turn.record).collect();
    turns.extend(running_turns(records, &owner, number)?);

    let is_tuned_out = kept.queue.starts_with(TUNE_OUT_SHELF);
    let is_withdrawn = kept.is_hidden && message.occurrence.is_some() && turns.is_empty();
    let status = match kept.progress {
        _ if is_withdrawn => MessageStatus::Withdrawn,
        _ if turns.last().is_some_and(|turn| turn.ending == TurnEnding::Running) => MessageStatus::InTurn,
        Progress::InInbox if is_tuned_out => MessageStatus::TunedOut,
        _ if is_tuned_out => MessageStatus::WasTunedOut,
        Progress::InInbox if message.wakes() => wait_of(records, &owner, &kept.queue, number)?,
        Progress::InInbox => MessageStatus::Deferred,
        _ if !turns.is_empty() => MessageStatus::Done,
        // One that wakes nobody can join the log outside any turn.
        Progress::Done if !message.wakes() => MessageStatus::Done,
        Progress::Done | Progress::Skipped => MessageStatus::Dropped,
    };
    let Message { cause, content, author, external_id, tags, wake, wakes_at, label, .. } = message;
    Ok(Some(Story {
        number,
        message_id: external_id,
        author: author.map(|author| author.name),
        place: cause.reply_to.clone().map(|to| place(to, label)),
        audience: cause.audience.clone(),
        cause,
        text: text_of(&content),
        tags: tags.into_iter().collect(),
        wakes_at,
        wake,
        status,
        is_rewound: kept.is_hidden && !is_withdrawn,
        drafts: drafts(records, &turns)?,
        turns,
    }))
}

/// What the scheduler of the message's conversation last said of it.
fn wait_of(records: &Records, owner: &str, queue: &str, number: MessageId) -> Result<MessageStatus, StoreError> {
    let Some(conversation) = ConversationId::from_key(queue) else { return Ok(MessageStatus::Waiting) };
    let state: ConversationState = records.one(owner, &conversation)?.unwrap_or_default();
    let wait = state.waits.into_iter().find(|(_, messages)| messages.contains(&number));
    Ok(wait.map_or(MessageStatus::Waiting, |(wait, _)| wait.into()))
}

fn running_turns(records: &Records, owner: &str, number: MessageId) -> Result<Vec<TurnRecord>, StoreError> {
    let mut turns = Vec::new();
    for (conversation, state) in records.all::<TurnState>(owner)? {
        if [&state.wakes, &state.read, &state.opened_by.messages()].iter().any(|ids| ids.contains(&number)) {
            let RunningTurn { state, rows } = records.running_turn(owner, &conversation, state)?;
            turns.push(state.record(owner, state.routing.ledger(), rows.iter(), ChannelRef::to_string));
        }
    }
    Ok(turns)
}

fn drafts(records: &Records, turns: &[TurnRecord]) -> Result<BTreeMap<String, DraftNow>, StoreError> {
    let mut drafts = BTreeMap::new();
    for turn in turns {
        for id in turn.speech.iter().filter_map(|speech| speech.draft.as_ref()) {
            let draft = records.one::<Draft<Destination>>(&turn.incarnation, &(turn.audience.clone(), id.clone()))?;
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
