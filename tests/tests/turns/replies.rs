use system_tests::*;

#[tokio::test(start_paused = true)]
async fn a_reply_goes_where_its_message_came_from_and_gets_a_receipt() {
    let chat = TestServer::new("chat", [channel("general"), channel("ops")]);
    let world = World::start(&[&chat]).await;
    chat.say("ops", "status?").await;
    world.model.asked().await.say("All green.").await;
    assert_eq!(chat.posts(), ["ops: All green."]);
    assert!(world.next_turn().await.news().contains("[delivered] Posted to #ops (ops)."));
}
