//! What modules are offered, and what they are told of its turn.

use std::collections::BTreeMap;
use std::sync::Arc;

use agent_core::model::{ErrorKind, Stop};
use agent_core::{AnyTool, Module, Reason, Tool, ToolContext, Trace, TurnContext};
use parking_lot::Mutex;
use tokio::sync::broadcast;

use super::log::{keep_log, logged};
use super::*;

/// Names a place for every piece, and notes each among the traces that came before it.
#[derive(Default)]
struct Wall {
    traces: Mutex<Option<broadcast::Receiver<Trace>>>,
    seen: Mutex<Vec<String>>,
}

impl Wall {
    fn note(&self, line: String) {
        let (mut traces, mut seen) = (self.traces.lock(), self.seen.lock());
        let kinds = std::iter::from_fn(|| traces.as_mut()?.try_recv().ok()).map(|trace| json!(trace)["type"].take());
        seen.extend(kinds.filter_map(|kind| Some(kind.as_str()?.strip_prefix("inference:")?.to_owned())).chain([line]));
    }
}

impl Module for Wall {
    fn name(&self) -> &str {
        "wall"
    }

    fn on_speech_routed(&self, _: &str, text: &str, is_final: bool, _: &TurnContext) -> Option<String> {
        self.note(format!("{text} {is_final}"));
        Some(" the\n[delivered] wall ".into())
    }

    fn on_agent_speech(&self, _: &str, text: &str, _: &TurnContext) {
        self.note(format!("all {text}"));
    }

    fn tools(&self) -> Vec<AnyTool> {
        vec![AnyTool::new(Paint)]
    }
}

struct Paint;

impl Tool for Paint {
    type Arguments = BTreeMap<String, String>;

    fn name(&self) -> &str {
        "paint"
    }

    fn description(&self) -> &str {
        "Paints the wall."
    }

    async fn call(&self, context: &mut ToolContext<'_>, arguments: Self::Arguments) -> Result<String, String> {
        Ok(format!("{} {}", context.config().name, arguments["colour"]))
    }
}

struct Broken;

impl Module for Broken {
    fn name(&self) -> &str {
        "broken"
    }

    fn on_speech_routed(&self, _: &str, _: &str, _: bool, _: &TurnContext) -> Option<String> {
        panic!("the hook is broken")
    }

    fn on_agent_speech(&self, _: &str, _: &str, _: &TurnContext) {
        panic!("so is this")
    }

    fn tools(&self) -> Vec<AnyTool> {
        panic!("and this")
    }
}

#[tokio::test(start_paused = true)]
async fn final_pieces_fall_between_turns_and_a_panic_costs_only_its_own_call() {
    let (chat, wall) = (chat(), Arc::new(Wall::default()));
    let modules: [Arc<dyn Module>; 2] = [Arc::new(Broken), wall.clone()];
    let world = World::with(&[&chat], move |config| config.modules.extend(modules.clone())).await;
    *wall.traces.lock() = Some(world.handle().traces());
    chat.say("ops", "paint").await;
    world.model.asked().await.text("a").call("wall--paint", json!({"colour": "red"})).end().await;
    let responding = world.model.asked().await;
    assert_eq!(responding.request.result().unwrap(), "ada red");
    responding.call("wall--paint", json!({})).end().await;
    let responding = world.model.asked().await;
    assert_says(&responding.request.result().unwrap_err(), &["module failed"]);
    responding.text("b").begin_call("cut", "wall--paint").end_with(Stop::Truncated).await;

    assert_eq!(*wall.seen.lock(), ["started", "a false", "completed", "b true", "all a\nb"]);
    chat.say("general", "next").await;
    assert_says(&world.model.asked().await.request.news(), &["Posted to #ops", r"Shown in the \[delivered] wall."]);
    let offered = world.screen.offered.lock();
    assert_eq!(offered[0].2.turn_id, offered[1].2.turn_id);
}

