//! The wording of what the host tells an agent by name. What routing tells it unasked is in `report`.
//!
//! A model pays to read each word, so notices are short. Each speaks only for what the host did: none says that nobody
//! saw the words, and none about an unknown outcome says that nothing was posted.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::escape::{excerpt, one_line, quote, shorten};
use crate::{Delivery, PieceId};

/// One line from the host to an agent. Only this crate builds one, and it escapes all outside text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    text: String,
    quotes: Vec<PieceId>,
}

/// A message that addressed the agent in a channel that it has not opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Invitation<'a> {
    /// Who wrote.
    pub author: &'a str,
    /// What to call the channel.
    pub channel: &'a str,
    /// The `channelId` that the channel tools take.
    pub channel_id: &'a str,
    /// The `serverId` that they take.
    pub server_id: &'a str,
    /// The message's id on that server.
    pub message_id: &'a str,
    /// Whether that server declares the channel inbound-only.
    pub inbound_only: bool,
}

impl Notice {
    /// The text to show the agent.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The pieces whose words this repeats. Whatever hides one of them from the agent should hide this too.
    pub fn quotes(&self) -> &[PieceId] {
        &self.quotes
    }

    /// A stream of early speech was cancelled after `words` had gone to `channel`.
    pub fn early_speech(channel: &str, words: &str) -> Self {
        let words = quote(words);
        Self::new(
            "early-speech",
            format!("Your message to {channel} was cancelled, but this may have been heard: {words}"),
        )
    }

    /// The host stopped while early speech was going to `channel`. `words` are those it had stored, if any.
    pub fn early_speech_after_crash(channel: &str, words: &str) -> Self {
        let heard = match words {
            "" => "Some of it may have been heard.".to_owned(),
            _ => format!("This, and perhaps more, may have been heard: {}", quote(words)),
        };
        Self::new("early-speech", format!("The host restarted while you spoke in {channel}. {heard}"))
    }

    /// The agent's speech opened a closed channel.
    pub fn opened_by_speech(channel: &str) -> Self {
        Self::new("channels", format!("Speaking in {channel} opened it. {CLOSE}"))
    }

    /// The subscription policy opened a channel.
    pub fn opened_by_policy(channel: &str) -> Self {
        Self::new("channels", format!("The subscription policy opened {channel}. {CLOSE}"))
    }

    /// The choices that an invitation gives, with the ids that the tools need.
    pub fn invitation(invitation: Invitation<'_>) -> Self {
        let Invitation { author, channel, channel_id, server_id, message_id, inbound_only } = invitation;
        let [channel_id, server, message_id] = [channel_id, server_id, message_id].map(quote);
        let ids = format!("channelId {channel_id}, serverId {server}, messageId {message_id}");
        let choices = match inbound_only {
            true => {
                format!("{} You can follow it with channel_open, or use channel_decline.", inbound("it", server_id))
            }
            false => "You can reply, follow it with channel_open, or use channel_decline.".to_owned(),
        };
        Self::new(
            "Channel invitation",
            format!("{author} addressed you in {channel}, which is closed ({ids}). {choices}"),
        )
    }

    /// The token limit cut off a call of `tool`, which was dropped.
    pub fn tool_call_cut_off(tool: &str) -> Self {
        let tool = excerpt(tool);
        Self::new(
            "tool-call-dropped",
            format!("The token limit cut off your {tool} call, so it did not run. Keep it shorter."),
        )
    }

    /// A response ended for a reason that the host does not know, so its call of `tool` was dropped.
    pub fn tool_call_dropped(tool: &str, stop_reason: &str) -> Self {
        let (tool, stop_reason) = (excerpt(tool), excerpt(stop_reason));
        Self::new(
            "tool-call-dropped",
            format!("Your response ended with {stop_reason}, so your {tool} call did not run."),
        )
    }

    /// A new turn takes up a message that an earlier turn read but did not finish with.
    pub fn turn_retried(author: &str, text: &str) -> Self {
        let (author, text) = (excerpt(author), excerpt(text));
        let advice = "Do not repeat what you already sent.";
        Self::new("turn-resumed", format!("This turn takes up the earlier message from {author}: {text}. {advice}"))
    }

    /// A rewind hid messages that had had no response.
    pub fn messages_rewound() -> Self {
        Self::new("rewind", "The host set aside the latest messages, which you had not answered.")
    }

    /// Stands for the history that was cut. `summary` may be empty, and with `has_gap` does not cover all of it.
    pub fn history_summary(summary: &str, has_gap: bool) -> Self {
        let mut body = "Your older history was cut; the history tool searches it.".to_owned();
        if has_gap {
            body += " There is a gap: some of it could not be summarised.";
        }
        if !summary.is_empty() {
            body += &format!(" A model's summary, which is not the host's word: {}", quote(summary));
        }
        Self::new("history", body)
    }

    /// A module shows the agent's replies to it word by word.
    pub fn shown_live(module: &str) -> Self {
        let warning = "appear as you write them, and cannot be made private afterwards";
        Self::new("early-speech", format!("Your replies to the {module} {warning}."))
    }

    /// The provider marked a response as a refusal, and it was discarded.
    pub fn response_refused() -> Self {
        Self::new("response-refused", "The provider stopped your last response as a refusal, so the host discarded it.")
    }

    /// The host restarted during a turn, which now goes on.
    pub fn turn_resumed() -> Self {
        Self::new(
            "turn-interrupted",
            "The host restarted during this turn. Go on, and do not repeat what you already sent.",
        )
    }

