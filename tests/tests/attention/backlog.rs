use agent_core::model::ErrorKind;

use super::*;

async fn flood(chat: &TestServer, count: usize, tag: &str) {
    let messages: Vec<_> = (0..count).map(|at| tagged("ops", &format!("line {at}."), tag)).collect();
    chat.ask("channels/incoming", json!({ "messages": messages })).await;
}

#[tokio::test(start_paused = true)]
async fn an_agent_far_behind_reads_the_newest_and_is_told_the_count_once() {
    let (mut world, chat) = stage(|_| {}).await;
    for _ in 0..2 {
        flood(&chat, 100, "chat:from-self").await;
        world.restart().await;
        flood(&chat, 5000, "chat:from-self").await;
    }
    world.restart().await;
    let news = world.next_turn().await.news();
    assert_says(&news, &["[backlog] 9944 earlier", "line 4744.", "line 4999."]);
    assert_eq!(news.matches("line ").count(), 256);
    world.restart().await;
    let told = world.next_turn().await.told();
    assert_eq!((told.matches("[backlog]").count(), told.matches("line ").count()), (1, 256));
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_wakes_is_answered_in_bounded_turns_and_holds_up_neither_the_operator_nor_a_mention() {
    let (world, chat) = stage(|_| {}).await;
    world.handle().set_paused(true);
    flood(&chat, 600, "chat:ambient").await;
    chat.say("general", "status?").await;
    world.type_line("hello").await;
    assert_eq!(world.handle().status().agents[0].activity.waiting, 258);
    world.handle().set_paused(false);
    for expected in ["hello", "status?"] {
        world.model.asked_about(expected).await.say("Yes.").await;
    }
    for expected in [256, 256, 88] {
        let turn = world.model.asked().await;
        assert_eq!(turn.request.news().matches("line ").count(), expected);
        turn.say("Noted.").await;
    }
    assert_idle(&world).await;
}

#[tokio::test(start_paused = true)]
async fn parked_wakes_do_not_keep_newer_ones_out() {
    let (world, chat) = stage(|_| {}).await;
    flood(&chat, 256, "chat:mention").await;
    world.model.asked().await.fail(ErrorKind::Permanent).await;
    assert!(wakes(&world, &chat, message("general", "status?")).await);
}
