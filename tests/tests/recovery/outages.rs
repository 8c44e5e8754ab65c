//! While no model answers, people wait and are not forgotten.

use super::provider::CAUSE;
use super::*;

const EVERYONE: [&str; 3] = ["general: From first.", "ops: From first.", "random: From first."];

async fn everyone_asks(chat: &TestServer) {
    for channel in ["general", "ops", "random"] {
        ask(chat, channel, &format!("a question from {channel}")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn everyone_is_answered_within_a_minute_of_the_end_of_any_outage_and_history_shows_none_of_it() {
    use ErrorKind::*;
    for kind in [Transient, Overloaded, Permanent, Rejected, TooLong] {
        let (_world, chat, provider) = stage().await;
        provider.always(refusal(kind));
        everyone_asks(&chat).await;
        pass_seconds(HOUR).await;
        provider.take_requests();
        pass_seconds(HOUR).await;
        let probes = provider.take_requests().iter().filter(|asked| asked.is_turn()).count();
        assert!((59..=60).contains(&probes), "{kind:?}: {probes} probes in an hour");

        provider.recover();
        pass_seconds(61).await;
        assert_eq!(sorted_posts(&chat), EVERYONE, "{kind:?}");
        ask(&chat, "ops", "thanks").await;
        let text = provider.last_answered().text();
        assert_eq!(text.matches("a question from").count(), 3, "{text}");
        assert_omits(&text, "[provider]");
        assert_omits(&text, CAUSE);
    }
}

#[tokio::test(start_paused = true)]
async fn those_who_wait_are_answered_after_a_restart_and_get_no_second_sign() {
    let (mut world, chat, provider) = stage().await;
    provider.always(refusal(ErrorKind::Permanent));
    everyone_asks(&chat).await;
    for _ in 0..3 {
        world.restart().await;
        pass_seconds(100).await;
    }
    provider.recover();
    pass_seconds(61).await;
    assert_eq!(sorted_posts(&chat), EVERYONE);
    assert_eq!(chat.got("channels/acknowledge").len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_new_mention_or_an_unstick_probes_at_once_and_hides_nothing() {
    for is_unstick in [false, true] {
        let (world, chat, provider) = stage().await;
        ask(&chat, "ops", "an earlier question").await;
        provider.always(refusal(ErrorKind::Permanent));
        everyone_asks(&chat).await;
        pass_seconds(600).await;
        provider.recover();
        if is_unstick {
            unstick(&world).await
        } else {
            chat.say("ops", "anyone?").await
        }
        assert_eq!(chat.posts().len(), 4);
        ask(&chat, "ops", "thanks").await;
        let text = provider.last_answered().text();
        assert_eq!(text.matches("a question from").count(), 3);
        assert_says(&text, &["an earlier question", "From first."]);
        assert_omits(&text, "[rewind]");
    }
}

#[tokio::test(start_paused = true)]
async fn an_unstick_while_a_retry_waits_brings_that_forward_and_rewinds_nothing() {
    let (world, chat, provider) = stage().await;
    ask(&chat, "ops", "an earlier question").await;
    provider.refuse(ErrorKind::Permanent, Asked::is_turn);
    ask(&chat, "ops", "status?").await;
    provider.recover();
    unstick(&world).await;
    assert_eq!(chat.posts().len(), 2);
    assert_says(&provider.last_answered().text(), &["an earlier question", "From first.", "status?"]);
}

#[tokio::test(start_paused = true)]
async fn a_time_that_the_provider_names_is_kept_to_and_is_shown_in_the_log_and_the_status() {
    let log = Log::keep();
    let (world, chat, provider) = stage().await;
    provider.always(Answer::rate_limit(HOUR));
    everyone_asks(&chat).await;
    provider.recover();
    unstick(&world).await;
    assert_says(&log.text(), &["ERROR", CAUSE, "tried again in 3600 s"]);
    let trouble = world.handle().status().agents.remove(0).activity.trouble;
    assert_eq!((&*trouble[0].model, &*trouble[0].cause), ("first", CAUSE));

    pass_seconds(HOUR - 20).await;
    assert_eq!(provider.take_requests().len(), 1);
    assert_eq!(world.handle().status().agents[0].activity.trouble[0].next_try, trouble[0].next_try);
    pass_seconds(20).await;
    assert_eq!(sorted_posts(&chat), EVERYONE);
    assert_eq!(world.handle().status().agents[0].activity.trouble, []);
    assert_says(&log.text(), &["answers again"]);
}

#[tokio::test(start_paused = true)]
async fn hundreds_who_wait_shut_out_nobody_new() {
    let (_world, chat, provider) = stage().await;
    provider.always(refusal(ErrorKind::Transient));
    let flood: Vec<_> = (0..300).map(|at| message("general", &format!("question <{at}>"))).collect();
    chat.ask("channels/incoming", json!({ "messages": flood })).await;
    pass_seconds(HOUR).await;
    provider.recover();
    ask(&chat, "general", "a newcomer").await;
    let text = provider.last_answered().text();
    assert_eq!(text.matches("question <").count(), 300);
    assert_says(&text, &["a newcomer"]);
}

#[tokio::test(start_paused = true)]
async fn hundreds_whose_turns_failed_for_good_get_their_signs_and_shut_out_nobody_new() {
    let (_world, chat, provider) = stage().await;
    provider.refuse(ErrorKind::Permanent, Asked::is_turn);
    let flood: Vec<_> = (0..300).map(|_| message("general", "question")).collect();
    chat.ask("channels/incoming", json!({ "messages": flood })).await;
    pass_seconds(HOUR).await;
    assert_eq!(chat.got("channels/acknowledge").iter().filter(|sign| sign["intent"] == "failed").count(), 300);
    provider.recover();
    ask(&chat, "general", "a newcomer").await;
    assert!(provider.last_answered().holds("a newcomer"));
}

#[tokio::test(start_paused = true)]
async fn an_outage_between_rounds_repeats_no_call_and_no_post() {
    let (world, chat) = scripted().await;
    chat.say("ops", "status?").await;
    world.model.asked().await.text("Looking.").call(LOOK_UP, json!({})).end().await;
    world.model.takes_checks(|_| false);
    for _ in 0..5 {
        world.model.asked().await.fail(ErrorKind::Permanent).await;
        pass_seconds(60).await;
    }
    let responding = world.model.asked().await;
    assert_eq!(responding.request.result().unwrap(), "done");
    assert_eq!(responding.request.told().matches("[turn-resumed]").count(), 1);
    responding.say("Green.").await;
    assert_eq!(chat.posts(), ["ops: Looking.", "ops: Green."]);
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_hangs_is_an_outage_from_its_first_deadline() {
    let (_world, chat, provider) = stage().await;
    provider.always(Answer::Hang);
    let id = ask(&chat, "ops", "status?").await;
    pass_seconds(320).await;
    assert_eq!(signs(&chat, &id), ["delayed"]);
    pass_seconds(24 * HOUR).await;
    provider.recover();
    pass_seconds(400).await;
    assert_eq!(chat.posts(), ["ops: From first."]);
}

#[tokio::test(start_paused = true)]
async fn one_request_that_always_hangs_is_no_outage_and_is_not_paid_for_without_end() {
    let (_world, chat, provider) = stage().await;
    provider.follow(|asked| if asked.holds("write a novel") { Answer::Hang } else { Answer::Reply });
    let endless = ask(&chat, "general", "write a novel").await;
    pass_seconds(24 * HOUR).await;
    assert_eq!(signs(&chat, &endless), ["delayed", "failed"]);
    assert_eq!(provider.take_requests().iter().filter(|asked| asked.is_turn()).count(), 8);
    ask(&chat, "ops", "status?").await;
    assert_eq!(chat.posts(), ["ops: From first."]);
}
