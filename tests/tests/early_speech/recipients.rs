use mcpl_proto::Policy;
use serde_json::json;

use super::*;

fn without(capability: &str) -> Policy {
    Policy { disabled_capabilities: vec![capability.into()], ..Policy::default() }
}

#[tokio::test(start_paused = true)]
async fn nothing_streams_unless_the_agent_opted_in_and_may_publish() {
    type Configure = fn(&mut HostConfig);
    let cases: [(&str, Configure, bool); 6] = [
        ("off", |config| config.agents[0].speculative_channel_chunks = false, true),
        ("no streaming", |config| config.servers[0].spec.policy = without("channels.streaming"), true),
        ("no publishing", |config| config.servers[0].spec.policy = without("channels.publish"), false),
        ("denied", |config| config.agents[0].deny_tools_at_dispatch = vec!["channel_*".into()], false),
        ("not allowed", |config| config.agents[0].tools.allow = Some(vec!["channel_list".into()]), false),
        ("hidden", |config| config.agents[0].tools.deny = vec![PUBLISH.into()], false),
    ];
    for (case, configure, is_published) in cases {
        let (world, server) = stage_with(configure).await;
        finish_word(mid_word(&world, &server).await).await;
        assert_eq!(server.speech(), ["publish Hello"][..is_published.into()], "{case}");
        assert!(server.got("channels/publish").iter().all(|post| post.get("streamId").is_none()), "{case}");
        let request = world.model.asked().await.request;
        assert_eq!(request.result().is_ok(), is_published, "{case}");
        assert_omits(&request.news(), "[early-speech]");
    }
}

#[tokio::test(start_paused = true)]
async fn an_inbound_only_channel_gets_nothing_though_it_asks_for_early_speech() {
    let (world, server) = stage().await;
    server.update(inbound(voice("room"))).await;
    finish_word(mid_word(&world, &server).await).await;
    assert_eq!(server.speech(), [""; 0]);
    assert_says(&world.model.asked().await.request.result().unwrap_err(), &["nothing was posted", "inbound-only"]);
}

#[tokio::test(start_paused = true)]
async fn a_server_that_predates_the_policy_exchange_gets_only_the_publish() {
    let server = TestServer::new("voice", [voice("room")]);
    server.state().manifest["version"] = "0.4".into();
    server.reject("featureSets/update", json!({"code": -32601, "message": "Method not found"}));
    let world = World::with_agent(&[&server], speaks_early).await;
    finish_word(mid_word(&world, &server).await).await;
    assert_eq!(server.speech(), ["publish Hello"]);
}

#[tokio::test(start_paused = true)]
async fn another_agents_server_gets_nothing() {
    let (own, theirs) = (TestServer::new("own", [channel("room")]), TestServer::new("voice", [voice("room")]));
    let world = World::with(&[&own, &theirs], |config| {
        speaks_early(&mut config.agents[0]);
        let bob = AgentConfig { name: "bob".into(), servers: Some(vec!["voice".into()]), ..config.agents[0].clone() };
        config.agents[0].servers = Some(vec!["own".into()]);
        config.agents.push(bob);
    })
    .await;
    finish_word(mid_word(&world, &own).await).await;
    assert_eq!([own.speech(), theirs.speech()].concat(), [""; 0]);
    assert!(world.model.asked().await.request.result().is_err());
}

