//! Images that a request can and cannot carry.

use agent_core::model::{Block, Entry, Part, Prompt};
use agent_core::provider::ProviderConfig;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::branches::marked;
use crate::server::Format::{self, Anthropic, OpenAi};
use crate::server::{Server, call, messages, reasoning, result, said, user};

/// The header of a PNG, padded to `bytes`.
pub fn png(side: u32, bytes: usize) -> String {
    let mut image = [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".as_slice(), &1u32.to_be_bytes(), &side.to_be_bytes()].concat();
    image.resize(bytes, 0);
    BASE64_STANDARD.encode(image)
}

pub fn image(data: &str) -> Part {
    Part::Image { media_type: "image/jpeg".into(), data: data.into() }
}

#[tokio::test]
async fn an_image_that_would_be_rejected_becomes_a_note() {
    let cases = [
        ("not base64!".to_owned(), "base64"),
        (BASE64_STANDARD.encode("<svg xmlns='x'></svg>"), "not a JPEG"),
        (png(1, 14), "damaged"),
        (png(0, 33), "damaged"),
        (png(8001, 33), "8000 pixels"),
        (png(1, 7_500_003), "10 MB"),
    ];
    for (data, why) in cases {
        let sent = messages(Anthropic, &[Entry::User(vec![image(&data)])]).await;
        assert!(sent[0]["content"][0]["text"].as_str().is_some_and(|note| note.contains(why)), "{why}");
    }
}

/// A letter for each image of a request: `i` if it is shown, and `n` if a note has its place.
fn shown(messages: &Value) -> String {
    let blocks = messages.as_array().unwrap().iter().filter_map(|message| message["content"].as_array()).flatten();
    let letter = |block: &Value| match block["text"].as_str() {
        Some(text) => text.contains("newer images took its room").then_some('n'),
        None => block["type"].as_str().unwrap().contains("image").then_some('i'),
    };
    blocks.filter_map(letter).collect()
}

#[tokio::test]
async fn the_oldest_images_give_up_half_the_room_at_once() {
    let small = png(2000, 33);
    let large = png(2001, 33);
    let cases = [
        (vec![small.clone(); 100], 0),
        (vec![small.clone(); 101], 51),
        (vec![small.clone(); 150], 51),
        (vec![png(1, 2_900_000); 7], 4),
        ([vec![small.clone(); 19], vec![large.clone()]].concat(), 0),
        ([vec![small.clone(); 20], vec![large.clone()]].concat(), 11),
        ([vec![large], vec![small; 20]].concat(), 1),
    ];
    for (images, gone) in cases {
        let history = Vec::from_iter(images.iter().flat_map(|data| [said("ok"), Entry::User(vec![image(data)])]));
        for format in Format::ALL {
            let expected = "n".repeat(gone) + &"i".repeat(images.len() - gone);
            assert_eq!(shown(&messages(format, &history).await), expected, "{format:?}");
        }
    }
}

#[tokio::test]
async fn an_image_that_the_model_has_not_seen_gives_way_only_if_it_must() {
    let images = |count| Entry::User(vec![image(&png(1, 33)); count]);
    let sent = messages(Anthropic, &[images(30), said("ok"), images(80)]).await;
    assert_eq!(shown(&sent), "n".repeat(30) + &"i".repeat(80));
    assert_eq!(shown(&messages(Anthropic, &[images(102)]).await), "nn".to_owned() + &"i".repeat(100));
}

#[tokio::test]
async fn when_an_image_gives_way_later_signed_thinking_goes_and_markers_stay() {
    let thought = |words: &str| {
        let thinking = json!({"type": "thinking", "thinking": format!("thought {words}"), "signature": "s"});
        Entry::Assistant(vec![reasoning("anthropic", &thinking.to_string()), Block::Text(words.into())])
    };
    let images = |count| Entry::User(vec![image(&png(1, 33)); count]);
    let server = Server::start().await;
    for (model, expected) in [("claude-opus-5-6", [true, false, true]), ("deepseek-v4-pro", [true; 3])] {
        let config = ProviderConfig { model: model.into(), context_window: 200_000, ..server.config() };
        let mut conversation = Anthropic.model(config).open(&Prompt::default());
        for entry in [user("go"), thought("before"), images(1), thought("after")] {
            conversation.push(&entry);
            conversation.mark_shared();
        }
        [images(100), thought("since"), user("end")].iter().for_each(|entry| conversation.push(entry));
        let body = server.sent(&mut *conversation).await;
        assert_eq!(["before", "after", "since"].map(|words| body.contains(&format!("thought {words}"))), expected);
        assert_eq!(marked(&body), ["[image not shown: newer images took its room]", "after", "end"]);
    }
}

#[tokio::test]
async fn an_image_in_a_result_goes_where_the_provider_takes_it_under_its_true_type() {
    let data = png(1, 33);
    let history = |is_error| {
        let shown = Entry::ToolResult { call_id: "a".into(), content: vec![image(&data)], is_error };
        [user("go"), Entry::Assistant(vec![call("a", "f", "{}"), call("b", "f", "{}")]), shown, result("b", "2")]
    };
    let block = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}});
    assert_eq!(messages(Anthropic, &history(false)).await[2]["content"][0]["content"][0], block);
    assert_eq!(messages(Anthropic, &history(true)).await[2]["content"][3], block);
    let expected = [
        json!({"role": "tool", "tool_call_id": "a", "content": "[image follows]"}),
        json!({"role": "tool", "tool_call_id": "b", "content": "2"}),
        json!({"role": "user", "content": [
            {"type": "text", "text": "[image from tool call a]"},
            {"type": "image_url", "image_url": {"url": format!("data:image/png;base64,{data}")}},
        ]}),
    ];
    assert_eq!(messages(OpenAi, &history(false)).await.as_array().unwrap()[2..], expected);
}
