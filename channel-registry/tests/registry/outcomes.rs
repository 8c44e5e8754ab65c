use serde_json::value::{RawValue, to_raw_value};

use crate::*;

fn of_result(thread: &Thread, result: Value) -> Outcome {
    Outcome::classify("chat", thread, &Answer::Result(&to_raw_value(&result).unwrap()))
}

#[track_caller]
fn check(outcome: Outcome, kind: &str) {
    assert_eq!(json!(outcome)["outcome"], kind, "{outcome:?}");
    assert_eq!(serde_json::from_value::<Outcome>(json!(outcome)).unwrap(), outcome);
    if let Outcome::Unknown { reason, .. } = &outcome {
        assert!(!reason.is_empty() && !outcome.is_notified());
    }
}

#[test]
fn a_receipt_is_believed_only_where_it_is_definite() {
    let (any, root, within) = (&Thread::Unspecified, &Thread::Root, &Thread::Within("t".into()));
    let cases = [
        (any, json!({"delivered": true}), "delivered"),
        (any, json!({"delivered": true, "threadId": "u"}), "delivered"),
        (within, json!({"delivered": true, "threadId": "t"}), "delivered"),
        (root, json!({"delivered": true, "threadId": null}), "delivered"),
        (within, json!({"delivered": true, "threadId": "u"}), "unknown"),
        (within, json!({"delivered": true}), "unknown"),
        (root, json!({"delivered": true}), "unknown"),
        (any, json!({"delivered": false}), "failed"),
        (any, json!({"delivered": false, "messageId": null}), "failed"),
        (any, json!({"delivered": false, "messageId": 7}), "unknown"),
        (any, json!({"delivered": false, "partial": true}), "unknown"),
        (any, json!({"delivered": "true"}), "unknown"),
        (any, json!([true]), "unknown"),
        (any, json!(null), "unknown"),
    ];
    for (thread, result, kind) in cases {
        check(of_result(thread, result), kind);
    }
    let partial = of_result(any, json!({"delivered": true, "messageId": "m", "partial": true}));
    assert_eq!(partial, Outcome::Delivered { message_id: Some("m".into()), partial: true });
}

#[test]
fn few_errors_prove_that_nothing_was_posted() {
    let cases = [
        (-32601, "failed", "failed"),
        (-32002, "failed", "failed"),
        (-32017, "unknown", "failed"),
        (-32023, "unknown", "failed"),
        (-32603, "unknown", "unknown"),
    ];
    for (code, loose, exact) in cases {
        let answer = Answer::Error(RpcError::new(code, "no").with_data(json!({"posted": 1})));
        for (thread, kind) in [(Thread::Unspecified, loose), (Thread::Root, exact)] {
            let outcome = Outcome::classify("chat", &thread, &answer);
            assert_eq!(json!(outcome)["detail"], json!({"posted": 1}));
            let reason = json!(outcome)["reason"].as_str().unwrap().to_owned();
            assert!(reason.starts_with(r#"server "chat" answered with an error: no"#) && !reason.contains("-32"));
            check(outcome, kind);
        }
    }
}

#[test]
fn without_an_answer_only_an_unsent_request_has_failed() {
    check(Outcome::classify("chat", &Thread::Root, &Answer::NotSent("closed".into())), "failed");
    check(Outcome::classify("chat", &Thread::Root, &Answer::Unanswered("timed out".into())), "unknown");
    check(Refusal::InboundOnly(at("a")).into(), "failed");
    assert!(Outcome::notified().is_notified());
}

#[test]
fn a_deeply_nested_member_does_not_hide_the_receipt() {
    let text = format!(r#"{{"reason":{}{},"delivered":true}}"#, "[".repeat(10_000), "]".repeat(10_000));
    let raw = RawValue::from_string(text).unwrap();
    check(Outcome::classify("chat", &Thread::Unspecified, &Answer::Result(&raw)), "delivered");
}

#[test]
fn a_servers_words_are_bounded_on_every_path() {
    let (fits, long, cut) = ("🦀".repeat(2000), "🦀".repeat(2001), format!("{}… (truncated)", "🦀".repeat(2000 - 13)));
    assert!(error(&fits).acknowledgement("chat").unwrap_err().contains(&fits));

    let refusal = json!({"delivered": false, "acknowledged": false, "reason": long});
    let mut registry = chat(json!([{"id": "a"}]));
    let ticket = begin_open(&mut registry, "a");
    let Finished::Failed(open) = registry.finish(ticket, error(&long)) else { panic!() };
    let texts = [
        open,
        json!(Outcome::classify("chat", &Thread::Root, &error(&long))).to_string(),
        json!(of_result(&Thread::Root, refusal.clone())).to_string(),
        error(&long).acknowledgement("chat").unwrap_err(),
        Answer::Result(&to_raw_value(&refusal).unwrap()).acknowledgement("chat").unwrap_err(),
    ];
    assert!(texts.iter().all(|text| text.contains(&cut) && !text.contains(&"🦀".repeat(2000 - 12))));
}

#[test]
fn an_acknowledgement_says_how_it_was_shown() {
    let result = to_raw_value(&json!({"acknowledged": true, "representation": "👀"})).unwrap();
    assert_eq!(Answer::Result(&result).acknowledgement("chat"), Ok(Some("👀".into())));
}
