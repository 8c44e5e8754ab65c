use crate::*;

#[tokio::test(start_paused = true)]
async fn a_hung_server_delays_no_other() {
    for hangs_at in ["initialize", POLICY, "tools/list", "channels/open"] {
        let (hung, chat) = (TestServer::new("a-hung", [channel("void")]), TestServer::new("chat", [channel("room")]));
        hung.hold(hangs_at);
        let world = World::start(&[&hung, &chat]).await;
        chat.say("room", "hi").await;
        pass_seconds(2).await;
        world.model.asked().await.say("Hello.").await;
        assert_eq!(chat.posts(), ["room: Hello."], "{hangs_at}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_server_that_has_stopped_reading_delays_no_other() {
    let (deaf, chat) = (TestServer::new("deaf", []), TestServer::new("chat", [channel("room")]));
    deaf.state().manifest["inferenceLifecycle"] = true.into();
    let world = World::start(&[&deaf, &chat]).await;
    deaf.set_reading(false).await;
    deaf.send((0..5000).map(|id| json!({"id": id, "method": "no/such/method"}))).await;
    chat.say("room", "hi").await;
    world.model.asked().await.say("Hello.").await;
    assert_eq!(chat.posts(), ["room: Hello."]);
}

#[tokio::test(start_paused = true)]
async fn a_reconnect_starts_afresh_and_replays_nothing() {
    let chat = TestServer::new("chat", [channel("room")]);
    chat.state().tools = vec![json!({"name": "t"})];
    chat.hold("channels/publish");
    let world = World::start(&[&chat]).await;
    chat.say("room", "hi").await;
    world.model.asked().await.say("Hello.").await;
    chat.disconnect().await;
    let request = call(&world, "mcpl--chat--t", json!({})).await;
    has(&request.told(), "unconfirmed");
    has(&request.result().unwrap_err(), "not connected");
    pass_seconds(5).await;
    assert_eq!([POLICY, "channels/open", "channels/publish"].map(|method| chat.got(method).len()), [2, 2, 1]);
}
