//! One server, which judges each frame by what it had declared when the frame came.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use serde_json::{Value, json};
use system_tests::*;

use crate::actor::CHANNELS;
use crate::writer::words_in;

const PUBLISH: &str = "channels/publish";
const OPEN: &str = "channels/open";

pub struct Wire {
    pub server: TestServer,
    pub name: &'static str,
    /// The capability that the operator has taken away.
    pub denied: Option<&'static str>,
    pub posts: Vec<Post>,
    speakers: &'static [&'static str],
    /// Whether each channel is inbound-only.
    declared: BTreeMap<String, bool>,
    streams: HashMap<String, Stream>,
    /// The connection's publishes by request id, as positions in `posts`.
    requests: HashMap<u64, usize>,
    judged: usize,
}

pub struct Post {
    pub channel: String,
    pub text: String,
    pub outcome: Outcome,
}

/// What the server answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Delivered,
    Failed,
    Unclear,
}

#[derive(Default)]
struct Stream {
    channel: String,
    text: String,
    chunks: u64,
    post: Option<usize>,
    has_ended: bool,
}

fn descriptor(id: &str, is_inbound: bool) -> Value {
    let mut descriptor = if id == "call" || id == "hall" { voice(id) } else { channel(id) };
    descriptor["initiallyOpen"] = (id != "side").into();
    if is_inbound { inbound(descriptor) } else { descriptor }
}