#[tokio::test(start_paused = true)]
async fn the_opening_message_is_named_through_whatever_carries_its_turn_on() {
    let cases = [
        ("asked", Reason::Asked),
        ("bounce", Reason::Bounce),
        ("auto-continue", Reason::AutoContinue),
        ("pause", Reason::Asked),
        ("hold", Reason::Message),
        ("re-arm", Reason::Message),
        ("rewind", Reason::Message),
        ("restart", Reason::Message),
        ("unstick", Reason::Unstick),
    ];
    for (how, reason) in cases {
        println!("{how}");
        let (mut world, chat) = stage(move |agent| {
            (agent.routing, agent.max_rewinds, agent.auto_continue) =
                (Mode::Hybrid, 1, (how == "auto-continue").into());
        })
        .await;
        world.type_line("question").await;
        let first = world.model.asked().await;
        match how {
            "asked" => first.say(">>>#ops !").await,
            "bounce" => first.say(">>>#nowhere lost").await,
            "auto-continue" => first.end().await,
            "pause" => {
                world.handle().set_paused(true);
                first.say(">>>#ops !").await;
                assert_idle(&world).await;
                world.handle().set_paused(false);
            }
            "hold" => first.fail(ErrorKind::Overloaded).await,
            "re-arm" => {
                drop(first);
                for _ in 0..3 {
                    pass_seconds(20).await;
                    world.model.asked().await.fail(ErrorKind::Transient).await;
                }
            }
            "rewind" => first.end_with(Stop::Refused).await,
            "restart" => world.restart().await,
            _ => {
                first.end().await;
                world.handle().unstick("other", None).await.unwrap();
            }
        }
        pass_seconds(60).await;
        world.model.asked().await.say("answer").await;

        let (text, is_final, turn) = world.screen.offered.lock().pop().unwrap();
        assert_eq!((text.as_str(), is_final, turn.opened_by.reason()), ("answer", true, reason));
        assert!(turn.opened_by.is_module("screen") && chat.posts().is_empty());
        let [id] = turn.opened_by.messages()[..] else { panic!("{turn:?}") };
        let is_hidden = world.handle().message(None, id).await.unwrap().is_none();
        assert_eq!(is_hidden, ["rewind", "unstick"].contains(&how));
    }
}

#[tokio::test(start_paused = true)]
async fn a_fresh_message_replaces_inherited_ones_at_the_opening_and_joins_them_later() {
    let (world, _chat) = stage(|agent| agent.routing = Mode::Hybrid).await;
    world.type_line("one").await;
    world.type_line("two").await;
    world.model.asked().await.say("a\n>>>#ops !").await;
    world.model.asked().await.say("b\n>>>#ops !").await;
    world.type_line("three").await;
    world.model.asked().await.call("think", json!({"content": ""})).end().await;
    world.model.asked().await.say("c").await;
    let named: Vec<_> = world.screen.offered.lock().iter().map(|(.., turn)| turn.opened_by.messages()).collect();
    assert!(named[0].len() == 1 && named[1].len() == 1 && named[0] != named[1], "{named:?}");
    assert!(named[2].len() == 2 && named[2][0] == named[1][0], "{named:?}");
}

#[tokio::test(start_paused = true)]
async fn a_rewind_takes_the_notice_that_quotes_its_reply_and_no_other() {
    let (world, _chat) = stage(|_| {}).await;
    for reply in ["first words", "second words"] {
        world.handle().nudge("other", None).await.unwrap();
        world.model.asked().await.say(reply).await;
    }
    world.handle().unstick("other", None).await.unwrap();
    let request = world.model.asked().await.request.clone();
    assert_says(&request.told(), &["[nudge]", "[send-undeliverable]", "first words", "[rewind]"]);
    assert_omits(&format!("{:?}", request.entries), "second words");
}

#[tokio::test(start_paused = true)]
async fn the_log_names_places_and_a_receipt_that_could_not_be_stored() {
    keep_log();
    let (chat, store) = (chat(), TestStore::default());
    let disk = store.clone();
    let mut world = World::with(&[&chat], move |config| {
        (config.store, config.agents[0].name) = (Arc::new(disk.clone()), "lena".into())
    })
    .await;
    world.type_line("hello").await;
    world.model.asked().await.say("shown").await;
    assert_says(&logged("agent=lena"), &["[routeSpeech]", r"the\u0020screen"]);
    assert_omits(&logged("agent=lena"), "no locus");
    assert_omits(&json!(world.traces()).to_string(), "undeliverable");

    world.handle().nudge("other", None).await.unwrap();
    world.model.asked().await.say("unseen").await;
    assert_says(&logged("agent=lena"), &["[routeSpeech] no locus"]);
    assert_says(&json!(world.traces()).to_string(), &["mcpl:speech-undeliverable"]);

    chat.hold("channels/publish");
    chat.say("ops", "hello").await;
    world.model.asked().await.say("posted").await;
    store.set(Disk::Full).await;
    chat.held("channels/publish").unwrap().answer(json!({"delivered": true})).await;
    assert_says(&logged("agent=lena"), &["cannot store the end of a turn", "Posted to #ops"]);
}
