//! Whoever asked is shown that their answer is late, or is not coming.

use super::*;

const DELAYED: &str = "I can't answer just now. I have your message, and will reply as soon as I can.";
const FAILED: &str = "Sorry, I could not answer that.";

fn deny_acknowledgements(config: &mut HostConfig) {
    config.servers[0].spec.policy.disabled_capabilities = vec!["channels.acknowledge".into()];
}

fn tagged(channel: &str, tags: Value) -> Value {
    let mut message = message(channel, "hello");
    message["tags"] = tags;
    message
}

#[tokio::test(start_paused = true)]
async fn each_mention_in_an_outage_gets_one_emoji_and_what_is_overheard_gets_none() {
    let (_world, chat, provider) = stage().await;
    provider.always(refusal(ErrorKind::Permanent));
    let first = ask(&chat, "ops", "status?").await;
    deliver(&chat, tagged("ops", json!(["chat:ambient", "chat:from-human"]))).await;
    let second = ask(&chat, "ops", "anyone?").await;
    pass_seconds(HOUR).await;
    let sign = |id| json!({"channelId": "ops", "messageId": id, "intent": "delayed", "value": "⏳"});
    assert_eq!(chat.got("channels/acknowledge"), [sign(first), sign(second)]);
    assert!(chat.posts().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_turn_that_keeps_failing_is_given_up_with_a_sign_until_the_next_message() {
    let (world, chat, provider) = stage().await;
    provider.refuse(ErrorKind::Permanent, Asked::is_turn);
    let id = ask(&chat, "ops", "status?").await;
    assert_eq!(signs(&chat, &id), ["delayed"]);
    pass_seconds(100).await;
    assert_eq!(signs(&chat, &id), ["delayed", "failed"]);
    assert_eq!(chat.got("channels/acknowledge")[1]["value"], "⚠️");
    provider.take_requests();
    pass_seconds(24 * HOUR).await;
    assert_eq!((provider.take_requests().len(), world.handle().status().agents[0].activity.parked), (0, 1));
    provider.recover();
    ask(&chat, "ops", "anyone?").await;
    assert_says(&provider.last_answered().text(), &["status?", "anyone?"]);
}

#[tokio::test(start_paused = true)]
async fn without_the_grant_a_fixed_line_is_posted_once_for_each_outage_and_channel_and_the_agent_is_told() {
    let (mut world, chat, provider) = stage_with(deny_acknowledgements).await;
    for outage in 1..=2 {
        provider.always(refusal(ErrorKind::Permanent));
        for channel in ["ops", "general", "ops"] {
            ask(&chat, channel, "status?").await;
        }
        world.restart().await;
        ask(&chat, "general", "anyone?").await;
        provider.recover();
        pass_seconds(61).await;
        let each = |post: String| vec![post; outage];
        let expected = ["general", "ops"]
            .map(|channel| [each(format!("{channel}: From first.")), each(format!("{channel}: {DELAYED}"))].concat());
        assert_eq!(sorted_posts(&chat), expected.concat());
    }
    assert_says(&provider.last_answered().text(), &["the host posted this", DELAYED]);
}

#[tokio::test(start_paused = true)]
async fn no_line_goes_to_a_bot_or_an_inbound_only_channel() {
    let (_world, chat, provider) = stage_with(deny_acknowledgements).await;
    provider.refuse(ErrorKind::Permanent, Asked::is_turn);
    chat.update(inbound(channel("random"))).await;
    ask(&chat, "random", "status?").await;
    deliver(&chat, tagged("general", json!(["chat:mention", "chat:from-bot"]))).await;
    ask(&chat, "ops", "status?").await;
    pass_seconds(HOUR).await;
    assert_eq!(chat.posts(), [format!("ops: {DELAYED}"), format!("ops: {FAILED}")]);
}

#[tokio::test(start_paused = true)]
async fn a_sign_that_fell_due_while_its_server_was_away_is_shown_when_that_is_back() {
    let (world, chat) = scripted().await;
    world.model.takes_checks(|_| false);
    let id = ask(&chat, "ops", "status?").await;
    chat.disconnect().await;
    world.model.asked().await.fail(ErrorKind::Permanent).await;
    assert!(signs(&chat, &id).is_empty());
    pass_seconds(60).await;
    world.model.asked().await.fail(ErrorKind::Permanent).await;
    assert_eq!(signs(&chat, &id), ["delayed"]);
}

#[tokio::test(start_paused = true)]
async fn a_mention_that_the_budget_keeps_from_its_turn_gets_a_sign() {
    let (_world, chat, _) = stage_with(|config| config.agents[0].limits.daily_tokens = Some(10)).await;
    ask(&chat, "ops", "one").await;
    let id = ask(&chat, "ops", "two").await;
    assert_eq!(signs(&chat, &id), ["failed"]);
}

#[tokio::test(start_paused = true)]
async fn without_the_grant_a_used_up_budget_is_a_line_once_a_day_in_each_channel() {
    let (_world, chat, _) = stage_with(|config| {
        deny_acknowledgements(config);
        config.agents[0].limits.daily_tokens = Some(10);
    })
    .await;
    for _ in 0..2 {
        for channel in ["ops", "ops", "general", "ops"] {
            chat.say(channel, "status?").await;
        }
        pass_seconds(24 * HOUR).await;
    }
    let day = ["ops: From first.".into(), format!("ops: {FAILED}"), format!("general: {FAILED}")];
    assert_eq!(chat.posts(), [day.clone(), day].concat());
}

#[tokio::test(start_paused = true)]
async fn a_withheld_message_gets_its_sign_though_the_host_restarts_during_its_turn() {
    let (mut world, chat) = scripted().await;
    world.model.takes_checks(|entries| !json!(entries).to_string().contains("rhubarb"));
    let id = ask(&chat, "ops", "about rhubarb").await;
    world.model.asked().await.fail(ErrorKind::Rejected).await;
    world.model.asked().await.call(LOOK_UP, json!({})).end().await;
    let _cut_short = world.model.asked().await;
    world.restart().await;
    world.model.asked().await.say("I may not read it.").await;
    assert_eq!(signs(&chat, &id), ["failed"]);
}

#[tokio::test(start_paused = true)]
async fn a_sign_waits_for_its_channel_through_a_restart_and_is_shown_once() {
    for ops in [channel("ops"), inbound(channel("ops"))] {
        let chat = TestServer::new("chat", [ops]);
        let mut world = World::start(&[&chat]).await;
        let id = ask(&chat, "ops", "status?").await;
        chat.disconnect().await;
        world.model.asked().await.end_with(agent_core::model::Stop::Truncated).await;
        assert_eq!(signs(&chat, &id), [""; 0]);
        for _ in 0..2 {
            world.restart().await;
            assert_eq!(signs(&chat, &id), ["failed"]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_newer_messages_sign_does_not_stand_for_that_of_one_which_crashes_have_parked() {
    let (mut world, chat) = scripted().await;
    let parked = ask(&chat, "ops", "status?").await;
    let _first = world.model.asked().await;
    let newer = ask(&chat, "ops", "anyone?").await;
    world.restart().await;
    let _second = world.model.asked().await;
    world.restart().await;
    world.model.asked().await.end_with(agent_core::model::Stop::Truncated).await;
    assert_eq!([signs(&chat, &parked), signs(&chat, &newer)], [["failed"], ["failed"]]);
}

#[tokio::test(start_paused = true)]
async fn a_fixed_line_waits_out_a_full_disk() {
    let chat = chat();
    let store = TestStore::default();
    let shared = store.clone();
    let world = World::with(&[&chat], move |config| {
        config.store = Arc::new(shared.clone());
        deny_acknowledgements(config);
    })
    .await;
    ask(&chat, "ops", "status?").await;
    store.set(Disk::Full).await;
    world.model.asked().await.end_with(agent_core::model::Stop::Truncated).await;
    pass_seconds(10).await;
    store.set(Disk::Working).await;
    pass_seconds(2).await;
    assert_eq!(chat.posts(), [format!("ops: {FAILED}")]);
}

#[tokio::test(start_paused = true)]
async fn a_filtered_message_gets_its_sign_though_it_is_cut_from_a_turn_that_is_too_long() {
    let (world, chat, provider) = stage_with(|config| config.agents[0].context.tokens = 1500).await;
    provider.refuse(ErrorKind::Rejected, |asked| asked.holds("rhubarb"));
    world.handle().set_paused(true);
    let filtered = ask(&chat, "ops", "about rhubarb").await;
    for _ in 0..30 {
        ask(&chat, "ops", "about apples").await;
    }
    world.handle().set_paused(false);
    pass_seconds(100).await;
    assert_eq!(signs(&chat, &filtered), ["failed"]);
}