impl Wire {
    pub fn new(name: &'static str, speakers: &'static [&'static str]) -> Self {
        let server = TestServer::new(name, CHANNELS.map(|id| descriptor(id, false)));
        server.hold(PUBLISH);
        server.on(OPEN, |params| (params["channelId"] != "side").then(|| json!({"result": {}})));
        let (declared, streams, requests) =
            (CHANNELS.map(|id| (id.to_owned(), false)).into(), HashMap::new(), HashMap::new());
        Self { server, name, denied: None, posts: Vec::new(), speakers, declared, streams, requests, judged: 0 }
    }

    /// `None` removes the channel.
    pub async fn declare(&mut self, id: &str, is_inbound: Option<bool>) {
        match is_inbound {
            Some(is_inbound) => self.declared.insert(id.into(), is_inbound),
            None => self.declared.remove(id),
        };
        self.server.state().channels =
            self.declared.iter().map(|(id, &is_inbound)| descriptor(id, is_inbound)).collect();
        match is_inbound {
            Some(is_inbound) => self.server.update(descriptor(id, is_inbound)).await,
            None => self.server.remove(id).await,
        }
    }

    /// Answers a request that is waiting, well or badly.
    pub async fn answer(&mut self, rng: &mut Rng) -> String {
        let odd = rng.u32(..12);
        if odd < 3
            && let Some(open) = self.server.held(OPEN)
        {
            match odd {
                0 => open.reject(json!("no")).await,
                _ => open.answer(json!({"channel": {"id": "hall"}})).await,
            }
            return format!("{} spoils an open", self.name);
        }
        let outcome = [Outcome::Failed, Outcome::Failed, Outcome::Unclear]
            .get(rng.usize(..10))
            .copied()
            .unwrap_or(Outcome::Delivered);
        let answered = self.answer_well(outcome).await;
        format!("{} answers: {:?}", self.name, answered.then_some(outcome))
    }

    pub async fn answer_well(&mut self, outcome: Outcome) -> bool {
        if let Some(open) = self.server.held(OPEN) {
            open.answer(json!({})).await;
            return true;
        }
        let Some(publish) = self.server.held(PUBLISH) else { return false };
        self.posts[self.requests[&publish.frame["id"].as_u64().unwrap()]].outcome = outcome;
        match outcome {
            Outcome::Delivered => publish.answer(json!({"delivered": true})).await,
            Outcome::Failed => publish.answer(json!({"delivered": false})).await,
            Outcome::Unclear => publish.reject(json!({"code": -32603, "message": 7})).await,
        }
        true
    }

    pub fn judge(&mut self, log: &mut Vec<String>) {
        let frames = self.server.state().frames[self.judged..].to_vec();
        self.judged += frames.len();
        for frame in frames {
            let params = &frame["params"];
            let (name, stream) = (self.name, params["streamId"].as_str().unwrap_or_default());
            let mut note = |kind: &str| {
                log.push(format!("  {kind} {name} {} {stream} {}", params["channelId"], params["content"]))
            };
            match (frame["method"].as_str().unwrap_or_default(), params["speculative"] == true) {
                ("initialize", _) => (self.streams, self.requests) = Default::default(),
                (PUBLISH, _) => {
                    note("publish");
                    self.published(frame["id"].as_u64().unwrap(), params);
                }
                ("channels/outgoing/chunk", true) => {
                    note("chunk");
                    self.streamed(params);
                }
                ("channels/outgoing/complete", true) => {
                    note(if params["cancelled"] == true { "cancel" } else { "complete" });
                    self.ended(params);
                }
                ("channels/outgoing/chunk", false) => {
                    self.may_have_words(params, &["channels.streaming"]);
                    let is_its_post = |post: &Post| {
                        params["delta"].as_str().unwrap().trim() == post.text && post.channel == params["channelId"]
                    };
                    assert!(
                        self.posts.iter().any(|post| is_its_post(post) && post.outcome == Outcome::Delivered),
                        "{params} was not delivered"
                    );
                }
                _ => {}
            }
        }
    }

    fn may_have_words(&self, params: &Value, needs: &[&str]) {
        assert_eq!(self.declared.get(params["channelId"].as_str().unwrap()), Some(&false), "{params} may not go there");
        assert!(self.denied.is_none_or(|denied| !needs.contains(&denied)), "{params} is not granted");
        assert!(self.speakers.iter().any(|&agent| params["conversationId"] == agent), "{params} is from a stranger");
    }

    fn published(&mut self, request: u64, params: &Value) {
        self.may_have_words(params, &["channels.publish"]);
        let (channel, text) = (params["channelId"].as_str().unwrap(), params["content"][0]["text"].as_str().unwrap());
        if let Some(id) = params["streamId"].as_str() {
            let stream = self.streams.get_mut(id).expect("a publish names a stream with no chunks");
            assert!(!stream.has_ended && stream.post.replace(self.posts.len()).is_none(), "{id} is settled already");
            assert_eq!((&*stream.channel, &*stream.text), (channel, text));
        }
        let is_elsewhere =
            |stream: &Stream| stream.channel != channel && words_in(&stream.text).any(|word| text.contains(word));
        assert!(!self.streams.values().any(is_elsewhere), "{text} was streamed to another channel");
        self.requests.insert(request, self.posts.len());
        self.posts.push(Post { channel: channel.into(), text: text.into(), outcome: Outcome::Unclear });
    }

    fn streamed(&mut self, params: &Value) {
        self.may_have_words(params, &["channels.publish", "channels.streaming"]);
        let channel = params["channelId"].as_str().unwrap();
        assert!(descriptor(channel, false)["capabilities"].is_object(), "{channel} takes no early speech");
        let stream = self
            .streams
            .entry(params["streamId"].as_str().unwrap().into())
            .or_insert(Stream { channel: channel.into(), ..Stream::default() });
        assert!(!stream.has_ended && stream.post.is_none(), "a chunk came after its stream was settled");
        assert!(params["seq"] == stream.chunks && stream.channel == channel && params["content"] != "");
        stream.chunks += 1;
        stream.text += params["content"].as_str().unwrap();
    }

    fn ended(&mut self, params: &Value) {
        let stream = self.streams.get_mut(params["streamId"].as_str().unwrap()).expect("an end with no chunks");
        assert!(!std::mem::replace(&mut stream.has_ended, true), "a stream ended twice");
        let outcome = stream.post.map_or(Outcome::Failed, |at| self.posts[at].outcome);
        match params["cancelled"] == true {
            true => assert!(outcome == Outcome::Failed && params["content"] == "", "cancelled, though {outcome:?}"),
            false => assert!(
                outcome == Outcome::Delivered && params["content"] == stream.text,
                "completed, though {outcome:?}"
            ),
        }
    }
}
