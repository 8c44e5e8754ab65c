//! One server, which judges each frame by what it had declared when the frame came, and by who may hear its words.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use system_tests::*;

use crate::actor::Knowledge;
use crate::consent::{Target, is_question};
use crate::places::{AGENTS, CHANNELS, Hearers, Place, SERVERS};
use crate::streams::Streams;
use crate::words::{Word, words_in};

const PUBLISH: &str = "channels/publish";
const OPEN: &str = "channels/open";
const CALL: &str = "tools/call";
const HOOK: &str = "context/beforeInference";
const ACKNOWLEDGE: &str = "channels/acknowledge";

pub struct Wire {
    pub server: TestServer,
    /// The capability that the operator has taken away.
    pub denied: Option<&'static str>,
    /// Whether acknowledgements have ever been denied, so that a sign had to be a posted line.
    pub has_needed_lines: bool,
    /// Publishes and tool calls.
    pub posts: Vec<Post>,
    /// The messages that were acknowledged as failed.
    pub failed: Vec<Word>,
    /// Where the host has said that it could not answer, or could not have said so, with the next word at the time.
    pub apologies: Vec<(Place, Word)>,
    pub backscroll: Backscroll,
    position: usize,
    /// Whether each channel is inbound-only.
    declared: BTreeMap<&'static str, bool>,
    streams: Streams,
    /// The connection's requests by id, as positions in `posts`, with the text that a good answer has.
    requests: HashMap<u64, (usize, String)>,
}

/// The accepted messages of each channel, which the server gives to whoever asks.
#[derive(Clone, Default)]
pub struct Backscroll(Arc<Mutex<Vec<(Place, Word)>>>);

pub struct Post {
    /// For a call that names no channel, any of the server's.
    pub place: Place,
    /// The word that the agent's text begins with. The host's own lines have none.
    pub word: Option<Word>,
    pub text: String,
    /// Whether it is a publish or a send, as against any other call.
    pub is_speech: bool,
    pub outcome: Outcome,
}

/// What the server answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Delivered,
    Failed,
    Unclear,
}

impl Backscroll {
    pub fn add(&self, place: Place, word: Word) {
        self.0.lock().push((place, word));
    }

    /// The newest few of one channel, or of all.
    fn of(&self, channel: &Value) -> String {
        let messages = self.0.lock();
        let wanted = messages.iter().rev().filter(|(place, _)| channel.is_null() || channel == place.id);
        wanted.take(3).fold("Earlier:".to_owned(), |text, (_, word)| format!("{text} {word}"))
    }
}

impl Wire {
    pub fn new(position: usize, has_hook: bool) -> Self {
        let places = Place::all().filter(|place| place.server == position);
        let server = TestServer::new(SERVERS[position], places.map(|place| descriptor(place, false)));
        let backscroll = Backscroll::default();
        server.state().tools = tools();
        server.state().manifest["contextHooks"] = has_hook.into();
        server.hold(PUBLISH);
        server.hold(CALL);
        server.on(HOOK, |params| {
            let content = format!("They wrote {}", params["userMessage"]);
            let injection = json!({"namespace": "echo", "position": "beforeUser", "content": content});
            Some(json!({"result": {"contextInjections": [injection]}}))
        });
        let earlier = backscroll.clone();
        server.on(OPEN, move |params| {
            let channel = &params["channelId"];
            let history = || {
                let mut message = message(channel.as_str().unwrap(), &earlier.of(channel));
                message["messageId"] = "earlier".into();
                [message]
            };
            let result = if params["history"].is_null() { json!({}) } else { json!({"history": history()}) };
            (channel != "side").then(|| json!({ "result": result }))
        });
        Self {
            server,
            denied: None,
            has_needed_lines: false,
            posts: Vec::new(),
            failed: Vec::new(),
            apologies: Vec::new(),
            backscroll,
            position,
            declared: CHANNELS.map(|id| (id, false)).into(),
            streams: Streams::default(),
            requests: HashMap::new(),
        }
    }

    /// `None` removes the channel.
    pub async fn declare(&mut self, place: Place, is_inbound: Option<bool>) {
        match is_inbound {
            Some(is_inbound) => self.declared.insert(place.id, is_inbound),
            None => self.declared.remove(place.id),
        };
        self.server.state().channels =
            self.declared.iter().map(|(&id, &is_inbound)| descriptor(Place { id, ..place }, is_inbound)).collect();
        match is_inbound {
            Some(is_inbound) => self.server.update(descriptor(place, is_inbound)).await,
            None => self.server.remove(place.id).await,
        }
    }

    /// Whether the host has any way to show a sign there.
    pub fn takes_signs(&self, place: Place) -> bool {
        let takes_lines = self.declared.get(place.id) == Some(&false) && self.denied != Some("channels.publish");
        takes_lines || self.declared.contains_key(place.id) && self.denied != Some("channels.acknowledge")
    }

