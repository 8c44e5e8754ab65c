//! Random orders of events against the whole host, judged by what the server knows when each frame reaches it.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::*;

const IDS: [&str; 2] = ["a", "b"];
const CHUNK: &str = "channels/outgoing/chunk";
const DENIALS: [&[&str]; 5] =
    [&[], &["channels.publish"], &["channels.streaming"], &["channels.lifecycle"], &["channels.register"]];

#[derive(Clone, Copy, Debug)]
enum Change {
    Declare { id: &'static str, is_inbound: bool, address: bool },
    Remove(&'static str),
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Change(Change),
    /// Answers the oldest request, perhaps with a change in the same write.
    Answer {
        declares_inbound: bool,
        fails: bool,
        then: Option<Change>,
    },
    Reconnect,
    Deny(&'static [&'static str]),
    /// The model's next move, in a turn that this channel opens if there is none.
    Model(&'static str, Move),
}

#[derive(Clone, Copy, Debug)]
enum Move {
    Speak,
    Call(&'static str),
    Write,
}

fn step() -> impl Strategy<Value = Step> {
    let (id, rarely) = (prop::sample::select(&IDS[..]), prop::bool::weighted(0.3));
    let change = prop_oneof![
        5 => (id.clone(), rarely, rarely).prop_map(|(id, is_inbound, address)| Change::Declare { id, is_inbound, address }),
        1 => id.clone().prop_map(Change::Remove),
    ];
    let moves = [Move::Speak, Move::Write, Move::Write, Move::Call("channel_open"), Move::Call("channel_close")];
    prop_oneof![
        5 => change.clone().prop_map(Step::Change),
        8 => (rarely, rarely, prop::option::weighted(0.4, change))
            .prop_map(|(declares_inbound, fails, then)| Step::Answer { declares_inbound, fails, then }),
        1 => Just(Step::Reconnect),
        1 => Just(Step::Deny(&[])),
        1 => prop::sample::select(&DENIALS[..]).prop_map(Step::Deny),
        10 => (id, prop::sample::select(moves.to_vec())).prop_map(|(id, next)| Step::Model(id, next)),
    ]
}

struct Known {
    is_inbound: bool,
    address: bool,
    /// Changes with the registration or the address.
    epoch: usize,
}

struct Run {
    chat: TestServer,
    world: World,
    channels: BTreeMap<String, Known>,
    denied: &'static [&'static str],
    /// The unanswered open or close of each channel, by the epoch in which it came.
    asked: HashMap<String, usize>,
    writing: Option<Responding>,
    epochs: usize,
}

impl Run {
    async fn start() -> Self {
        let chat = TestServer::new("chat", []);
        let world = World::with_agent(&[&chat], |agent| agent.speculative_channel_chunks = true).await;
        [OPEN, CLOSE, PUBLISH].into_iter().for_each(|method| chat.hold(method));
        Self { chat, world, channels: BTreeMap::new(), denied: &[], asked: HashMap::new(), writing: None, epochs: 0 }
    }

    async fn apply(&mut self, step: Step) {
        match step {
            Step::Change(change) => {
                let frame = self.change(change);
                self.chat.send(frame).await;
            }
            Step::Answer { declares_inbound, fails, then } => {
                let Some(Held { frame, .. }) = [OPEN, CLOSE, PUBLISH].iter().find_map(|method| self.chat.held(method))
                else {
                    return;
                };
                let id = frame["params"]["channelId"].as_str().unwrap();
                let epoch = (frame["method"] != PUBLISH).then(|| self.asked.remove(id)).flatten();
                let change = then.and_then(|change| self.change(change));
                let declares = declares_inbound && !fails && frame["method"] == OPEN;
                if let Some(known) = self.channels.get_mut(id).filter(|known| Some(known.epoch) == epoch) {
                    known.is_inbound |= declares;
                }
                let result = json!({"delivered": true, "channel": {"direction": direction(declares)}});
                let (key, value) = if fails { ("error", json!("no")) } else { ("result", result) };
                self.chat.send([json!({"id": frame["id"], key: value})].into_iter().chain(change)).await;
            }
            Step::Reconnect => {
                self.chat.state().channels = self.channels.iter().map(|(id, known)| descriptor(id, known)).collect();
                self.asked.clear();
                if self.denied.contains(&"channels.register") {
                    self.channels.clear();
                }
                self.chat.disconnect().await;
                pass_seconds(5).await;
            }
            Step::Deny(denied) => {
                self.denied = denied;
                assert!(self.world.handle().set_policy("chat", denying(denied)));
                settle().await;
            }
            Step::Model(id, next) => self.model(id, next).await,
        }
    }

    fn change(&mut self, change: Change) -> Option<Value> {
        if self.denied.contains(&"channels.register") {
            return None;
        }
        self.epochs += 1;
        let params = match change {
            Change::Remove(id) => {
                self.channels.remove(id);
                json!({ "removed": [id] })
            }
            Change::Declare { id, is_inbound, address } => {
                let same = self.channels.get(id).filter(|known| known.address == address);
                let known = Known { is_inbound, address, epoch: same.map_or(self.epochs, |known| known.epoch) };
                let params = json!({ "updated": [descriptor(id, &known)] });
                self.channels.insert(id.into(), known);
                params
            }
        };
        Some(json!({"method": "channels/changed", "params": params}))
    }

    async fn model(&mut self, id: &str, next: Move) {
        if let Some(writing) = self.writing.take() {
            if let Move::Write = next {
                writing.write("more ").await;
                self.writing = Some(writing);
            } else {
                writing.write(r#"end"}"#).await;
                writing.end().await;
            }
            return;
        }
        self.chat.deliver(message(id, "hi")).await;
        let Some(responding) = self.world.model.try_asked().await else { return };
        match next {
            Move::Speak => responding.say("Hello.").await,
            Move::Call(tool) => responding.call(tool, json!({ "channelId": id })).end().await,
            Move::Write => {
                self.epochs += 1;
                let writing = responding.begin_call(&format!("early_{}", self.epochs), "channel_publish");
                writing.write(&format!(r#"{{"channelId":"{id}","serverId":"chat","content":"first "#)).await;
                self.writing = Some(writing);
            }
        }
    }

    /// Checks the frames since the last step, and counts them by kind.
    fn judge(&mut self, counts: &mut BTreeMap<String, usize>) {
        for frame in std::mem::take(&mut self.chat.state().frames) {
            let method = frame["method"].as_str().unwrap_or_default();
            let is_early = frame["params"]["speculative"] == true;
            let needs: &[_] = match method {
                OPEN | CLOSE => &["channels.lifecycle"],
                PUBLISH => &["channels.publish", "channels.register"],
                CHUNK if is_early => &["channels.publish", "channels.streaming", "channels.register"],
                CHUNK => &["channels.streaming", "channels.register"],
                _ => continue,
            };
            let id = frame["params"]["channelId"].as_str().unwrap();
            let known = self.channels.get(id).unwrap_or_else(|| panic!("its channel is gone: {frame}"));
            assert!(!needs.iter().any(|path| self.denied.contains(path)), "not granted: {frame}");
            if matches!(method, OPEN | CLOSE) {
                assert!(self.asked.insert(id.into(), known.epoch).is_none(), "two at once: {frame}");
            } else {
                assert!(!known.is_inbound, "its channel is inbound-only: {frame}");
            }
            *counts.entry(format!("{method} {is_early}")).or_default() += 1;
        }
    }

    /// Whatever came before, a healthy server gets its replies.
    async fn recovers(mut self) {
        [OPEN, CLOSE, PUBLISH].into_iter().for_each(|method| self.chat.reset(method));
        self.apply(Step::Deny(&[])).await;
        self.apply(Step::Reconnect).await;
        self.model("none", Move::Speak).await;
        while let Some(responding) = self.world.model.try_asked().await {
            responding.end().await;
        }
        self.chat.update(closed("a")).await;
        self.chat.say("a", "still there?").await;
        self.world.model.asked().await.say("Yes.").await;
        assert_eq!(self.chat.posts().pop().as_deref(), Some("a: Yes."));
    }
}

fn direction(is_inbound: bool) -> &'static str {
    if is_inbound { "inbound" } else { "bidirectional" }
}

fn descriptor(id: &str, known: &Known) -> Value {
    let descriptor = with(voice(id), "direction", json!(direction(known.is_inbound)));
    with(with(descriptor, "address", json!(known.address)), "initiallyOpen", json!(id == "a"))
}

#[test]
fn no_words_leave_for_a_channel_that_is_inbound_only_gone_or_ungranted() {
    let config = Config { cases: 200, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Config::default() };
    let counts = RefCell::new(BTreeMap::new());
    let outcome = TestRunner::new(config).run(&prop::collection::vec(step(), 0..80), |steps| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let mut run = Run::start().await;
            let first = IDS.map(|id| Step::Change(Change::Declare { id, is_inbound: false, address: false }));
            for step in first.into_iter().chain(steps) {
                run.apply(step).await;
                run.judge(&mut counts.borrow_mut());
            }
            run.recovers().await;
        });
        Ok(())
    });
    outcome.unwrap();
    let counts = counts.into_inner();
    assert!(counts.len() == 5 && counts.values().all(|&count| count > 15), "too few of some frame: {counts:?}");
}
