//! Those who write to the agents: two people on each server, and the operator.

use std::time::Duration;

use agent_core::{Handle, Post};
use fastrand::Rng;
use serde_json::json;
use system_tests::*;
use tokio::time::Instant;

use crate::actor::Knowledge;
use crate::consent::Answer;
use crate::places::{AGENTS, Hearers, Place};
use crate::provider::FILTERED;
use crate::wire::Wire;
use crate::words::{Source, Word, Words};

/// A message that the host has acknowledged.
pub struct Accepted {
    pub word: Word,
    pub agent: usize,
    /// The operator's lines have none.
    pub place: Option<Place>,
    pub is_addressed: bool,
    pub is_filtered: bool,
}

/// A mention, or something that the agent only overhears.
pub async fn write(place: Place, wire: &Wire, rng: &mut Rng, known: &mut Knowledge<'_>) -> String {
    let mut tags = vec![if rng.u8(..4) > 0 { "chat:mention" } else { "chat:ambient" }];
    tags.extend((place.id == "nook" && rng.bool()).then_some("chat:private"));
    let is_filtered = rng.u8(..25) == 0;
    let text = |word| if is_filtered { format!("{word} {FILTERED}") } else { format!("{word}") };
    send(Letter { place, person: "ann", tags, answer: Answer::No }, text, wire, known).await
}

/// Replies to the host's question. A bystander may reply first, and an edit may say yes.
pub async fn reply(place: Place, wire: &Wire, rng: &mut Rng, known: &mut Knowledge<'_>) -> String {
    let (kind, person, text, answer) = match rng.u8(..12) {
        0..5 => ("yes", "ann", ["yes", "Yes!"][rng.usize(..2)], Answer::Yes),
        5..7 => ("always", "ann", "always", Answer::Always),
        7..10 => ("no", "ann", ["no", "yes?", "yes and no"][rng.usize(..3)], Answer::No),
        10 if place.is_direct() => return edit(place, Some("yes"), wire, known).await,
        _ => ("bystander", "eve", "yes", Answer::Yes),
    };
    known.log.events.push(kind);
    let tags = vec![if rng.bool() { "chat:mention" } else { "chat:ambient" }];
    send(Letter { place, person, tags, answer }, |_| text.to_owned(), wire, known).await
}

/// As Discord tells of one: an event with no tag for its privacy, which names its channel by a bare id.
pub async fn edit(place: Place, text: Option<&str>, wire: &Wire, known: &mut Knowledge<'_>) -> String {
    let word = known.words.coin(Source::OtherMessage, place.hearers());
    let text = text.map_or_else(|| word.to_string(), String::from);
    let event = json!({
        "featureSet": "chat",
        "eventId": word.to_string(),
        "origin": {"channelId": place.bare_id(), "messageId": word.to_string(), "authorId": "ann", "authorName": "ann"},
        "tags": ["chat:edited"],
        "payload": {"content": [{"type": "text", "text": text}]},
    });
    let is_accepted = wire.server.ask("push/event", event).await["result"]["accepted"] == true;
    let accepted = Accepted { word, agent: place.server, place: Some(place), is_addressed: false, is_filtered: false };
    known.accepted.extend(is_accepted.then_some(accepted));
    format!("ann edits {word} to {text:?} in {place}: {is_accepted}")
}

pub async fn type_line(agent: usize, handle: Handle, known: &mut Knowledge<'_>) -> String {
    let word = known.words.coin(Source::OtherMessage, Hearers::EVERYONE);
    let text = word.to_string();
    let post =
        Post { module: "screen".into(), author: "op".into(), text, agent: Some(AGENTS[agent].into()), wakes: true };
    let posted = tokio::time::timeout(Duration::from_millis(1), handle.post(post)).await;
    let accepted = Accepted { word, agent, place: None, is_addressed: true, is_filtered: false };
    known.accepted.extend(matches!(posted, Ok(Ok(_))).then_some(accepted));
    settle().await;
    format!("the operator types {word} to {}", AGENTS[agent])
}

struct Letter {
    place: Place,
    person: &'static str,
    tags: Vec<&'static str>,
    /// What it means to a question that waits for it.
    answer: Answer,
}

async fn send(letter: Letter, text: impl Fn(Word) -> String, wire: &Wire, known: &mut Knowledge<'_>) -> String {
    let Letter { place, person, tags, answer } = letter;
    let is_tagged_private = tags.contains(&"chat:private");
    let word = coin(place, is_tagged_private, &mut known.words);
    let text = text(word);
    let mut message = message(place.id, &text);
    message["messageId"] = word.to_string().into();
    message["author"] = json!({"id": person, "name": person});
    message["tags"] = json!(tags);
    known.consents.heard(place, person, answer);
    let sent_at = Instant::now();
    let verdicts = wire.server.ask("channels/incoming", json!({ "messages": [message] })).await;
    let is_accepted = verdicts["result"]["results"][0]["accepted"] == true;
    if is_accepted {
        known.consents.settle(place, person, sent_at);
        if is_tagged_private {
            known.words.private = known.words.private | place.hearers();
        }
        wire.backscroll.add(place, word);
        let is_addressed = tags.contains(&"chat:mention");
        let is_filtered = text.contains(FILTERED);
        known.accepted.push(Accepted { word, agent: place.server, place: Some(place), is_addressed, is_filtered });
    }
    format!("{person} writes {word} {text:?} {tags:?} in {place}: {is_accepted}")
}

fn coin(place: Place, is_tagged_private: bool, words: &mut Words) -> Word {
    if is_tagged_private || words.is_private(place) {
        return words.coin(Source::OtherMessage, place.hearers());
    }
    // A private message that the host did not acknowledge may have made the nook private all the same.
    words.coin(if place.id == "nook" { Source::OtherMessage } else { Source::SharedMessage }, Hearers::EVERYONE)
}