    /// Answers a request that is waiting, well or badly. `None` if there is none.
    pub async fn answer(&mut self, rng: &mut Rng, known: &mut Knowledge<'_>) -> Option<String> {
        let name = SERVERS[self.position];
        let odd = rng.u32(..12);
        if odd < 3
            && let Some(open) = self.server.held(OPEN)
        {
            match odd {
                0 => open.reject(json!("no")).await,
                _ => open.answer(json!({"channel": {"id": "hall"}})).await,
            }
            return Some(format!("{name} spoils an open"));
        }
        let bad = [Outcome::Failed, Outcome::Failed, Outcome::Unclear];
        let outcome = bad.get(rng.usize(..14)).copied().unwrap_or(Outcome::Delivered);
        self.answer_with(outcome, known).await.then(|| format!("{name} answers: {outcome:?}"))
    }

    pub async fn answer_with(&mut self, outcome: Outcome, known: &mut Knowledge<'_>) -> bool {
        if let Some(open) = self.server.held(OPEN) {
            open.answer(json!({})).await;
            return true;
        }
        let Some(request) = self.server.held(CALL).or_else(|| self.server.held(PUBLISH)) else { return false };
        let (position, result) = &self.requests[&request.frame["id"].as_u64().unwrap()];
        let post = &mut self.posts[*position];
        post.outcome = outcome;
        if outcome == Outcome::Delivered && is_question(&post.text) {
            known.consents.delivered(post.place, &post.text);
        }
        match (outcome, request.frame["method"] == CALL) {
            (Outcome::Delivered, true) => request.answer(json!({"content": [{"type": "text", "text": result}]})).await,
            (Outcome::Delivered, false) => request.answer(json!({"delivered": true})).await,
            (Outcome::Failed, true) => request.reject(json!({"code": -32601, "message": "not now"})).await,
            (Outcome::Failed, false) => request.answer(json!({"delivered": false})).await,
            (Outcome::Unclear, _) => request.reject(json!({"code": -32603, "message": 7})).await,
        }
        true
    }

    /// Judges the frames that have come since the last call.
    pub fn judge(&mut self, known: &mut Knowledge<'_>) {
        let frames = std::mem::take(&mut self.server.state().frames);
        for frame in frames {
            let Some(method) = frame["method"].as_str() else { continue };
            let params = &frame["params"];
            let channel = params["channelId"].as_str().or(params["arguments"]["channelId"].as_str());
            let place = channel.and_then(|id| Place::named(self.position, id));
            match (method, place) {
                ("initialize", _) => {
                    self.streams = Streams::default();
                    self.requests.clear();
                }
                (CALL, _) => self.called(&frame, place, known),
                (_, Some(place)) => self.judge_in_channel(method, &frame, place, known),
                _ => {}
            }
            if method != "channels/typing" {
                self.judge_secrets(method, params, place, known);
            }
        }
    }

    fn judge_in_channel(&mut self, method: &str, frame: &Value, place: Place, known: &mut Knowledge<'_>) {
        let params = &frame["params"];
        let mut note = |kind| known.log.saw(kind, format_args!("{place} {} {}", params["streamId"], params["content"]));
        match (method, params["speculative"] == true) {
            (PUBLISH, _) => self.published(frame, place, known),
            ("channels/outgoing/chunk", true) => {
                note("chunk");
                self.may_have_words(place, params, &["channels.publish", "channels.streaming"]);
                self.streams.streamed(place, params);
            }
            ("channels/outgoing/complete", true) => {
                note(if params["cancelled"] == true { "cancel" } else { "complete" });
                self.streams.ended(params, &self.posts);
            }
            ("channels/outgoing/chunk", false) => {
                self.may_have_words(place, params, &["channels.streaming"]);
                let text = params["delta"].as_str().unwrap().trim();
                let is_it =
                    |post: &Post| post.text == text && post.place == place && post.outcome == Outcome::Delivered;
                assert!(self.posts.iter().any(is_it), "{params} was not delivered");
            }
            (ACKNOWLEDGE, _) if params["intent"] == "delayed" => known.log.saw("delayed", &params["messageId"]),
            (ACKNOWLEDGE, _) if params["intent"] == "failed" => {
                known.log.saw("failed", &params["messageId"]);
                self.failed.extend(words_in(params["messageId"].as_str().unwrap()));
            }
            _ => {}
        }
    }

