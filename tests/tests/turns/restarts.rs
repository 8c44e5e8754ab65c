use std::time::Duration;

use super::*;

/// Ends the host by a crash or by a stop that runs out of time, and starts another.
async fn cut(world: &mut World, is_crash: bool) {
    if !is_crash {
        world.stop(Some(Duration::from_secs(1))).await.await.unwrap();
    }
    world.restart().await;
}

#[tokio::test(start_paused = true)]
async fn a_message_cut_off_before_its_response_is_answered_once() {
    for is_crash in [true, false] {
        let (mut world, chat) = stage().await;
        let _cut = ask(&world, &chat).await.text("Half a");
        cut(&mut world, is_crash).await;
        let responding = world.model.asked().await;
        assert_eq!(responding.request.told().matches("[message").count(), 1);
        assert_omits(&responding.request.told(), "[turn-interrupted]");
        responding.say("Green.").await;
        cut(&mut world, is_crash).await;
        assert_idle(&world).await;
        assert_eq!(chat.posts(), ["ops: Green."]);
        assert_says(&world.next_turn().await.told(), &["status?", "[delivered]"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_cut_off_on_its_way_is_unconfirmed_and_is_not_sent_or_offered_again() {
    for is_crash in [true, false] {
        let (mut world, chat) = stage().await;
        chat.hold("channels/publish");
        ask(&world, &chat).await.say("Green.").await;
        for _ in 0..2 {
            cut(&mut world, is_crash).await;
            assert_idle(&world).await;
        }
        assert_eq!((chat.posts().len(), world.screen.offered.lock().len()), (1, 1));
        assert_says(&world.next_turn().await.news(), &["[send-failed]", "is unconfirmed"]);
    }
}

#[tokio::test(start_paused = true)]
async fn calls_cut_off_get_one_result_each_and_do_not_run_again_however_often_the_host_dies() {
    for (is_crash, restarts) in [(true, 1), (false, 1), (true, 3), (false, 3)] {
        let (mut world, chat) = stage().await;
        chat.hold("tools/call");
        let call = |responding: Responding, _| responding.call(LOOK_UP, json!({}));
        (0..3).fold(ask(&world, &chat).await, call).end().await;
        chat.held("tools/call").unwrap().answer(json!({"content": [{"type": "text", "text": "first"}]})).await;
        let mut requests = Vec::new();
        for _ in 0..restarts {
            cut(&mut world, is_crash).await;
            requests.push(world.model.asked().await);
        }
        let responding = requests.pop().unwrap();
        assert_says(
            &responding.request.news(),
            &["first", "outcome is unknown", "before this call ran", "[turn-interrupted]"],
        );
        responding.say("Green.").await;
        assert_eq!(chat.got("tools/call").len(), 2);
        assert_eq!(chat.posts(), ["ops: Green."]);
        assert_idle(&world).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_cut_off_between_rounds_keeps_its_locus_its_holds_and_its_id() {
    for is_crash in [true, false] {
        let (mut world, chat) = stage().await;
        ask(&world, &chat).await.text("Looking.").call(LOOK_UP, json!({})).end().await;
        world.model.asked().await.call(PUBLISH, json!({"content": "Green."})).end().await;
        let _cut = world.model.asked().await;
        cut(&mut world, is_crash).await;
        world.model.asked().await.say("Said it.").await;
        assert_eq!(chat.posts(), ["ops: Looking.", "ops: Green."]);
        assert_says(
            &world.next_turn().await.news(),
            &["[delivered] Posted to #ops", "held because you used a send tool"],
        );
        let offered = world.screen.offered.lock();
        assert_eq!((offered.len(), &offered[0].2.turn_id), (2, &offered[1].2.turn_id));
    }
}

#[tokio::test(start_paused = true)]
async fn speech_beside_a_publish_that_was_cut_off_is_not_posted() {
    let (mut world, chat) = stage().await;
    chat.hold("channels/publish");
    ask(&world, &chat).await.text("Green.").call(PUBLISH, json!({"content": "Green."})).end().await;
    world.restart().await;
    let responding = world.model.asked().await;
    assert_says(&responding.request.news(), &["outcome is unknown", "[speech-not-posted]"]);
    responding.say("Green.").await;
    assert_eq!(chat.posts().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_owed_reply_waits_for_its_channel_but_not_for_ever() {
    for comes_back in [true, false] {
        let (mut world, chat) = stage().await;
        let _cut = ask(&world, &chat).await;
        chat.state().channels.clear();
        world.restart().await;
        pass_seconds(599).await;
        assert_idle(&world).await;
        if comes_back {
            chat.update(channel("ops")).await
        } else {
            pass_seconds(1).await
        }
        world.model.asked().await.say("Green.").await;
        assert_eq!(chat.posts().len(), usize::from(comes_back));
    }
}