#[tokio::test(start_paused = true)]
async fn a_server_that_takes_the_name_midway_gets_the_text_and_the_first_holder_nothing() {
    let (first, second) = (TestServer::new("a", [voice("room")]), TestServer::new("b", []));
    let world = World::with_agent(&[&first, &second], speaks_early).await;
    let call = begin(&world, &first).await;
    call.write(r#"{"channelId":"room","content":"Hel"#).await;
    second.update(voice("room")).await;
    call.write(r#"lo","serverId":"b"}"#).await;
    call.end().await;
    assert_eq!(first.speech(), [""; 0]);
    assert_eq!(second.speech(), ["chunk Hello", "publish Hello", "complete Hello"]);
}

#[tokio::test(start_paused = true)]
async fn a_shared_name_is_refused_with_each_pair_unless_it_is_the_turns_own() {
    for is_on in [true, false] {
        let (first, second) = (TestServer::new("a", [voice("room")]), TestServer::new("b", [voice("room")]));
        let world = World::with_agent(&[&first, &second], move |agent| agent.speculative_channel_chunks = is_on).await;
        let arguments = json!({"channelId": "room", "content": "Hi"});
        world.type_line("Speak").await;
        world.model.asked().await.call(PUBLISH, arguments.clone()).end().await;
        let refused = world.model.asked().await;
        let refusal = refused.request.result().unwrap_err();
        assert_eq!(refusal.matches("serverId \"").count(), if is_on { 2 } else { 0 }, "{refusal}");
        refused.end().await;

        second.say("room", "Speak").await;
        world.model.asked().await.call(PUBLISH, arguments).end().await;
        assert_eq!(first.speech(), [""; 0]);
        assert_eq!(second.speech().len(), if is_on { 3 } else { 1 });
    }
}

#[tokio::test(start_paused = true)]
async fn a_stream_that_loses_its_right_stays_silent_even_if_the_right_returns() {
    for case in ["inbound", "removed", "opted out", "no publishing", "no streaming", "reconnected"] {
        let (world, server) = stage().await;
        let call = mid_word(&world, &server).await;
        match case {
            "inbound" => server.update(inbound(voice("room"))).await,
            "removed" => server.remove("room").await,
            "opted out" => server.update(channel("room")).await,
            "no publishing" => assert!(world.handle().set_policy("voice", without("channels.publish"))),
            "no streaming" => assert!(world.handle().set_policy("voice", without("channels.streaming"))),
            _ => server.disconnect().await,
        }
        pass_seconds(10).await;
        call.write("l").await;
        assert!(world.handle().set_policy("voice", Policy::default()));
        settle().await;
        server.update(voice("room")).await;
        finish_word(call).await;

        let can_cancel = !matches!(case, "no streaming" | "reconnected");
        assert_eq!(server.speech(), ["chunk Hel", "cancel"][..1 + usize::from(can_cancel)], "{case}");
        let request = world.model.asked().await.request;
        assert_says(&request.result().unwrap_err(), &["Not published"]);
        assert_heard(&request.news(), "Hel");
    }
}

#[tokio::test(start_paused = true)]
async fn a_channel_that_turns_inbound_while_the_attempt_is_stored_gets_no_publish() {
    let store = TestStore::default();
    let shared = std::sync::Arc::new(store.clone());
    let (world, server) = stage_with(move |config| config.store = shared.clone()).await;
    let call = mid_word(&world, &server).await;
    store.set(Disk::Stalled).await;
    finish_word(call).await;
    assert_eq!(server.speech(), ["chunk Hel", "chunk lo"]);
    server.update(inbound(voice("room"))).await;
    store.set(Disk::Working).await;
    assert_eq!(server.speech()[2..], ["cancel"]);
    assert_heard(&next_news(&world).await, "Hello");
}

#[tokio::test(start_paused = true)]
async fn a_turn_streams_its_last_allowed_post_and_nothing_after_it() {
    let (world, voice) = stage().await;
    voice.say("room", "count").await;
    let to = |channel, text| json!({"channelId": channel, "serverId": "voice", "content": text});
    (0..499).fold(world.model.asked().await, |response, _| response.call(PUBLISH, to("text", "More."))).end().await;
    for text in ["Last.", "Too many."] {
        world.model.asked().await.call(PUBLISH, to("room", text)).end().await;
    }
    assert_says(&world.model.asked().await.request.result().unwrap_err(), &["at most 500 attempts"]);
    let chunks = voice.got("channels/outgoing/chunk");
    assert_eq!(Vec::from_iter(chunks.iter().map(|chunk| &chunk["content"])), ["Last."]);
    assert_eq!(voice.posts().last().unwrap(), "room: Last.");
}