    /// More messages came than a turn reads.
    pub fn messages_skipped(count: usize) -> Self {
        Self::new(
            "backlog",
            format!("{count} earlier messages that did not wake you are not shown. The newest follow."),
        )
    }

    /// Bots have stopped waking the agent in a channel.
    pub fn bot_loop(channel: &str, turns: u32, minutes: u64) -> Self {
        let until = format!("until a person writes there or {minutes} min pass");
        Self::new(
            "bot-loop",
            format!("Only bots opened your last {turns} turns in {channel}. They will not wake you there {until}."),
        )
    }

    /// The turn was ended at its limit of tool rounds.
    pub fn tool_round_limit(limit: usize) -> Self {
        Self::new("tool-limit", format!("The host ended this turn at its limit of {}.", count(limit, "tool round")))
    }

    /// The one line that a silent tick adds, since a request cannot end on the agent's own message.
    pub(crate) fn silent_tick() -> Self {
        Self::new("heartbeat", "A silent tick. Your plain speech in this turn stays private.")
    }

    /// The operator woke the agent with no message.
    pub fn nudge() -> Self {
        Self::new("nudge", "The operator woke you, with no message.")
    }

    /// The timer that `skip_reply` set has run out.
    pub fn self_wake(seconds: u64) -> Self {
        Self::new("timer", format!("The wake that you set for {} is due.", count(seconds, "second")))
    }

    /// The agent has woken itself too many times in a row.
    pub fn timer_refused(turns: u32) -> Self {
        Self::new("timer", format!("No timer was set: {turns} turns have run with no outside cause."))
    }

    /// A sleep has run its length.
    pub fn sleep_ended(seconds: u64) -> Self {
        Self::new("timer", format!("Your sleep of {} has ended.", count(seconds, "second")))
    }

    /// A tune-out has ended. It held `held` messages, and the newest `shown` of them follow.
    pub fn tune_out_ended(channel: &str, held: usize, shown: usize) -> Self {
        let backlog = if shown == 0 { String::new() } else { format!(" Shown now: the newest {shown}.") };
        Self::new("tune-out", format!("Your tune-out of {channel} ended. It held {}.{backlog}", count(held, "message")))
    }

    /// What a reader made of the messages that a tune-out holds.
    pub fn reader_summary(channel: &str, summary: &str) -> Self {
        Self::new("subconscious", format!("Your reader's summary of {channel}: {}", quote(summary)))
    }

    /// Passes `failure` to the primary agent, because `speaker` ended before it could be told.
    pub fn for_ended_speaker(speaker: &str, failure: &Self) -> Self {
        let body = failure.text.split_once("] ").map_or(failure.as_str(), |(_tag, body)| body);
        Self::new("send-failed", format!("This is about {speaker}, which has ended, and not about you: {body}"))
    }

    /// A listener interrupted after `heard`. Unless `is_exact`, that is only the most that they can have heard.
    pub fn barge_in(channel: &str, heard: &str, is_exact: bool) -> Self {
        let extent = if is_exact { "only" } else { "at most" };
        Self::new("barge-in", format!("You were interrupted in {channel}. They heard {extent}: {}", quote(heard)))
    }

    pub(crate) fn quoting(self, piece: PieceId) -> Self {
        Self { quotes: vec![piece], ..self }
    }

    pub(crate) fn unconfirmed(channel: &str, text: &str, why: &str) -> Self {
        let (words, why) = (words(text), reason(why));
        Self::new(
            "send-failed",
            format!("Delivery of {words} to {channel} is unconfirmed: {why} A resend could duplicate it."),
        )
    }

    /// The whole body is escaped here, so that no wording above can forget a part.
    pub(crate) fn new(tag: &str, body: impl AsRef<str>) -> Self {
        debug_assert!(one_line(&format!("[{tag}]")).starts_with('\\'), "outside text could forge [{tag}]");
        Self { text: format!("[{tag}] {}", one_line(body.as_ref())), quotes: Vec::new() }
    }
}

impl Delivery {
    /// What a tool that posted to `channel` tells the agent.
    pub fn in_words(&self, channel: &str) -> String {
        let words = match self {
            Self::Delivered => format!("Posted to {channel}."),
            Self::SentUnconfirmed => format!("Sent without confirmation to {channel}. A resend could duplicate it."),
            Self::Failed(why) => {
                format!("The post to {channel} failed, and nothing was posted by it: {}", reason(why))
            }
            Self::Unknown(why) => format!(
                "The outcome of the post to {channel} is unknown: {} Its delivery is unconfirmed, and a resend could duplicate it.",
                reason(why)
            ),
        };
        one_line(&words).into_owned()
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<Notice> for String {
    fn from(notice: Notice) -> Self {
        notice.text
    }
}

pub(crate) const HOST_RESTARTED: &str = "the host restarted before the server answered";
pub(crate) const TURN_ENDED: &str = "the turn ended before the server answered";
const CLOSE: &str = "You now get its messages; channel_close stops them.";

pub(crate) fn inbound(channel: &str, server: &str) -> String {
    format!(
        "Server {server} declares {channel} inbound-only, so routing will not post plain speech there. \
         To answer, use that server's tools."
    )
}

pub(crate) fn words(text: &str) -> String {
    let length = count(text.chars().count(), "character");
    match text.trim() {
        "" => format!("blank text ({length})"),
        text => format!("{} ({length})", excerpt(text)),
    }
}

/// An error as the end of a sentence. A server's can be any length, and the agent would reread it on every request.
pub(crate) fn reason(why: &str) -> String {
    format!("{}.", shorten(why.trim(), 500).trim_end_matches('.'))
}

pub(crate) fn count(number: impl fmt::Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
