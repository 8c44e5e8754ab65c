//! The wording of everything that the host tells an agent.
//!
//! A model pays to read each word, so notices are short. Each speaks only for what the host did: none says that nobody
//! saw the words, and none about an unknown outcome says that nothing was posted.

use std::collections::HashSet;
use std::fmt;

use crate::escape::{excerpt, one_line, quote, shorten};
use crate::{Channels, Delivery, Ending, Fate, Mode, Piece, PieceId, Turn};

/// One line from the host to an agent. Only this crate builds one, and it escapes all outside text.
#[derive(Clone, Debug, PartialEq, Eq)]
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

    /// The provider marked a response as a refusal, and it was discarded.
    pub fn response_refused() -> Self {
        Self::new("response-refused", "The provider stopped your last response as a refusal, so the host discarded it.")
    }

    /// The host restarted during a turn, which now goes on.
    pub fn turn_resumed() -> Self {
        Self::new(
            "turn-resumed",
            "The host restarted during this turn. Go on, and do not repeat what you already sent.",
        )
    }

    /// A crash left the outcome of a `channel_publish` of `content` unknown.
    pub fn publish_unknown_after_crash(channel: &str, content: &str) -> Self {
        Self::unconfirmed(channel, content, HOST_RESTARTED)
    }

    /// The turn was ended at its limit of tool rounds.
    pub fn tool_round_limit(limit: usize) -> Self {
        Self::new("tool-limit", format!("The host ended this turn at its limit of {}.", count(limit, "tool round")))
    }

    pub(crate) fn routing<D: Clone + Eq>(turn: &Turn<D>, channels: &impl Channels<D>) -> Self {
        Self::new("routing", where_speech_goes(turn, channels))
    }

    pub(crate) fn routing_field<D: Clone + Eq>(turn: &Turn<D>, channels: &impl Channels<D>) -> Self {
        Self { text: one_line(&where_speech_goes(turn, channels)).into_owned(), quotes: Vec::new() }
    }

    pub(crate) fn addressed_elsewhere<D: Clone + Eq>(
        who: &str,
        channel: &str,
        turn: &Turn<D>,
        channels: &impl Channels<D>,
    ) -> Self {
        let speech = where_speech_goes(turn, channels);
        Self::new(
            "routing",
            format!("{who} addressed you in {channel}. Answering there now takes a send tool. {speech}"),
        )
    }

    /// What the agent must hear of a settled piece before the receipt, if anything.
    pub(crate) fn about_piece<D>(piece: &Piece<D>, ambient: &[D], channels: &impl Channels<D>) -> Option<Self> {
        let channel = || piece.destination.as_ref().map(|channel| channels.name(channel)).unwrap_or_default();
        let words = || words(&piece.text);
        let notice = match &piece.fate {
            Fate::Attempted(Delivery::Failed(why)) => {
                Self::new("send-failed", format!("The host did not post {} to {}: {}", words(), channel(), reason(why)))
            }
            Fate::Attempted(Delivery::Unknown(why)) => Self::unconfirmed(&channel(), &piece.text, why),
            Fate::NoChannel if piece.places.is_empty() => {
                let why = match names(ambient, channels) {
                    Some(batch) => format!("no message in {batch} addressed you"),
                    None => "no channel opened this turn".to_owned(),
                };
                let advice = "Any copy shown elsewhere stands. To post it, use a send tool.";
                Self::new("send-undeliverable", format!("Routing had no channel for {}: {why}. {advice}", words()))
            }
            Fate::Abandoned => Self::new(
                "speech-not-posted",
                format!("The turn broke off before routing posted {}. Resend it if it is still needed.", words()),
            ),
            _ => return None,
        };
        Some(Self { quotes: vec![piece.id], ..notice })
    }

    /// The receipt, or the note that stands in its place when a turn ends early.
    pub(crate) fn closing<D: Eq>(ending: &Ending, ledger: &[Piece<D>], channels: &impl Channels<D>) -> Option<Self> {
        let mut sentences = summary(ledger, channels);
        let tag = match ending {
            Ending::Completed if sentences.is_empty() => return None,
            Ending::Completed => "delivered",
            Ending::Failed(why) => {
                sentences.insert(0, format!("The turn failed: {}", reason(why)));
                "inference-failed"
            }
            Ending::Interrupted => {
                sentences.insert(0, "The turn was stopped before it ended.".to_owned());
                "turn-interrupted"
            }
        };
        let quotes = with_fate(ledger, Fate::Held).map(|piece| piece.id).collect();
        Some(Self { quotes, ..Self::new(tag, sentences.join(" ")) })
    }

    fn unconfirmed(channel: &str, text: &str, why: &str) -> Self {
        let (words, why) = (words(text), reason(why));
        Self::new(
            "send-failed",
            format!("Delivery of {words} to {channel} is unconfirmed: {why} A resend could duplicate it."),
        )
    }

    /// The whole body is escaped here, so that no wording above can forget a part.
    fn new(tag: &str, body: impl AsRef<str>) -> Self {
        debug_assert!(one_line(&format!("[{tag}]")).starts_with('\\'), "outside text could forge [{tag}]");
        Self { text: format!("[{tag}] {}", one_line(body.as_ref())), quotes: Vec::new() }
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

fn where_speech_goes<D: Clone + Eq>(turn: &Turn<D>, channels: &impl Channels<D>) -> String {
    match (turn.mode(), turn.locus().channel()) {
        (Mode::Locus, Some(channel)) => match channels.declared_inbound_by(channel) {
            Some(server) => inbound(&channels.name(channel), &server),
            None => format!("Plain speech goes to {}.", channels.name(channel)),
        },
        (Mode::Locus, None) => "Plain speech has no channel. To reach one, use a send tool.".to_owned(),
        (Mode::Disabled, _) => "Plain speech is not routed. To reach a channel, use a send tool.".to_owned(),
    }
}

fn inbound(channel: &str, server: &str) -> String {
    format!(
        "Server {server} declares {channel} inbound-only, so routing will not post plain speech there. \
         To answer, use that server's tools."
    )
}

/// Channels, then places, then notes. A failure has its own notice, and alone is nothing to report.
fn summary<D: Eq>(ledger: &[Piece<D>], channels: &impl Channels<D>) -> Vec<String> {
    let reached = |delivery| {
        let pieces = with_fate(ledger, Fate::Attempted(delivery));
        names(distinct(pieces.filter_map(|piece| piece.destination.as_ref())), channels)
    };
    let mut seen = HashSet::new();
    let places = list(ledger.iter().flat_map(|piece| &piece.places).filter(|place| seen.insert(*place)).cloned());
    let any = |wanted: fn(&Fate) -> bool| ledger.iter().any(|piece| wanted(&piece.fate));

    let mut sentences = Vec::new();
    sentences.extend(reached(Delivery::Delivered).map(|names| format!("Posted to {names}.")));
    sentences.extend(reached(Delivery::SentUnconfirmed).map(|names| format!("Sent without confirmation to {names}.")));
    if let Some(places) = places {
        sentences.push(format!("Shown in {places}."));
        if !any(|fate| matches!(fate, Fate::Attempted(_))) {
            sentences.push("This turn's routing used no channel.".to_owned());
        }
    }

    let mut notes = Vec::new();
    if let Some(held) = list(with_fate(ledger, Fate::Held).map(|piece| excerpt(&piece.text))) {
        notes.push(format!("Held back because you used a send tool: {held}."));
    }
    if let suppressed @ 1.. = with_fate(ledger, Fate::Suppressed).count() {
        notes.push(format!("Routing is disabled: {} suppressed.", count(suppressed, "piece")));
    }
    if sentences.is_empty() && !notes.is_empty() {
        let may_have_posted = any(|fate| matches!(fate, Fate::Attempted(Delivery::Unknown(_))));
        sentences.push(format!("Routing {} no plain speech.", if may_have_posted { "confirmed" } else { "delivered" }));
    }
    sentences.extend(notes);
    sentences
}

fn with_fate<D>(ledger: &[Piece<D>], fate: Fate) -> impl Iterator<Item = &Piece<D>> {
    ledger.iter().filter(move |piece| piece.fate == fate)
}

/// Destinations have no hash or order, and a turn reaches few.
fn distinct<T: Eq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

fn names<'a, D: 'a>(destinations: impl IntoIterator<Item = &'a D>, channels: &impl Channels<D>) -> Option<String> {
    list(destinations.into_iter().map(|destination| channels.name(destination)))
}

fn list(items: impl Iterator<Item = String>) -> Option<String> {
    items.reduce(|list, item| list + ", " + &item)
}

fn words(text: &str) -> String {
    let length = count(text.chars().count(), "character");
    match text.trim() {
        "" => format!("blank text ({length})"),
        text => format!("{} ({length})", excerpt(text)),
    }
}

/// An error as the end of a sentence. A server's can be any length, and the agent would reread it on every request.
fn reason(why: &str) -> String {
    format!("{}.", shorten(why.trim(), 500).trim_end_matches('.'))
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
