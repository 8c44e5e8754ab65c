use agent_core::model::{Block, Entry, Event, Opaque, Stop};

use super::*;

#[tokio::test(start_paused = true)]
async fn arguments_that_are_no_json_object_fail_their_call_and_not_the_next() {
    for tool in [LOOK_UP, PUBLISH, "channel_list"] {
        for arguments in [r#"{"content":"#, "[]", "null", r#"{"content":"a"} x"#, "{'content':'a'}"] {
            let (world, chat) = stage().await;
            let responding = ask(&world, &chat).await.begin_call("bad", tool);
            responding.write(arguments).await;
            responding.call(LOOK_UP, json!({"good": true})).end().await;
            let responding = world.model.asked().await;
            let failed =
                |entry: &Entry| matches!(entry, Entry::ToolResult { call_id, is_error: true, .. } if call_id == "bad");
            assert!(responding.request.entries.iter().any(failed), "{tool} {arguments}");
            responding.say("Done.").await;
            let sent = chat.got("tools/call").into_iter().map(|call| json!([call["name"], call["arguments"]]));
            assert_eq!(Vec::from_iter(sent), [json!(["look_up", {"good": true}])]);
            assert_eq!(chat.posts(), ["ops: Done."]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn empty_and_many_lined_arguments_reach_the_server_and_survive_a_restart() {
    for (written, sent) in [("", json!({})), ("\n{\r\n  \"a\": 1\n}\n", json!({"a": 1}))] {
        let (mut world, chat) = stage().await;
        let responding = ask(&world, &chat).await.begin_call("c1", LOOK_UP);
        responding.write(written).await;
        responding.end().await;
        assert_eq!(chat.got("tools/call")[0]["arguments"], sent);
        world.model.asked().await.end().await;
        world.restart().await;
        assert_eq!(world.next_turn().await.result().unwrap(), "done");
    }
}

#[tokio::test(start_paused = true)]
async fn a_response_that_ends_badly_runs_no_call_and_a_refused_one_posts_nothing() {
    let cases: [(_, &[&str], _); 3] = [
        (Stop::Truncated, &["ops: Well."], "token limit"),
        (Stop::Other("odd".into()), &["ops: Well."], "ended with \"odd\""),
        (Stop::Refused, &[], "[response-refused]"),
    ];
    for (stop, posts, told) in cases {
        let (world, chat) = stage().await;
        ask(&world, &chat).await.text("Well.").call(LOOK_UP, json!({})).end_with(stop).await;
        assert_idle(&world).await;
        assert_eq!(chat.posts(), posts);
        assert!(chat.got("tools/call").is_empty());
        assert!(world.screen.offered.lock().iter().map(|(_, is_final, _)| *is_final).eq(posts.iter().map(|_| true)));
        assert_says(&world.next_turn().await.news(), &[told]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_paused_response_is_sent_back_and_the_turn_goes_on() {
    let (world, chat) = stage().await;
    ask(&world, &chat).await.text("So far.").end_with(Stop::Paused).await;
    let responding = world.model.asked().await;
    assert!(matches!(responding.request.entries[..], [.., Entry::Assistant(_), Entry::User(_)]));
    responding.say("And the rest.").await;
    assert_eq!(chat.posts(), ["ops: So far.", "ops: And the rest."]);
}

#[tokio::test(start_paused = true)]
async fn a_model_that_never_stops_calling_is_stopped() {
    let (world, chat) = stage().await;
    chat.say("ops", "Go").await;
    for _ in 0..100 {
        world.model.asked().await.call(LOOK_UP, json!({})).end().await;
    }
    assert_idle(&world).await;
    assert_says(&world.next_turn().await.news(), &["done", "[tool-limit]"]);
}

#[tokio::test(start_paused = true)]
async fn history_only_grows_and_reasoning_is_replayed_until_the_tools_change() {
    let (mut world, chat) = stage().await;
    let responding = ask(&world, &chat).await;
    let data = serde_json::value::RawValue::from_string(r#"{"z":"","signature":"s"}"#.into()).unwrap();
    responding.send(Event::Opaque { block: 0, opaque: Opaque { format: "test".into(), data } });
    responding.say("Green.").await;
    let reasons = |request: &Request| {
        let is_signed =
            |block: &Block| matches!(block, Block::Reasoning(opaque) if opaque.data.get().starts_with(r#"{"z""#));
        request.entries.iter().any(|entry| matches!(entry, Entry::Assistant(blocks) if is_signed(&blocks[0])))
    };

    let before = world.next_turn().await;
    world.restart().await;
    let after = world.next_turn().await;
    assert!(reasons(&after));
    assert_eq!(json!(after.entries[..before.entries.len()]), json!(before.entries));

    chat.state().tools.pop();
    for _ in 0..2 {
        world.restart().await;
        assert!(!reasons(&world.next_turn().await));
    }
}
