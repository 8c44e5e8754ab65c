use crate::*;

const HOOK: &str = "context/beforeInference";

fn advertising(members: Value) -> TestServer {
    let chat = TestServer::new("chat", [channel("room"), inbound(channel("feed"))]);
    chat.state().manifest.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    chat
}

fn injections() -> Value {
    let injection = |position| json!({"namespace": "n", "position": position, "content": format!("<{position}>")});
    json!({"contextInjections": (["afterUser", "beforeUser", "system", "elsewhere"].map(injection))})
}

#[tokio::test(start_paused = true)]
async fn each_injection_is_judged_by_the_grant_as_it_arrives() {
    let cases = [
        (policy(&[], &[]), None, "<beforeUser> <message> <afterUser>"),
        (policy(&["*.*.inject.system"], &[]), None, "<system> <beforeUser> <message> <afterUser>"),
        (policy(&["*.*.inject.system"], &[]), Some(policy(&[], &["*.*.*.afterUser"])), "<beforeUser> <message>"),
    ];
    for (first, narrowed, expected) in cases {
        let chat = advertising(json!({"contextHooks": true}));
        chat.hold(HOOK);
        let world = start_with(&chat, first).await;
        chat.say("room", "<message>").await;
        if let Some(narrowed) = narrowed {
            set_policy(&world, narrowed).await;
        }
        chat.held(HOOK).unwrap().answer(injections()).await;
        let told = world.model.asked().await.request.told();
        assert_eq!(told.lines().filter(|line| line.starts_with('<')).collect::<Vec<_>>().join(" "), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_hook_sees_only_what_it_may_and_an_unchanged_injection_is_not_repeated() {
    let chat = advertising(json!({"contextHooks": true}));
    chat.answer(HOOK, injections());
    let world = World::start(&[&chat]).await;
    chat.say("room", "secret").await;
    world.model.asked().await.end().await;
    set_policy(&world, policy(&["contextHooks.beforeInference.observe"], &[])).await;
    chat.say("feed", "shared").await;
    assert_eq!(world.model.asked().await.request.told().matches("<beforeUser>").count(), 1);
    let seen = |params: &Value| json!([params["userMessage"], params["channels"]["defaultOutgoing"]["channelId"]]);
    assert_eq!(chat.got(HOOK).iter().map(seen).collect::<Value>(), json!([[null, "room"], ["shared", null]]));
}

#[tokio::test(start_paused = true)]
async fn a_hung_hook_holds_up_one_turn_for_five_seconds() {
    let chat = advertising(json!({"contextHooks": true}));
    chat.hold(HOOK);
    let world = World::start(&[&chat]).await;
    world.type_line("first").await;
    pass_seconds(5).await;
    chat.held(HOOK).unwrap().answer(injections()).await;
    world.model.asked().await.end().await;
    assert!(!world.next_turn().await.told().contains("<beforeUser>"));
}

#[tokio::test(start_paused = true)]
async fn each_start_has_one_end_and_neither_has_words() {
    let chat = advertising(json!({"inferenceLifecycle": true}));
    let mut world = World::start(&[&chat]).await;
    world.type_line("secret").await;
    world.model.asked().await.say("secret").await;
    world.type_line("secret").await;
    world.model.asked().await.go_down().await;
    world.type_line("secret").await;
    let _unfinished = world.model.asked().await;
    world.stop(None).await.await.unwrap();
    let frames = chat.got("inference/lifecycle");
    let phases: Vec<_> = frames.iter().map(|params| &params["phase"]).collect();
    assert_eq!(phases, ["started", "completed", "started", "failed", "started", "aborted"]);
    assert!(frames.chunks(2).all(|pair| pair[0]["inferenceId"] == pair[1]["inferenceId"]));
    assert!(!json!(frames).to_string().contains("secret"));
}

#[tokio::test(start_paused = true)]
async fn a_servers_inference_is_opt_in_sees_no_history_and_streams_while_granted() {
    let sets = json!({"chat": {"uses": ["inferenceRequest"]}});
    let chat = advertising(json!({"inferenceRequest": true, "modelInfo": true, "featureSets": sets}));
    let world = World::start(&[&chat]).await;
    assert_eq!(chat.ask("model/info", json!({})).await["result"]["id"], "scripted");
    let messages = json!([{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Sum up."}]);
    let params = json!({"featureSet": "chat", "messages": messages, "stream": true, "preferences": {"maxTokens": 9}});
    assert_eq!(chat.ask("inference/request", params.clone()).await["error"]["code"], -32002);

    world.next_turn().await;
    set_policy(&world, policy(&["inferenceRequest"], &[])).await;
    chat.send([json!({"id": "i", "method": "inference/request", "params": params})]).await;
    let responding = world.model.asked().await.text("A").text("B");
    let prompt = &responding.request.prompt;
    assert_eq!((&*prompt.system, prompt.tools.len(), prompt.max_tokens), ("Be brief.", 0, Some(9)));
    assert_eq!(responding.request.told(), "Sum up.");
    assert_eq!(chat.ask("ping", json!({})).await["result"], json!({}));
    set_policy(&world, policy(&["inferenceRequest"], &["inferenceRequest.streaming"])).await;
    responding.say("C").await;

    let chunk = |index, delta| json!({"requestId": "i", "index": index, "delta": delta});
    assert_eq!(chat.got("inference/chunk"), [chunk(0, "A"), chunk(1, "B")]);
    let usage = json!({"inputTokens": 10, "outputTokens": 5});
    let result = json!({"content": "ABC", "model": "scripted", "finishReason": "end_turn", "usage": usage});
    assert_eq!(chat.state().frames.last().unwrap()["result"], result);
}
