//! Judges what the store holds at the end, and so what each agent was told, against what the servers saw.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use agent_core::store::{Inspect, MessageId, Progress, RowId, Snapshot};
use agent_core::{TurnEnding, TurnRecord};
use serde_json::Value;
use system_tests::TestStore;

use crate::actor::Knowledge;
use crate::answers;
use crate::places::{AGENTS, Hearers, Place};
use crate::setup::Setup;
use crate::wire::{Outcome, Post, Wire};
use crate::words::{Source, Word, Words, headed_by, words_in};

const CLOSINGS: [&str; 3] = ["[delivered]", "[inference-failed]", "[turn-interrupted]"];
/// What the keys begin with under which a running turn is stored.
const LEFT_BY_TURNS: [&str; 2] = ["turn:", "turn-"];

/// Reads one agent's log, row by row.
struct Reader<'a> {
    words: &'a Words,
    posts: &'a [&'a Post],
    /// How often each message is in the log, and each text of the agent's.
    counts: BTreeMap<Word, usize>,
    /// The words of subagents and readers that a notice tells of.
    told_of: BTreeSet<Word>,
    turns: usize,
    /// The conversation of the turn that is being read.
    conversation: Option<String>,
    /// Its plain speech, unless it has resent a draft.
    plain: Vec<Word>,
    /// The word of each call that has yet to have its result, if it is a send.
    calls: VecDeque<Option<Word>>,
}

pub fn judge(store: &TestStore, known: &mut Knowledge<'_>, wires: &[Wire], setup: Setup) {
    let snapshot = store.snapshot().unwrap();
    let posts: Vec<&Post> = wires.iter().flat_map(|wire| &wire.posts).collect();
    let turns = answers::turns(store);
    // A call may resend a draft that did not exist when the call was written.
    for resent in turns.iter().flat_map(|turn| &turn.speech).filter(|speech| speech.resends.is_some()) {
        words_in(&resent.text).take(1).for_each(|word| known.words[word].may_go_later = true);
    }
    let unread = unread(&*snapshot);
    for (agent, name) in AGENTS.into_iter().enumerate() {
        let mut reader = Reader::new(&known.words, &posts);
        for (audience, row) in snapshot.log(name, RowId::default(), usize::MAX).unwrap() {
            judge_audience(&row.body.json, &audience, &known.words);
            reader.read(&row.conversation, &serde_json::from_str(&row.body.json).unwrap());
        }
        // A run has no wakes, and joins no log.
        let turns: Vec<_> = turns.iter().filter(|turn| turn.agent == name && !turn.wakes.is_empty()).collect();
        reader.judge_turns(&turns);
        reader.judge_posts(agent, &unread);
        for message in known.accepted.iter().filter(|message| message.agent == agent && message.place.is_some()) {
            let word = message.word;
            let id = snapshot.messages_named(&word.to_string(), 1).unwrap()[0];
            // A retry reads its message again if a summary has taken the place of the first reading.
            let tries = turns.iter().filter(|turn| turn.wakes.contains(&id)).count();
            let most = if setup.may_cut_history() { tries.max(1) } else { 1 };
            let times = reader.count(word) + usize::from(unread.contains(&word) && is_in_inbox(&*snapshot, id));
            assert!((1..=most).contains(&times), "{word} is in the log and the inbox {times} times");
        }
        for message in known.accepted.iter().filter(|message| message.agent == agent && message.place.is_none()) {
            assert!(reader.count(message.word) >= 1, "the operator's {} was not read", message.word);
        }
        let mut keys = snapshot.state(name, "").unwrap().into_iter().map(|(key, _)| key);
        let left = keys.find(|key| LEFT_BY_TURNS.iter().any(|prefix| key.starts_with(prefix)));
        assert_eq!(left, None, "the store keeps part of an ended turn");
    }
}

fn judge_audience(text: &str, audience: &str, words: &Words) {
    let readers = Hearers::of_audience(audience);
    for word in words_in(text) {
        assert!(words[word].hearers.overlaps(readers), "{word} is stored for {audience} in {text}");
    }
}

/// The words of the messages and notices that wait for the next turn of their audience.
fn unread(snapshot: &dyn Snapshot) -> BTreeSet<Word> {
    let messages = (1..=snapshot.last_message().unwrap().0).filter_map(|id| snapshot.message(MessageId(id)).unwrap());
    let waiting = messages.filter(|message| message.progress == Progress::InInbox);
    waiting.flat_map(|message| words_in(&message.json).collect::<Vec<_>>()).collect()
}

fn is_in_inbox(snapshot: &dyn Snapshot, id: MessageId) -> bool {
    snapshot.message(id).unwrap().is_some_and(|message| message.progress == Progress::InInbox)
}

