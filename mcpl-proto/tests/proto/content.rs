use mcpl_proto::{Content, ContentDetails, ContentView, Disposition, ToolCallResult};
use serde_json::{Value, from_value, json, to_value};

fn read(block: Value) -> Content {
    from_value::<ToolCallResult>(json!({ "content": [block] })).unwrap().content.remove(0)
}

#[test]
fn a_link_keeps_its_name_type_and_size() {
    let link = read(json!({ "type": "resource_link", "uri": "a:b", "name": "b", "mimeType": "text/csv", "size": 7 }));
    let details = ContentDetails { name: Some("b".into()), size_bytes: Some(7), disposition: None };
    let expected = ContentView::Attachment { kind: "resource", uri: Some("a:b"), mime_type: Some("text/csv"), details };
    assert_eq!(link.view(), expected);
    assert_eq!(read(to_value(&link).unwrap()), link);
}

#[test]
fn an_embedded_resource_is_text_an_image_or_an_attachment() {
    let embedded = |resource| read(json!({ "type": "resource", "resource": resource }));
    assert_eq!(embedded(json!({ "uri": "a:b", "text": "inside" })).view(), ContentView::Text("inside"));
    assert_eq!(
        embedded(json!({ "uri": "a:b", "mimeType": "image/png", "blob": "AAAA" })).view(),
        ContentView::Image { data: "AAAA", mime_type: Some("image/png") }
    );
    let archive = embedded(json!({ "uri": "a:b", "mimeType": "application/zip", "blob": "AAAA" }));
    assert!(matches!(archive.view(), ContentView::Attachment { kind: "resource", uri: Some("a:b"), .. }));
}

#[test]
fn a_disposition_hides_the_content_and_the_address_of_any_file() {
    for (word, disposition) in [("never", Disposition::Never), ("ref", Disposition::Ref)] {
        for block in [
            json!({ "type": "resource", "uri": "a:hidden", "disposition": word }),
            json!({ "type": "resource_link", "uri": "a:hidden", "disposition": word }),
            json!({ "type": "audio", "uri": "a:hidden", "disposition": word }),
            json!({ "type": "image", "uri": "a:hidden", "data": "hidden", "disposition": word }),
            json!({ "type": "resource", "resource": { "uri": "a:hidden", "text": "hidden" }, "disposition": word }),
            json!({ "type": "resource", "resource": { "mimeType": "image/png", "blob": "hidden", "disposition": word } }),
        ] {
            let content = read(block);
            let view = content.view();
            assert!(!format!("{view:?}").contains("hidden"), "{view:?}");
            assert!(
                matches!(view, ContentView::Attachment { details, .. } if details.disposition == Some(disposition))
            );
        }
    }
}

#[test]
fn a_claim_that_is_not_valid_leaves_the_disposition_in_force() {
    for size in [json!(-1), json!(1.5), json!("7"), json!(1u64 << 53)] {
        let block = json!({ "type": "image", "uri": "a:b", "sizeBytes": size, "name": [], "mimeType": 3, "disposition": "never" });
        let details = ContentDetails { disposition: Some(Disposition::Never), ..Default::default() };
        assert_eq!(read(block).view(), ContentView::Attachment { kind: "image", uri: None, mime_type: None, details });
    }
}
