use std::sync::Arc;

use serde_json::{Value, json};

use super::*;

#[tokio::test(start_paused = true)]
async fn each_fragment_leaves_as_it_is_written_and_the_publish_and_the_end_follow() {
    let (world, server) = stage().await;
    let call = mid_word(&world, &server).await;
    assert_eq!(server.speech(), ["chunk Hel"]);
    for fragment in [r"lo \ud83d", r"\ude00", CLOSING] {
        call.write(fragment).await;
    }
    assert_eq!(server.speech(), ["chunk Hel", "chunk lo ", "chunk 😀"]);
    call.end().await;

    assert_eq!(server.speech()[3..], ["publish Hello 😀", "complete Hello 😀"]);
    let end = |content| json!({"channelId": "room", "streamId": "spec_c1", "content": content, "speculative": true, "conversationId": "ada"});
    let chunk = |(seq, content)| {
        let mut chunk = end(content);
        chunk["seq"] = json!(seq);
        chunk
    };
    assert_eq!(server.got("channels/outgoing/chunk"), [(0, "Hel"), (1, "lo "), (2, "😀")].map(chunk));
    assert_eq!(server.got("channels/publish")[0]["streamId"], "spec_c1");
    assert_eq!(server.got("channels/outgoing/complete"), [end("Hello 😀")]);
    let request = world.model.asked().await.request;
    assert_says(&request.result().unwrap(), &[r#""delivered":true"#]);
    assert_omits(&request.news(), "[early-speech]");
}

#[tokio::test(start_paused = true)]
async fn what_is_streamed_follows_from_the_arguments() {
    // A `|` splits fragments, and `@` stands for the room's two ids.
    let cases: [(&str, &[&str], &[&str]); 14] = [
        (r#"{"content":"a|b",@|}"#, &["chunk ab"], &["publish ab", "complete ab"]),
        (r#"{"channelId":"room","content":"a|b",|"serverId":"voice"}"#, &["chunk ab"], &["publish ab", "complete ab"]),
        (r#"{@,"text":"a|b"}"#, &["chunk a", "chunk b"], &["publish ab", "complete ab"]),
        (r#"{@,"x":{"content":"no"},"content":"a"}"#, &["chunk a"], &["publish a", "complete a"]),
        (r#"{@,"content":"\ud83d"}"#, &["chunk \u{fffd}"], &["publish \u{fffd}", "complete \u{fffd}"]),
        (r#"{"content":"a|b"}"#, &[], &["chunk ab", "publish ab", "complete ab"]),
        (r#"{"channelId":"room","content":"a|b"}"#, &[], &["chunk ab", "publish ab", "complete ab"]),
        (r#"{"channelId":"room","serverId":"","content":"a|b"}"#, &[], &["chunk ab", "publish ab", "complete ab"]),
        (r#"{"channelId":"text","serverId":"voice","content":"a|b"}"#, &[], &["publish ab"]),
        (r#"{"channelId":7,"serverId":"voice","content":"a|b"}"#, &[], &[]),
        (r#"{"channelId":"room","serverId":"nobody","content":"a|b"}"#, &[], &[]),
        (r#"{@,"content":""}"#, &[], &[]),
        ("{@}", &[], &[]),
        (r#"{@,"text":"a",|"content":"b"}"#, &["chunk a"], &["cancel", "publish b"]),
    ];
    for (arguments, while_written, afterwards) in cases {
        let (world, server) = stage().await;
        let call = begin(&world, &server).await;
        for fragment in arguments.replace('@', r#""channelId":"room","serverId":"voice""#).split('|') {
            call.write(fragment).await;
        }
        assert_eq!(server.speech(), while_written, "{arguments}");
        call.end().await;
        assert_eq!(server.speech()[while_written.len()..], *afterwards, "{arguments}");
        let (posts, ends) = (server.got("channels/publish"), server.speech());
        let completed = ends.last().is_some_and(|end| end.starts_with("complete"));
        assert!(posts.iter().all(|post| post.get("streamId").is_some() == completed), "{arguments}");
        assert_eq!(world.model.asked().await.request.result().is_ok(), posts.len() == 1, "{arguments}");
    }
}

#[tokio::test(start_paused = true)]
async fn agents_that_share_a_call_id_have_streams_and_results_of_their_own() {
    let other = TestModel::default();
    let mut bob = AgentConfig::new("bob", Arc::new(other.clone()));
    speaks_early(&mut bob);
    let (world, server) = stage_with(move |config| config.agents.push(bob.clone())).await;
    let first = mid_word(&world, &server).await;
    let (module, author, text, agent) = ("screen".into(), "operator".into(), "Go".into(), Some("bob".into()));
    world.handle().post(agent_core::Post { module, author, text, agent, wakes: true }).await.unwrap();
    let second = other.asked().await.begin_call("c1", PUBLISH);
    second.write(&format!("{OPENING}Yo")).await;
    second.end().await;
    finish_word(first).await;

    assert_eq!(server.speech(), ["chunk Hel", "chunk Yo", "cancel", "chunk lo", "publish Hello", "complete Hello"]);
    let streams = |method| {
        let owner = |params: &Value| format!("{} {}", params["conversationId"], params["streamId"]).replace('"', "");
        server.got(method).iter().map(owner).collect::<Vec<_>>()
    };
    assert_eq!(streams("channels/outgoing/chunk"), ["ada spec_c1", "bob spec_c1~1", "ada spec_c1"]);
    assert_eq!(streams("channels/outgoing/complete"), ["bob spec_c1~1", "ada spec_c1"]);
    assert!(world.model.asked().await.request.result().is_ok());
    assert!(other.asked().await.request.result().is_err());
}

#[tokio::test(start_paused = true)]
async fn only_an_agent_that_opted_in_is_shown_the_server_id_and_asked_for_fragments() {
    for is_on in [true, false] {
        let (world, server) = stage_with(move |config| config.agents[0].speculative_channel_chunks = is_on).await;
        let request = begin(&world, &server).await.request;
        let tool = request.tool(PUBLISH).unwrap();
        if is_on {
            assert_says(tool.schema.get(), &[r#""channelId":"#, r#""serverId":"#, r#""content":"#]);
            // A grammar built from the schema would put a required property ahead of the ids.
            assert_says(tool.schema.get(), &[r#""required":[]"#]);
            assert_says(&tool.description, &["channelId and serverId before content"]);
        } else {
            assert_omits(&json!(tool).to_string(), "serverId");
        }
        assert!(request.prompt.tools.iter().all(|tool| tool.eager == (is_on && tool.name == PUBLISH)));
        assert_says(&request.news(), &["channelId", "room", "serverId", "voice", "Talk to me"]);
    }
}
