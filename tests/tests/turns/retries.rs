use std::time::Duration;

use agent_core::model::{ErrorKind, ModelError};
use agent_core::{AgentConfig, Post};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_retry_keeps_the_turn_and_drops_what_the_failed_attempt_wrote() {
    let (world, chat) = stage().await;
    let first = ask(&world, &chat).await;
    let sent = json!(first.request.entries);
    first.text("Half a").call(LOOK_UP, json!({})).fail(ErrorKind::Transient).await;
    assert_idle(&world).await;
    pass_seconds(1).await;
    let second = world.model.asked().await;
    assert_eq!(json!(second.request.entries), sent);
    second.say("Whole.").await;
    assert_eq!(chat.posts(), ["ops: Whole."]);
    assert!(chat.got("tools/call").is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_request_that_alone_keeps_failing_is_given_up_and_waits_for_a_message() {
    let (world, chat) = stage().await;
    chat.say("ops", "status?").await;
    for _ in 0..200 {
        while let Some(responding) = world.model.try_asked().await {
            responding.fail(ErrorKind::Transient).await;
        }
        pass_seconds(1).await;
    }
    pass_seconds(86_400).await;
    assert_idle(&world).await;
    chat.say("ops", "hello?").await;
    let told = world.model.asked().await.request.told();
    assert_says(&told, &["status?", "hello?"]);
    assert_eq!(told.matches("[message").count(), 2, "{told}");
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_an_outage_cut_short_is_taken_up_after_a_restart_in_whichever_round_it_came() {
    for rounds in 0..2 {
        let (mut world, chat) = stage().await;
        chat.say("ops", "status?").await;
        for _ in 0..rounds {
            world.model.asked().await.text("Looking.").call(LOOK_UP, json!({})).end().await;
        }
        world.model.asked().await.go_down().await;
        assert_idle(&world).await;
        world.restart().await;
        let responding = world.model.asked().await;
        let news = responding.request.news();
        assert_says(
            &news,
            if rounds > 0 { &["[inference-failed]", "[turn-resumed]", "status?"] } else { &["status?"] },
        );
        assert_eq!(news.contains("Posted to #ops"), rounds > 0);
        assert_omits(&news, "[delivered]");
        responding.say("Green.").await;
        assert_eq!(chat.posts().last().unwrap(), "ops: Green.");
        world.restart().await;
        assert_idle(&world).await;
    }
}

#[tokio::test(start_paused = true)]
async fn an_overload_holds_every_agent_on_the_provider_and_another_error_only_its_own() {
    for (kind, is_shared) in [(ErrorKind::Overloaded, true), (ErrorKind::Transient, false)] {
        let (world, chat) = stage_with(|config| {
            config.agents.push(AgentConfig { name: "bob".into(), ..config.agents[0].clone() });
        })
        .await;
        let error = ModelError { kind, message: "busy".into(), retry_after: Some(Duration::from_secs(30)) };
        ask(&world, &chat).await.fail_with(error).await;
        let (module, author, text, agent) = ("screen".into(), "operator".into(), "Hi".into(), Some("bob".into()));
        world.handle().post(Post { module, author, text, agent, wakes: true }).await.unwrap();
        for (wait, requests) in [(29, usize::from(!is_shared)), (1, 1 + usize::from(is_shared))] {
            pass_seconds(wait).await;
            for _ in 0..requests {
                world.model.asked().await.say("Back.").await;
            }
            assert_idle(&world).await;
        }
        assert_eq!(chat.posts(), ["ops: Back."]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_stop_does_not_wait_out_a_retry() {
    let (mut world, chat) = stage().await;
    let retry_after = Some(Duration::MAX);
    ask(&world, &chat)
        .await
        .fail_with(ModelError { kind: ErrorKind::Overloaded, message: "busy".into(), retry_after })
        .await;
    let stopping = world.stop(None).await;
    pass_seconds(2).await;
    assert!(stopping.is_finished());
}
