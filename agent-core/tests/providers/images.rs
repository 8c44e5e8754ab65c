//! Images that a request can and cannot carry.

use agent_core::model::{Entry, Part};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use crate::server::Format::{Anthropic, OpenAi};
use crate::server::{call, messages, result, user};

/// The header of a PNG, padded to `bytes`.
fn png(side: u32, bytes: usize) -> String {
    let mut image = [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR".as_slice(), &1u32.to_be_bytes(), &side.to_be_bytes()].concat();
    image.resize(bytes, 0);
    BASE64_STANDARD.encode(image)
}

fn image(data: &str) -> Part {
    Part::Image { media_type: "image/jpeg".into(), data: data.into() }
}

#[tokio::test]
async fn an_image_that_would_be_rejected_becomes_a_note() {
    let (small, large) = (png(2000, 33), png(8000, 33));
    let cases = [
        (vec![], "not base64!".to_owned(), "base64"),
        (vec![], BASE64_STANDARD.encode("<svg xmlns='x'></svg>"), "not a JPEG"),
        (vec![], png(1, 14), "damaged"),
        (vec![], png(0, 33), "damaged"),
        (vec![large.clone()], png(8001, 33), "8000 pixels"),
        (vec![], png(1, 7_500_003), "10 MB"),
        (vec![png(1, 6_000_000); 3], small.clone(), "no room"),
        (vec![small.clone(); 100], small.clone(), "no room"),
        (vec![small.clone(); 20], large.clone(), "no room"),
        ([vec![large], vec![small.clone(); 19]].concat(), small, "no room"),
    ];
    for (fitting, last, why) in cases {
        let parts = fitting.iter().chain([&last]).map(|data| image(data)).collect();
        let sent = messages(Anthropic, &[Entry::User(parts)]).await;
        let (note, images) = sent[0]["content"].as_array().unwrap().split_last().unwrap();
        assert!(note["text"].as_str().is_some_and(|note| note.contains(why)), "{why}");
        assert_eq!(images.iter().filter(|part| part["type"] == "image").count(), fitting.len(), "{why}");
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
