//! Every conversation reads one shared prefix, and stores no copy of it.

use agent_core::model::{Conversation, Event, Model, ModelInfo, Opaque, Prompt};
use agent_core::store::RowId;
use agent_core::wake::Behavior;

use crate::*;

/// A model whose reasoning is valid whatever comes before it.
struct Unbound(std::sync::Arc<dyn Model>);

impl Model for Unbound {
    fn info(&self) -> ModelInfo {
        self.0.info()
    }

    fn binds_reasoning(&self) -> bool {
        false
    }

    fn open(&self, prompt: &Prompt) -> Box<dyn Conversation> {
        self.0.open(prompt)
    }
}

/// Each entry as JSON, since that is what a provider's cache compares.
fn entries(request: &Request) -> Vec<Value> {
    request.entries.iter().map(|entry| json!(entry)).collect()
}

fn common_prefix(one: &Request, other: &Request) -> usize {
    assert_eq!(json!(one.prompt), json!(other.prompt));
    entries(one).into_iter().zip(entries(other)).take_while(|(one, other)| one == other).count()
}

async fn think_and_say(responding: Responding, thought: &str) {
    let data = serde_json::value::to_raw_value(thought).unwrap();
    responding.send(Event::Opaque { block: 0, opaque: Opaque { format: "test".into(), data } });
    responding.say("Done.").await;
}

#[tokio::test(start_paused = true)]
async fn every_audiences_request_begins_with_the_whole_shared_log_and_marks_its_tip() {
    let stage = Stage::new().await;
    stage.confide(ANA).await;
    stage.ask("general", "the picnic is at the weir").await.say("<last words>").await;
    let shared = stage.ask("ops", "one").await;
    for channel in [ANA, BEN] {
        let private = stage.ask(channel, "two").await;
        let tip = *private.marks.last().unwrap();
        assert_eq!(Some(&tip), shared.marks.last());
        assert!(common_prefix(&shared.request, &private.request) >= tip);
        assert_says(&json!(private.request.entries[..tip]).to_string(), &["weir", "<last words>", "[delivered]"]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_place_where_the_last_request_ended_is_marked() {
    for channel in ["general", ANA] {
        let stage = Stage::new().await;
        let first = stage.ask(channel, "one").await;
        let earlier = first.request.clone();
        first.say("Done.").await;
        let later = stage.ask(channel, "two").await;
        assert_eq!(common_prefix(&earlier, &later.request), earlier.entries.len());
        assert!(later.marks.contains(&earlier.entries.len()), "{channel}: {:?}", later.marks);
    }
}

#[tokio::test(start_paused = true)]
async fn overlapping_turns_only_append_to_the_shared_log() {
    let stage = Stage::new().await;
    let slow = stage.ask("general", "<slow>").await;
    stage.ask("ops", "<quick>").await.say("First.").await;
    let between = stage.ask("call", "<between>").await;
    slow.say("Second.").await;
    let after = stage.ask("ops", "<after>").await;
    assert!(common_prefix(&between.request, &after.request) >= *between.marks.last().unwrap());
    assert_says(&after.request.whole(), &["<quick>", "First.", "<slow>", "Second.", "<after>"]);
    assert_omits(&after.request.whole(), "<between>");
}

#[tokio::test(start_paused = true)]
async fn what_woke_nobody_is_in_the_prefix_of_every_turn_that_follows() {
    let rules = rule_for("chat:ambient", Behavior::Defer);
    let stage = Stage::with(move |agent| agent.wake = rules.clone()).await;
    stage.deliver(tagged(message("general", "<overheard>"), &["chat:ambient"])).await;
    let mut running = Vec::new();
    for channel in [ANA, "ops", BEN] {
        let responding = stage.ask(channel, "hello").await;
        assert_eq!(responding.request.told().matches("<overheard>").count(), 1);
        assert_says(&json!(responding.request.entries[..responding.marks[0]]).to_string(), &["<overheard>"]);
        running.push(responding);
    }
}

#[tokio::test(start_paused = true)]
async fn a_private_conversation_stores_no_copy_of_the_shared_log() {
    let stage = Stage::new().await;
    for _ in 0..10 {
        stage.ask("general", &"word ".repeat(2000)).await.say("Noted.").await;
    }
    stage.confide(ANA).await;
    let stored = async |audience: &str| {
        let rows = stage.world.store.log("ada", audience, RowId::default(), usize::MAX).await.unwrap();
        rows.iter().map(|row| row.body.size()).sum::<usize>()
    };
    assert!(stored("shared").await > 100_000);
    let private = stored(&format!("channel:chat:{ANA}")).await;
    assert!((1..5000).contains(&private), "{private} bytes");
}

#[tokio::test(start_paused = true)]
async fn reasoning_is_kept_until_what_came_before_it_changes() {
    let stage = Stage::new().await;
    let slow = stage.ask("general", "slow").await;
    think_and_say(stage.ask("ops", "quick").await, "<intact>").await;
    think_and_say(slow, "<overtaken>").await;
    think_and_say(stage.ask(ANA, "private").await, "<private>").await;
    let known = stage.known_in(ANA).await;
    assert_says(&known, &["<intact>", "<private>"]);
    assert_omits(&known, "<overtaken>");

    stage.ask("ops", "the shared log grows").await.say("Yes.").await;
    let known = stage.known_in(ANA).await;
    assert_says(&known, &["<intact>"]);
    assert_omits(&known, "<private>");
}

#[tokio::test(start_paused = true)]
async fn reasoning_that_is_bound_to_nothing_always_stays() {
    let stage = Stage::with(|agent| agent.model = std::sync::Arc::new(Unbound(agent.model.clone()))).await;
    think_and_say(stage.ask(ANA, "private").await, "<private>").await;
    stage.ask("ops", "the shared log grows").await.say("Yes.").await;
    assert_says(&stage.known_in(ANA).await, &["<private>"]);
}

#[tokio::test(start_paused = true)]
async fn a_long_private_conversation_fits_the_budget_and_costs_the_shared_log_nothing() {
    const TOKENS: u32 = 12_000;
    let stage = Stage::with(|agent| agent.context.tokens = TOKENS).await;
    let long = |mark: &str| format!("{mark} {}", "word ".repeat(400));
    for _ in 0..8 {
        stage.ask("general", &long("<open>")).await.end().await;
    }
    for _ in 0..30 {
        let responding = stage.ask(ANA, &long(SECRET)).await;
        assert!(responding.request.whole().len() <= TOKENS as usize * 4);
        assert_eq!(responding.request.told().matches("<open>").count(), 8);
        responding.end().await;
        while let Some(summarising) = stage.world.model.summarising().await {
            summarising.say("Earlier talk.").await;
        }
    }
}
