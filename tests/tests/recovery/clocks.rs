//! Timers and the daily budget, when the clock is set back or a response is cut short.

use agent_core::Clock;

use super::*;

/// Each restart sets the time of day back to the system's, which a year on the paused clock has left behind.
async fn a_year_ahead(configure: impl Fn(&mut HostConfig) + 'static) -> (World, TestServer) {
    let ahead = std::cell::Cell::new(Some(Clock::following_tokio()));
    pass_seconds(365 * 24 * HOUR).await;
    let chat = chat();
    let world = World::with(&[&chat], move |config| {
        config.clock = ahead.take().unwrap_or_else(Clock::following_tokio);
        configure(config);
    })
    .await;
    (world, chat)
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_set_back_stretches_no_timer() {
    let timers = [
        ("sleep", json!({"seconds": 100}), "Your sleep"),
        ("skip_reply", json!({"wake_in_seconds": 100}), "The wake that you set"),
        ("tune_out", json!({"channelId": "ops", "durationSeconds": 100}), "Your tune-out"),
    ];
    for (tool, arguments, notice) in timers {
        let (mut world, chat) = a_year_ahead(|_| {}).await;
        chat.say("general", "later").await;
        world.model.asked().await.call(tool, arguments).end().await;
        if let Some(responding) = world.model.try_asked().await {
            responding.end().await;
            chat.say("ops", "set aside").await;
        }
        world.restart().await;
        pass_seconds(99).await;
        assert!(world.model.try_asked().await.is_none(), "{tool}");
        pass_seconds(1).await;
        assert_says(&world.model.asked().await.request.news(), &[notice]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_is_set_back_does_not_keep_a_budget_used_up() {
    let (mut world, chat) = a_year_ahead(|config| config.agents[0].limits.daily_tokens = Some(15)).await;
    chat.say("ops", "one").await;
    world.model.asked().await.say("One.").await;
    world.restart().await;
    chat.say("ops", "two").await;
    world.model.asked().await.say("Two.").await;
    assert_eq!(chat.posts(), ["ops: One.", "ops: Two."]);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_response_is_counted_in_the_budget() {
    let chat = chat();
    let world = World::with_agent(&[&chat], |agent| agent.limits.daily_tokens = Some(100)).await;
    chat.say("ops", "one").await;
    let _writing = world.model.asked().await.text("Once upon a");
    assert_eq!(world.handle().interrupt(None), Ok(1));
    settle().await;
    chat.say("ops", "two").await;
    assert!(world.model.try_asked().await.is_none());
}

#[tokio::test(start_paused = true)]
async fn an_inference_that_its_server_abandons_is_counted_in_the_budget() {
    let chat = chat();
    chat.state().manifest["inferenceRequest"] = true.into();
    chat.state().manifest["featureSets"]["chat"]["uses"] = json!(["inferenceRequest"]);
    let world = World::with(&[&chat], |config| {
        config.agents[0].limits.daily_tokens = Some(100);
        config.servers[0].spec.policy.enabled_capabilities = vec!["inferenceRequest".into()];
    })
    .await;
    let request = json!({"featureSet": "chat", "messages": [{"role": "user", "content": "hi"}]});
    chat.ask("inference/request", request.clone()).await;
    let _writing = world.model.asked().await.text(&"word ".repeat(100));
    settle().await;
    chat.disconnect().await;
    pass_seconds(30).await;
    assert_says(&chat.ask("inference/request", request).await["error"].to_string(), &["budget"]);
}
