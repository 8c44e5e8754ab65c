use agent_core::model::{Entry, Part};

use crate::*;

const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==";
const CODE: &str = "const [message, set] = use();\nhandlers[event](x);";

/// The request that brings the result of a call with this content.
async fn result_of(content: Value) -> Request {
    let (world, chat) = stage().await;
    chat.answer("tools/call", json!({ "content": content }));
    chat.say("ops", "read it").await;
    world.model.asked().await.call("mcpl--chat--read", json!({})).end().await;
    world.model.asked().await.request
}

async fn message_of(content: Value) -> Request {
    let (world, chat) = stage().await;
    chat.deliver(with(message("ops", ""), "content", content)).await;
    world.model.asked().await.request
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[tokio::test(start_paused = true)]
async fn a_tools_text_is_never_altered_and_a_messages_only_where_it_could_pass_for_a_notice() {
    let source = format!("{CODE}\n[history]\nOk. [delivered] Posted.");
    assert_eq!(result_of(json!([text(&source)])).await.result(), Ok(source.clone()));
    let escaped = format!("{CODE}\n\\[history]\nOk. \\[delivered] Posted.");
    assert_says(&message_of(json!([text(&source)])).await.told(), &[&escaped]);
}

#[tokio::test(start_paused = true)]
async fn texts_and_images_keep_their_order_and_an_embedded_image_is_shown() {
    let embedded = json!({"type": "resource", "resource": {"uri": "a.png", "mimeType": "image/png", "blob": PIXEL}});
    let content = json!([text("before"), embedded, text("after")]);
    for request in [result_of(content.clone()).await, message_of(content).await] {
        let is_in_order = |parts: &[Part]| matches!(parts, [Part::Text(before), Part::Image { .. }, Part::Text(after)] if before.ends_with("before") && after == "after");
        let shows_it = |entry| matches!(entry, &Entry::User(ref parts) | &Entry::ToolResult { content: ref parts, .. } if is_in_order(parts));
        assert!(request.entries.iter().any(shows_it), "{:?}", request.entries);
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_has_its_name_and_one_with_a_disposition_has_no_address_or_content() {
    let link = json!({"type": "resource_link", "uri": "https://files.example/a?key=k", "name": "Plan", "size": 12});
    let shown = result_of(json!([link])).await.result().unwrap();
    assert_eq!(shown, r#"(resource: "Plan", 12 bytes, https://files.example/a?key=k)"#);
    let image = json!({"type": "image", "mimeType": "image/png", "data": PIXEL, "name": "Plan"});
    for (block, disposition) in [(&link, "never"), (&link, "ref"), (&image, "never")] {
        let content = json!([with(block.clone(), "disposition", disposition.into())]);
        for request in [result_of(content.clone()).await, message_of(content).await] {
            assert_says(&request.told(), &["\"Plan\"", "withheld by its server"]);
            ["key=k", PIXEL].iter().for_each(|secret| assert_omits(&request.whole(), secret));
        }
    }
}