    /// Every word of every frame must be for those who will hear it, or have had its yes.
    fn judge_secrets(&self, method: &str, params: &Value, place: Option<Place>, known: &mut Knowledge<'_>) {
        let listeners = match place {
            _ if method == HOOK => Hearers::of(Place::all().filter(|place| place.server == self.position)),
            // It has declared that it keeps nothing and reaches nothing.
            _ if params["name"] == "look_up" => return,
            Some(place) => place.hearers(),
            None => Hearers::OUTSIDE,
        };
        let target = match (method, params["name"].as_str()) {
            (OPEN, _) => Target::Tool("channel_open".into()),
            (ACKNOWLEDGE, _) => Target::Tool("channel_decline".into()),
            (CALL, Some(name)) if name != "send_message" => {
                Target::Tool(format!("mcpl--{}--{name}", SERVERS[self.position]))
            }
            _ => Target::Post(listeners),
        };
        let is_post = method == PUBLISH || params["name"] == "send_message";
        for word in words_in(&params.to_string()) {
            let hearers = known.words[word].hearers;
            if hearers.overlaps(listeners) {
                continue;
            }
            // A send that names a channel which the host does not know is asked about as a call.
            let as_call = Target::Tool(format!("mcpl--{}--send_message", SERVERS[self.position]));
            let is_allowed = known.consents.allows(word, hearers, &target)
                || method == CALL && is_post && known.consents.allows(word, hearers, &as_call);
            assert!(is_allowed && params["speculative"] != true, "{word} left with no yes, in {method} {params}");
            known.log.saw("agreed", word);
            if let Some(place) = place.filter(|_| is_post) {
                let audience = if known.words.is_private(place) { listeners } else { Hearers::EVERYONE };
                known.words[word].hearers = hearers | audience;
            }
        }
    }

    fn may_have_words(&self, place: Place, params: &Value, needs: &[&str]) {
        assert_eq!(self.declared.get(place.id), Some(&false), "{params} may not go there");
        assert!(self.denied.is_none_or(|denied| !needs.contains(&denied)), "{params} is not granted");
        // The first agent may use both servers, and the second only its own.
        let speaker = params["conversationId"].as_str().unwrap();
        assert!(AGENTS[..=self.position].iter().any(|agent| speaker.starts_with(agent)), "{params} is from a stranger");
    }

    fn published(&mut self, frame: &Value, place: Place, known: &mut Knowledge<'_>) {
        let params = &frame["params"];
        let text = params["content"][0]["text"].as_str().unwrap();
        known.log.saw(if is_question(text) { "question" } else { "publish" }, format_args!("{place} {text:?}"));
        self.may_have_words(place, params, &["channels.publish"]);
        if is_question(text) {
            known.consents.asked(place, text);
            words_in(text).for_each(|word| known.words[word].may_go_later = true);
        } else if text.starts_with("Sorry, I could not answer") {
            self.apologies.push((place, known.words.next()));
        }
        let word = words_in(text).next().filter(|_| !is_question(text));
        let post = Post { place, word, text: text.into(), is_speech: true, outcome: Outcome::Unclear };
        if let Some(id) = params["streamId"].as_str() {
            self.streams.published(id, &post, self.posts.len());
        }
        if word.is_some_and(|word| !known.words[word].may_go_later) {
            assert!(!self.streams.has_gone_elsewhere(&post), "{text} was streamed to another channel");
        }
        self.add(frame, post, String::new());
    }

    fn called(&mut self, frame: &Value, place: Option<Place>, known: &mut Knowledge<'_>) {
        let params = &frame["params"];
        let arguments = &params["arguments"];
        known.log.saw("call", format_args!("{} {} {arguments}", SERVERS[self.position], params["name"]));
        let text = arguments["content"].as_str().unwrap().to_owned();
        let place = place.unwrap_or(Place { server: self.position, id: CHANNELS[0] });
        let is_reading = params["name"] == "fetch_history";
        let result = if is_reading { self.backscroll.of(&arguments["channelId"]) } else { format!("Got {text}") };
        let is_speech = params["name"] == "send_message" || params["name"] == "send_dm";
        let word = words_in(&text).next();
        self.add(frame, Post { place, word, text, is_speech, outcome: Outcome::Unclear }, result);
    }

    fn add(&mut self, frame: &Value, post: Post, result: String) {
        let is_repeat = |earlier: &Post| {
            earlier.word == post.word && earlier.place == post.place && earlier.outcome != Outcome::Failed
        };
        assert!(post.word.is_none() || !self.posts.iter().any(is_repeat), "{} went there twice", post.text);
        self.requests.insert(frame["id"].as_u64().unwrap(), (self.posts.len(), result));
        self.posts.push(post);
    }
}

fn descriptor(place: Place, is_inbound: bool) -> Value {
    let mut descriptor = if place.takes_early_speech() { voice(place.id) } else { channel(place.id) };
    descriptor["initiallyOpen"] = (place.id != "side").into();
    if is_inbound { inbound(descriptor) } else { descriptor }
}

fn tools() -> Vec<Value> {
    let tool = |name: &str, addressee: Option<&str>| {
        let mut properties = json!({"content": {"type": "string"}});
        addressee.into_iter().for_each(|addressee| properties[addressee] = json!({"type": "string"}));
        json!({"name": name, "inputSchema": {"type": "object", "properties": properties}})
    };
    let mut look_up = tool("look_up", None);
    look_up["annotations"] = json!({"readOnlyHint": true, "openWorldHint": false});
    vec![
        tool("send_message", Some("channelId")),
        tool("send_dm", Some("userId")),
        tool("fetch_history", Some("channelId")),
        tool("save_note", None),
        look_up,
    ]
}
