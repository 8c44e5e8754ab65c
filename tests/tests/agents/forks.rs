//! Conversation forks.

use std::time::Duration;

use agent_core::Mode;
use agent_core::model::Stop;

use super::*;

async fn forking() -> (World, TestServer) {
    stage(|agent| {
        (agent.conversations, agent.speculative_channel_chunks) = (Some(Duration::from_secs(100)), true);
        (agent.routing, agent.max_rewinds, agent.subagents) = (Mode::Hybrid, 1, true);
    })
    .await
}

#[tokio::test(start_paused = true)]
async fn what_a_fork_reads_stays_with_it_across_a_restart_until_it_expires() {
    let (mut world, chat) = forking().await;
    world.next_turn().await;
    chat.say("dm", "a secret").await;
    let busy = world.model.asked().await;
    chat.say("ops", "hello").await;
    let other = world.model.asked().await;
    assert_says(&other.request.told(), &["next", "hello"]);
    assert_omits(&other.request.told(), "secret");
    other.say("Hello.").await;
    assert_eq!(names(&world).len(), 3);

    world.restart().await;
    assert!(busy.is_aborted());
    world.model.asked().await.say("Kept.").await;
    assert_eq!(chat.posts(), ["ops: Hello.", "dm: Kept."]);
    assert_eq!(world.screen.offered.lock().len(), 2);
    assert_omits(&world.next_turn().await.told(), "secret");

    for (idle_seconds, remembers) in [(99, true), (99, true), (101, false)] {
        pass_seconds(idle_seconds).await;
        world.restart().await;
        assert_eq!(names(&world).iter().any(|name| name.contains("dm")), remembers);
        chat.say("dm", "again").await;
        let responding = world.model.asked().await;
        assert_eq!(responding.request.told().contains("secret"), remembers);
        responding.end().await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_fork_and_its_subagent_reach_only_its_home() {
    for is_subagent in [false, true] {
        let (world, chat) = forking().await;
        chat.say("dm", "hello").await;
        if is_subagent {
            world.model.asked().await.call("subagent_spawn", json!({"task": "talk"})).end().await;
        }
        let mut responding = speak_early(&world.model, "ops").await;
        let attempts = [
            ("channel_open", json!({"channelId": "ops"})),
            ("mcpl--chat--send_message", json!({"channelId": "ops"})),
            ("mcpl--chat--send_message", json!({})),
            ("drafts", json!({"action": "resend", "draftIds": ["d-0000001"], "destination": "#ops"})),
            ("tune_out", json!({"channelId": "ops"})),
        ];
        for (tool, arguments) in attempts {
            responding.text(">>>#ops out").call(tool, arguments).end().await;
            responding = world.model.asked().await;
            assert!(responding.request.result().is_err(), "{tool}");
        }
        responding.call("channel_list", json!({})).end().await;
        assert_omits(&speak_early(&world.model, "dm").await.request.told(), "general");
        assert_eq!(chat.speech(), ["chunk Hi", "publish Hi", "complete Hi"]);
        assert_eq!((chat.posts(), chat.got("tools/call")), (vec!["dm: Hi".to_owned()], vec![]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_forks_rewind_hides_none_of_its_parents_messages() {
    let (world, chat) = forking().await;
    let (module, author, text) = ("screen".into(), "operator".into(), "unanswered".into());
    let id = world.handle().post(Post { module, author, text, agent: None, wakes: true }).await.unwrap();
    world.model.asked().await.end().await;
    chat.say("dm", "hello").await;
    world.model.asked().await.end_with(Stop::Refused).await;
    world.model.asked().await.end().await;
    assert!(world.handle().message(None, id).await.unwrap().is_some());
}

#[tokio::test(start_paused = true)]
async fn a_fork_goes_on_under_the_permissions_of_its_parents_replacement() {
    let (world, chat) = forking().await;
    chat.say("dm", "hello").await;
    world.model.asked().await.end().await;
    let mut newcomer = AgentConfig::new("ada", Arc::new(world.model.clone()));
    (newcomer.tools.deny, newcomer.conversations) = (vec![PUBLISH.into()], Some(Duration::from_secs(100)));
    world.handle().replace(newcomer).await.unwrap();
    chat.say("dm", "again").await;
    let request = world.model.asked().await.request.clone();
    assert_says(&request.told(), &["hello", "again"]);
    assert!(request.tool(PUBLISH).is_none());
}

#[tokio::test(start_paused = true)]
async fn nobody_waits_for_a_fork_that_was_bound_as_the_host_stopped() {
    let (mut world, chat) = forking().await;
    let handle = world.handle();
    chat.hold("channels/publish");
    chat.say("ops", "hello").await;
    world.model.asked().await.say("Hello.").await;
    let stopping = world.stop(Some(Duration::from_secs(5))).await;
    chat.say("dm", "too late").await;
    stopping.await.unwrap();
    tokio::time::timeout(Duration::from_secs(60), handle.idle()).await.unwrap();
    world.restart().await;
    assert_eq!(names(&world).len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_parent_cannot_take_a_forks_messages_by_tuning_its_channel_out() {
    let (world, chat) = forking().await;
    chat.say("dm", "hello").await;
    world.model.asked().await.end().await;
    world.type_line("quiet that one").await;
    world.model.asked().await.call("tune_out", serde_json::json!({"channelId": "dm"})).end().await;
    assert_says(&world.model.asked().await.request.result().unwrap_err(), &["conversation fork"]);
}