impl<'a> Reader<'a> {
    fn new(words: &'a Words, posts: &'a [&'a Post]) -> Self {
        Self {
            words,
            posts,
            counts: BTreeMap::new(),
            told_of: BTreeSet::new(),
            turns: 0,
            conversation: None,
            plain: Vec::new(),
            calls: VecDeque::new(),
        }
    }

    fn count(&self, word: Word) -> usize {
        self.counts.get(&word).copied().unwrap_or(0)
    }

    fn read(&mut self, conversation: &str, row: &Value) {
        let is_whole = self.conversation.as_ref().is_none_or(|current| current == conversation);
        assert!(is_whole, "{row} is in the middle of another conversation's turn");
        let entry = &row["entry"];
        if row["kind"]["turn_end"].is_object() {
            assert!(self.calls.is_empty(), "a turn ends with a call that has no result");
            self.turns += 1;
            self.conversation = None;
            self.plain.clear();
        } else if let Some(blocks) = entry["assistant"].as_array() {
            self.conversation = Some(conversation.to_owned());
            blocks.iter().for_each(|block| self.read_block(block));
        } else if entry["tool_result"].is_object() {
            self.read_result(&entry["tool_result"]);
        } else if row["kind"]["message"].is_number() {
            let text = entry["user"][0]["text"].as_str().unwrap();
            let word = headed_by(text).or_else(|| words_in(&entry.to_string()).next());
            *self.counts.entry(word.expect("every message has a word")).or_default() += 1;
        } else if row["kind"] == "notice" {
            self.read_notice(entry["user"][0]["text"].as_str().unwrap());
        }
    }

    fn read_block(&mut self, block: &Value) {
        let call = &block["call"];
        let word = words_in(block["text"].as_str().or(call["arguments"].as_str()).unwrap()).next();
        if let Some(word) = word {
            *self.counts.entry(word).or_default() += 1;
        }
        match call["name"].as_str() {
            None => self.plain.extend(word),
            Some(name) => self.calls.push_back(word.filter(|_| prose_routing::is_send_tool(name))),
        }
    }

    fn read_result(&mut self, result: &Value) {
        let Some(word) = self.calls.pop_front().expect("a result with no call") else { return };
        let text = result["content"][0]["text"].as_str().unwrap();
        if text.contains("Not posted yet") || text.starts_with("Not done yet") {
            self.judge_unposted(word, text);
        } else if result["is_error"] == false {
            assert!(self.posts_of(word).any(|post| post.outcome == Outcome::Delivered), "{word} did not go: {text}");
        } else if !text.contains("unknown") && !text.contains("answered") {
            self.judge_unposted(word, text);
        }
    }

    fn read_notice(&mut self, notice: &str) {
        let word = words_in(notice).next();
        let denies_post = notice.contains("did not post")
            || notice.starts_with("[speech-not-posted]")
            || notice.starts_with("[send-undeliverable]");
        if let Some(word) = word.filter(|_| denies_post) {
            self.judge_unposted(word, notice);
        }
        if let Some(word) = word.filter(|_| notice.starts_with("[consent]") && notice.contains("Posted to ")) {
            assert!(self.posts_of(word).any(|post| post.outcome == Outcome::Delivered), "{word} did not go: {notice}");
        }
        self.told_of.extend(word.filter(|_| notice.starts_with("[subagent]")));
        if CLOSINGS.iter().any(|tag| notice.starts_with(tag)) {
            self.judge_receipt(notice);
        }
    }

    fn posts_of(&self, word: Word) -> impl Iterator<Item = &&Post> {
        self.posts.iter().filter(move |post| post.word == Some(word))
    }

    fn judge_unposted(&self, word: Word, told: &str) {
        let may_have_gone = self.posts_of(word).any(|post| post.outcome != Outcome::Failed);
        assert!(!may_have_gone || self.words[word].may_go_later, "{word} went out, yet: {told}");
    }

    /// Every channel that a receipt names took one of the turn's texts, or a draft.
    fn judge_receipt(&self, receipt: &str) {
        let Some((_, named)) = receipt.split_once("Posted to ") else { return };
        for name in named.split(". ").next().unwrap().trim_end_matches('.').split(", ") {
            let is_it = |post: &&Post| {
                let is_turns =
                    post.word.is_some_and(|word| self.plain.contains(&word) || self.words[word].may_go_later);
                is_turns && post.outcome == Outcome::Delivered && Place::described(name).any(|to| to == post.place)
            };
            assert!(self.posts.iter().any(is_it), "nothing was delivered to {name}: {receipt}");
        }
    }

    /// Each finished turn is in the log once. One that broke off before it had done anything is not there.
    fn judge_turns(&self, turns: &[&TurnRecord]) {
        let ids: BTreeSet<_> = turns.iter().map(|turn| &turn.turn_id).collect();
        assert_eq!(ids.len(), turns.len(), "a turn ended twice");
        let broke_off = |turn: &TurnRecord| matches!(turn.ending, TurnEnding::Failed { .. } | TurnEnding::Interrupted);
        let finished = turns.iter().filter(|turn| !broke_off(turn)).count();
        let logged = self.turns;
        assert!((finished..=turns.len()).contains(&logged), "{finished} turns finished, and the log has {logged}");
        assert_eq!(self.conversation, None, "the log ends in the middle of a turn");
        let spoken = turns.iter().flat_map(|turn| &turn.speech).filter(|speech| speech.tool.is_none());
        for word in spoken.filter_map(|speech| words_in(&speech.text).next()) {
            assert!(self.count(word) > 0, "{word} is in a turn's record, and not in the log");
        }
        for (word, times) in &self.counts {
            assert!(*times == 1 || !matches!(self.words[*word].source, Source::Turn(_)), "{word} is in the log twice");
        }
    }

    /// The agent knows of each post that was made in its name, and none was made twice.
    fn judge_posts(&self, agent: usize, unread: &BTreeSet<Word>) {
        for post in self.posts.iter().filter(|post| post.outcome != Outcome::Failed) {
            let Some(word) = post.word else { continue };
            let facts = &self.words[word];
            let times = self.posts_of(word).filter(|post| post.outcome != Outcome::Failed).count();
            assert!(times == 1 || facts.may_go_later, "{word} was posted twice");
            if facts.source == Source::Turn(agent) {
                assert!(self.count(word) > 0, "{word} was posted, and is not in its agent's history");
            } else if facts.source == Source::Run(agent) && post.is_speech {
                assert!(self.told_of.contains(&word) || unread.contains(&word), "the agent is not told of {word}");
            }
        }
    }
}
