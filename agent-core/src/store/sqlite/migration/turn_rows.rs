//! Shares the rows of one old turn out among the audiences.

use channel_registry::ChannelRef;
use jiff::Timestamp;
use rusqlite::Result;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::log::Log;
use super::placement::Placement;
use super::windows::{Mark, Shape};
use super::{old, searchable};
use crate::model::{Block, Entry};
use crate::store::format::{Row, RowKind, Visibility};
use crate::types::{Audience, ConversationId, MessageId, Part, RowId, text_of};

const NOT_SHOWN: &str = "This result is from before the host kept private conversations apart, and is no longer shown.";
const LOST: &str = "The result of this call could not be read from the store.";

/// Tools whose results could hold any conversation's words.
const SEEING_ALL: [&str; 2] = [old::HISTORY_TOOL, "drafts"];

pub struct TurnRows<'a> {
    pub placement: Placement<'a>,
    /// The old key of the history.
    pub owner: &'a str,
    pub conversation: ConversationId,
    pub at: Timestamp,
    /// The tools through which the turn sent words.
    pub send_tools: Vec<String>,
    /// Those of the last response that have had no result.
    pub open_calls: Vec<OpenCall>,
}

pub struct OpenCall {
    id: String,
    may_mix_audiences: bool,
}

#[derive(Deserialize)]
struct ChannelArgument {
    #[serde(rename = "channelId")]
    channel_id: String,
}

impl TurnRows<'_> {
    /// Gives its mark, if it became a row of the log.
    pub fn add(&mut self, log: &mut Log<'_>, row: old::Row) -> Result<Option<Mark>> {
        let Some(shape) = Shape::of(&row) else { return Ok(None) };
        if shape != Shape::Result {
            self.close_calls(log)?;
        }
        let placed = match row {
            old::Row::Message(id, entry) => self.message(id, entry.into())?,
            old::Row::Entry(entry) => match entry.into() {
                Entry::User(content) => self.notice(content),
                Entry::Assistant(blocks) => self.response(log, blocks)?,
                Entry::ToolResult { call_id, content, is_error } => self.result(log, call_id, content, is_error)?,
            },
            _ => return Ok(None),
        };
        let (audience, row) = placed;
        let id = self.append(log, &audience, &row)?;
        Ok(Some(Mark { id, audience, shape, is_hidden: row.visibility == Visibility::Hidden }))
    }

    /// Gives a result to each call whose own was lost, since a model refuses a call without one.
    pub fn close_calls(&mut self, log: &mut Log<'_>) -> Result<()> {
        for call in std::mem::take(&mut self.open_calls) {
            log.append(&self.conversation, &self.note_as_result(call.id, LOST, true))?;
        }
        Ok(())
    }

    pub fn append(&self, log: &mut Log<'_>, audience: &Audience, row: &Row) -> Result<RowId> {
        if *audience == self.conversation.audience {
            log.append(&self.conversation, row)
        } else {
            log.append(&ConversationId::background(audience.clone()), row)
        }
    }

    fn message(&self, id: MessageId, entry: Entry) -> Result<(Audience, Row)> {
        let Some((placed, is_hidden)) = self.placement.stored_message(id)? else {
            return Ok((self.placement.survey.of_unknown(), Row::new(RowKind::Message(id), entry, self.at)));
        };
        let cause = placed.message.cause;
        let visibility = if is_hidden { Visibility::Hidden } else { Visibility::Shown };
        Ok((cause.audience, Row { visibility, ..Row::new(RowKind::Message(id), entry, cause.timestamp) }))
    }

    /// A receipt, and any notice of a fork's, stays with its turn.
    fn notice(&self, content: Vec<Part>) -> (Audience, Row) {
        let text = text_of(&content);
        let is_turns_own = text.starts_with("[delivered]") || self.placement.survey.fork(self.owner).is_some();
        let named = self.placement.survey.of_notice(&text).filter(|_| !is_turns_own);
        let audience = named.unwrap_or_else(|| self.conversation.audience.clone());
        (audience, Row::new(RowKind::Notice, Entry::User(content), self.at))
    }

    /// Reasoning and the words of a search were drawn from the whole old history, so they are kept apart.
    fn response(&mut self, log: &mut Log<'_>, blocks: Vec<Block>) -> Result<(Audience, Row)> {
        let audience = self.conversation.audience.clone();
        searchable::note_response(self.placement.source, self.owner, &blocks, &audience)?;
        let has_one_audience = self.placement.survey.only_audience.is_some();
        let mut kept = Vec::new();
        let mut mixed = Vec::new();
        for block in blocks {
            if let Block::Call { id, name, arguments, .. } = &block {
                let may_mix_audiences = !has_one_audience && self.may_mix_audiences(name, arguments);
                self.open_calls.push(OpenCall { id: id.clone(), may_mix_audiences });
            }
            match &block {
                Block::Reasoning(_) if !has_one_audience => mixed.push(block),
                Block::Call { id, name, attached, .. } if !has_one_audience && name == old::HISTORY_TOOL => {
                    let arguments = RawValue::from_string("{}".into()).expect("an empty object is JSON");
                    kept.push(Block::Call {
                        id: id.clone(),
                        name: name.clone(),
                        arguments,
                        attached: attached.clone(),
                    });
                    mixed.push(block);
                }
                _ => kept.push(block),
            }
        }
        let row = |blocks| Row::new(RowKind::Response { prefix: 0 }, Entry::Assistant(blocks), self.at);
        if kept.is_empty() && !mixed.is_empty() {
            return Ok((Audience::mixed(), row(mixed)));
        }
        if !mixed.is_empty() {
            self.append(log, &Audience::mixed(), &row(mixed))?;
        }
        Ok((audience, row(kept)))
    }

    fn result(
        &mut self,
        log: &mut Log<'_>,
        call_id: String,
        content: Vec<Part>,
        is_error: bool,
    ) -> Result<(Audience, Row)> {
        let place = self.open_calls.iter().position(|call| call.id == call_id);
        let row = Row::new(RowKind::Result, Entry::ToolResult { call_id, content, is_error }, self.at);
        // A result whose call was lost must be in no request.
        let Some(call) = place.map(|place| self.open_calls.remove(place)) else { return Ok((Audience::mixed(), row)) };
        let audience = self.conversation.audience.clone();
        if !call.may_mix_audiences {
            return Ok((audience, row));
        }
        self.append(log, &Audience::mixed(), &row)?;
        Ok((audience, self.note_as_result(call.id, NOT_SHOWN, is_error)))
    }

    /// Besides the tools that saw everything, any that was not a send could read the private channel that it named.
    fn may_mix_audiences(&self, tool: &str, arguments: &RawValue) -> bool {
        let survey = self.placement.survey;
        let is_anothers = |id: &ChannelRef| !self.conversation.audience.reads(&survey.of_channel(id));
        let names_anothers = old::decode(arguments.get())
            .is_some_and(|ChannelArgument { channel_id }| survey.channels_called(&channel_id).iter().any(is_anothers));
        SEEING_ALL.contains(&tool) || names_anothers && !self.send_tools.iter().any(|send| send == tool)
    }

    fn note_as_result(&self, call_id: String, note: &str, is_error: bool) -> Row {
        let entry = Entry::ToolResult { call_id, content: vec![Part::Text(note.into())], is_error };
        Row::new(RowKind::Result, entry, self.at)
    }
}
