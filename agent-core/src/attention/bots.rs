//! Keeps two bots from answering each other all night.

use std::collections::{BTreeSet, HashMap};

use channel_registry::ChannelRef;
use jiff::Timestamp;

use crate::spec::Limits;
use crate::types::{Message, Source, Tag};

/// The channels whose latest turns answered only bots.
#[derive(Default)]
pub(super) struct BotLoops(HashMap<ChannelRef, Streak>);

#[derive(Default)]
struct Streak {
    turns: u32,
    rests_until: Option<Timestamp>,
}

impl BotLoops {
    /// Counts a turn that these messages open, and gives the channels in which bots now stop waking the agent.
    pub fn count_turn(&mut self, wakes: &[&Message], limits: &Limits, now: Timestamp) -> Vec<ChannelRef> {
        let channels = |of_bots| -> BTreeSet<_> {
            wakes.iter().filter(|wake| wake.is_from_bot() == of_bots).filter_map(|wake| channel(wake)).collect()
        };
        let mut stopped = Vec::new();
        for &channel in channels(true).difference(&channels(false)) {
            let streak = self.0.entry(channel.clone()).or_default();
            streak.turns = streak.turns.saturating_add(1);
            if streak.turns >= limits.bot_turns && streak.rests_until.is_none() {
                streak.rests_until = Some(now.checked_add(limits.bot_rest).unwrap_or(Timestamp::MAX));
                stopped.push(channel.clone());
            }
        }
        stopped
    }

    /// Takes note of a message as it arrives, and says whether it is a bot's that must not wake the agent.
    pub(super) fn holds_back(&mut self, message: &Message) -> bool {
        let Some((channel, streak)) = channel(message).and_then(|id| Some((id, self.0.get(id)?))) else { return false };
        if is_from_person(message) || streak.rests_until.is_some_and(|until| until <= message.cause.timestamp) {
            self.0.remove(channel);
            return false;
        }
        streak.rests_until.is_some() && message.is_from_bot()
    }
}

fn channel(message: &Message) -> Option<&ChannelRef> {
    message.cause.reply_to.as_ref().map(|to| &to.channel)
}

/// An event with no tags may be a bot's edit, so it does not count.
fn is_from_person(message: &Message) -> bool {
    let is_line = matches!(message.cause.source, Source::Channel { .. }) && !message.has(Tag::System);
    (message.has(Tag::FromHuman) || is_line) && !message.is_from_bot() && !message.has(Tag::FromSelf)
}
