//! The `drafts` tool. A resend is a post like any other, in the same ledger.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::notice::{count, reason, words};
use crate::turn::add_new;
use crate::{Delivery, Draft, DraftState, Form, Piece, Routing, Sent, Target, ToolResult, excerpt};

pub(crate) const MAX_IDS: usize = 20;
const PAGE: usize = 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Arguments {
    action: Action,
    draft_ids: Option<Vec<String>>,
    destination: Option<String>,
    confirm_duplicate: Option<bool>,
    offset: Option<usize>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    List,
    Read,
    Resend,
    Dismiss,
}

/// A resend under way.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Resend<D> {
    to: D,
    left: VecDeque<String>,
    lines: Vec<String>,
    has_failed: bool,
}

impl<D> Resend<D> {
    pub(crate) fn result(mut self) -> ToolResult {
        self.lines.extend(self.left.iter().map(|id| format!("{id}: not tried.")));
        ToolResult { text: self.lines.join("\n"), is_error: self.has_failed, ends_turn: false }
    }
}

impl<D: Clone + Eq> Routing<'_, D> {
    pub(crate) fn drafts_tool(&mut self, arguments: Arguments) -> Result<String, String> {
        let Arguments { action, draft_ids, destination, confirm_duplicate, offset } = arguments;
        let ids = draft_ids.unwrap_or_default();
        match action {
            Action::List => Ok(self.list_drafts(offset.unwrap_or(0))),
            Action::Read => {
                let drafts = self.find_drafts(&ids)?.into_iter();
                let texts = drafts.map(|(id, draft)| format!("{id} ({}):\n{}", draft.status(), draft.text));
                Ok(texts.collect::<Vec<_>>().join("\n\n"))
            }
            Action::Dismiss => self.dismiss_drafts(&ids),
            Action::Resend => {
                self.begin_resend(&ids, destination, confirm_duplicate == Some(true)).map(|()| String::new())
            }
        }
    }

    /// Notes how one post of a resend ended, and queues the next if it was delivered.
    pub(crate) fn resent(&mut self, piece: &Piece<D>, delivery: &Delivery) {
        let (Some(id), Some(to)) = (&piece.resends, &piece.destination) else { return };
        if !matches!(delivery, Delivery::Failed(_) | Delivery::AwaitsConsent) {
            self.turn.hold(Sent::To(to.clone()));
        }
        let Some(resend) = &mut self.turn.resend else {
            // No tool result will tell of it.
            return self.turn.to_report.push_back(piece.id.index);
        };
        resend.lines.push(format!("{id}: {}", delivery.in_words(&self.channels.name(to))));
        resend.has_failed = matches!(delivery, Delivery::Failed(_) | Delivery::Unknown(_));
        self.queue_resend();
    }

    fn list_drafts(&self, offset: usize) -> String {
        let page = self.router.drafts.open().skip(offset).take(PAGE);
        let mut lines: Vec<_> =
            page.map(|(id, draft)| format!("{id} ({}): {}", draft.status(), words(&draft.text))).collect();
        let (total, next) = (self.router.drafts.open().count(), offset.saturating_add(PAGE));
        lines.insert(0, format!("{}.", count(total, "open draft")));
        lines.extend((next < total).then(|| format!("For more, use offset {next}.")));
        lines.join("\n")
    }

    fn dismiss_drafts(&mut self, ids: &[String]) -> Result<String, String> {
        let drafts = self.find_drafts(ids)?.into_iter();
        let drafts = drafts.map(|(id, draft)| (id, draft.is_open() && !draft.is_in_flight, draft.status()));
        let mut lines = Vec::new();
        for (id, may_dismiss, status) in drafts.collect::<Vec<_>>() {
            if may_dismiss {
                self.router.drafts.dismiss(id, self.now);
            }
            lines.push(if may_dismiss { format!("{id}: dismissed.") } else { format!("{id}: already {status}.") });
        }
        Ok(lines.join("\n"))
    }

    /// Checks the whole call before anything is sent.
    fn begin_resend(&mut self, ids: &[String], destination: Option<String>, may_duplicate: bool) -> Result<(), String> {
        let drafts = self.find_drafts(ids)?;
        let to = match self.resolve(&destination.ok_or("A resend needs a destination.")?) {
            Target::Found(to) => to,
            Target::InboundOnly(why) | Target::NoMatch(why) => {
                return Err(format!("Nothing was sent: {}", reason(&why)));
            }
        };
        for (id, draft) in &drafts {
            let needs_confirming = draft.state == DraftState::Unconfirmed && !may_duplicate;
            if needs_confirming || draft.is_in_flight || draft.state == DraftState::Dismissed {
                let advice = if needs_confirming { " To send it anyway, set confirmDuplicate." } else { "" };
                return Err(format!("Nothing was sent: {id} is {}.{advice}", draft.status()));
            }
        }
        let left = drafts.into_iter().map(|(id, _)| id.clone()).collect();
        self.turn.resend = Some(Resend { to, left, lines: Vec::new(), has_failed: false });
        self.queue_resend();
        Ok(())
    }

    fn queue_resend(&mut self) {
        while let Some(resend) = self.turn.resend.as_mut().filter(|resend| !resend.has_failed)
            && let Some(id) = resend.left.pop_front()
        {
            let Some(draft) = self.router.drafts.get(&id).filter(|draft| draft.is_open()) else {
                resend.lines.push(format!("{id}: already delivered, and not sent again."));
                continue;
            };
            let destination = Some(resend.to.clone());
            let piece = self.turn.piece(draft.text.clone(), Form::Resend);
            return self.turn.record(Piece { destination, resends: Some(id), ..piece });
        }
    }

    /// Each named draft once, in the order given.
    fn find_drafts<'i>(&self, ids: &'i [String]) -> Result<Vec<(&'i String, &Draft<D>)>, String> {
        if !(1..=MAX_IDS).contains(&ids.len()) {
            return Err(format!("draftIds must name 1 to {MAX_IDS} drafts."));
        }
        let mut seen = Vec::new();
        let find = |id: &'i String| {
            self.router
                .drafts
                .get(id)
                .map(|draft| (id, draft))
                .ok_or_else(|| format!("You have no draft {}.", excerpt(id)))
        };
        ids.iter().filter(|id| add_new(&mut seen, *id)).map(find).collect()
    }
}
