use std::sync::Arc;

use agent_core::store::MemoryStore;
use agent_core::{AgentConfig, Host};

use super::*;

#[tokio::test(start_paused = true)]
async fn each_conversation_gets_its_own_turn_and_sees_no_words_of_a_running_one() {
    let (world, chat) = stage().await;
    let responding = ask(&world, &chat).await;
    chat.say("general", "lunch?").await;
    let general = world.model.asked().await;
    world.type_line("a secret").await;
    let operators = world.model.asked().await;
    responding.call(LOOK_UP, json!({})).end().await;

    let responding = world.model.asked().await;
    assert_eq!(responding.request.news(), "done");
    responding.say("Green.").await;

    assert_says(&general.request.news(), &["lunch?", "goes to #general"]);
    general.say("Tea.").await;

    assert_says(&operators.request.news(), &["a secret"]);
    ["status?", "lunch?"].iter().for_each(|words| assert_omits(&operators.request.told(), words));
    operators.say("Kept.").await;
    assert_eq!(chat.posts(), ["ops: Green.", "general: Tea."]);
    assert_idle(&world).await;
}

#[tokio::test(start_paused = true)]
async fn a_private_message_is_not_announced_to_another_turn() {
    let (world, chat) = stage().await;
    let responding = ask(&world, &chat).await;
    let mut private = message("general", "psst");
    private["tags"] = json!(["chat:dm"]);
    chat.deliver(private).await;
    let private = world.model.asked().await;
    responding.call(LOOK_UP, json!({})).end().await;
    let responding = world.model.asked().await;
    assert_eq!(responding.request.news(), "done");
    responding.end().await;
    private.say("Yes?").await;
    assert_eq!(chat.posts(), ["general: Yes?"]);
}

#[tokio::test(start_paused = true)]
async fn each_agent_answers_its_own_server_while_another_is_busy() {
    let (one, two) = (TestServer::new("one", [channel("a")]), TestServer::new("two", [channel("b")]));
    let other = TestModel::default();
    let bob = AgentConfig { servers: Some(vec!["two".into()]), ..AgentConfig::new("bob", Arc::new(other.clone())) };
    let mut world = World::with(&[&one, &two], move |config| config.agents.push(bob.clone())).await;
    one.say("a", "for ada").await;
    let busy = world.model.asked().await;
    two.say("b", "for bob").await;
    other.asked().await.call(PUBLISH, json!({"channelId": "a", "content": "Trespass"})).end().await;
    other.asked().await.say("Bob here.").await;
    assert_eq!(two.posts(), ["b: Bob here."]);
    assert_eq!(two.got("channels/publish")[0]["conversationId"], "bob");
    busy.say("Ada here.").await;
    assert_eq!(one.posts(), ["a: Ada here."]);

    world.restart().await;
    assert_omits(&world.next_turn().await.told(), "for bob");
    two.say("b", "again").await;
    let told = other.asked().await.request.told();
    assert_says(&told, &["for bob", "again"]);
    assert_omits(&told, "for ada");
}

#[tokio::test]
async fn a_host_whose_names_do_not_add_up_does_not_start() {
    let agent = |name: &str| AgentConfig::new(name, Arc::new(TestModel::default()));
    let cases = [
        (vec![], 0, "at least one agent"),
        (vec![agent("a"), agent("a")], 0, "a name of its own"),
        (vec![agent("")], 0, "a name of its own"),
        (vec![AgentConfig { servers: Some(vec!["gone".into()]), ..agent("a") }], 1, "not configured"),
        (vec![agent("a")], 2, "two servers"),
    ];
    for (agents, servers, why) in cases {
        let servers = (0..servers).map(|_| TestServer::new("chat", []).config()).collect();
        let config = HostConfig { servers, ..HostConfig::new(Arc::new(MemoryStore::default()), agents) };
        assert_says(&Host::start(config).await.err().unwrap().to_string(), &[why]);
    }
}
