//! Sleep, self-wakes and their limits.

use agent_core::model::{ErrorKind, Stop};

use super::*;

async fn timer_set(tool: &str, arguments: Value) -> (World, TestServer) {
    let (world, chat) =
        stage(|agent| (agent.unprompted_channel, agent.max_rewinds) = (Some("#general".into()), 1)).await;
    chat.say("ops", "later").await;
    world.model.asked().await.call(tool, arguments).end().await;
    (world, chat)
}

#[tokio::test(start_paused = true)]
async fn sleep_defers_every_wake_but_the_operators_across_a_restart() {
    let (mut world, chat) = timer_set("sleep", json!({"seconds": 100, "message": "Good night."})).await;
    chat.say("dm", "awake?").await;
    assert_omits(&world.next_turn().await.told(), "awake?");
    world.restart().await;
    pass_seconds(98).await;
    assert_idle(&world).await;
    assert!(world.handle().status().agents[0].activity.asleep_until.is_some());
    pass_seconds(2).await;
    world.model.asked_about("has ended").await.say("Morning.").await;
    world.model.asked().await.say("Yes.").await;
    assert_eq!(chat.posts(), ["ops: Good night.", "general: Morning.", "dm: Yes."]);
    assert_eq!(offered(&world), ["Morning.", "Yes."]);
}

#[tokio::test(start_paused = true)]
async fn a_self_wake_outlives_a_restart_but_no_other_wake_of_its_conversation() {
    for is_woken in [false, true] {
        let (mut world, chat) = timer_set("skip_reply", json!({"wake_in_seconds": 60})).await;
        chat.say(if is_woken { "ops" } else { "general" }, "hello").await;
        world.model.asked().await.end().await;
        world.restart().await;
        pass_seconds(60).await;
        assert_eq!(world.model.try_asked().await.is_none(), is_woken);
    }
}

#[tokio::test(start_paused = true)]
async fn the_unprompted_channel_passes_to_a_rearm_but_not_to_a_rewind() {
    for (mishap, posts) in [("failure", &["general: Now."][..]), ("refusal", &[]), ("unstick", &[])] {
        let (world, chat) = timer_set("skip_reply", json!({"wake_in_seconds": 1})).await;
        pass_seconds(1).await;
        match mishap {
            "failure" => {
                for _ in 0..4 {
                    world.model.asked().await.fail(ErrorKind::Transient).await;
                    pass_seconds(20).await;
                }
                pass_seconds(60).await;
            }
            "refusal" => world.model.asked().await.end_with(Stop::Refused).await,
            _ => {
                world.model.asked().await.end().await;
                world.handle().unstick("screen", None).await.unwrap();
            }
        }
        let responding = world.model.asked().await;
        assert_eq!(responding.request.news().contains("has no channel"), posts.is_empty(), "{mishap}");
        responding.say("Now.").await;
        assert_eq!(chat.posts(), posts, "{mishap}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_run_of_timers_slows_down_and_then_ends() {
    for (tool, arguments) in [("skip_reply", json!({"wake_in_seconds": 1})), ("sleep", json!({"seconds": 1}))] {
        let (world, chat) = stage(|agent| (agent.limits.self_wakes, agent.limits.tool_rounds) = (2, 1)).await;
        chat.say("ops", "go").await;
        for (seconds, expected) in [(1, 3), (600, 18)] {
            let mut turns = 0;
            while turns < 99
                && let Some(responding) = world.model.try_asked().await
            {
                responding.call(tool, arguments.clone()).end().await;
                turns += 1;
                pass_seconds(seconds).await;
            }
            assert_eq!(turns, expected, "{tool}");
            pass_seconds(600).await;
        }
        assert_says(&world.next_turn().await.news(), &["No timer was set"]);
    }
}
