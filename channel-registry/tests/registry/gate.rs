use Capability::*;
use Use::*;

use crate::*;

fn voice(direction: Value) -> Registry {
    chat(json!([{"id": "a", "direction": direction, "capabilities": {"streaming": {"speculative": true}}}]))
}

fn refused(registry: &Registry) -> Vec<Use> {
    USES.into_iter().filter(|&purpose| registry.permit(&at("a"), purpose).is_err()).collect()
}

#[test]
fn only_inbound_refuses_and_it_refuses_only_words() {
    for direction in [json!("outbound"), json!("bidirectional"), json!(null), json!("sideways")] {
        assert_eq!(refused(&voice(direction)), []);
    }
    assert_eq!(refused(&voice(json!("inbound"))), [Publish, EarlySpeech, Stream]);
}

#[test]
fn each_use_needs_its_grant() {
    let cases = [
        (without(ChannelsPublish), vec![Publish, EarlySpeech]),
        (without(ChannelsStreaming), vec![EarlySpeech, Stream, Cancel]),
        (everything().into_legacy(), vec![EarlySpeech, Stream, Cancel]),
        (without(ChannelsTyping), vec![Typing]),
        (without(ChannelsAcknowledge), vec![Acknowledge]),
        (without(ChannelsLifecycle), vec![]),
    ];
    for (grant, expected) in cases {
        let mut registry = voice(json!(null));
        registry.set_grant("chat", grant);
        assert_eq!(refused(&registry), expected);
    }
}

#[test]
fn early_speech_needs_the_channel_to_ask_for_it() {
    assert_eq!(refused(&chat(json!([{"id": "a"}]))), [EarlySpeech]);
}

#[test]
fn the_declaration_is_the_reason_even_when_the_server_is_away() {
    let mut registry = voice(json!("inbound"));
    registry.disconnected("chat");
    assert_eq!(refused(&registry), USES);
    assert_eq!(
        refusal(&registry, "a").unwrap().to_string(),
        "server \"chat\" declared channel \"a\" inbound-only, so the host posts nothing there; \
         to answer, use that server's own tools"
    );
}

#[test]
fn a_stream_can_be_cancelled_after_a_removal_but_not_on_a_new_connection() {
    let mut registry = voice(json!(null));
    let generation = registry.permit(&at("a"), EarlySpeech).unwrap().generation();
    remove(&mut registry, "a");
    assert_eq!(refusal(&registry, "a"), Some(Refusal::Removed(at("a"))));
    assert!(registry.permit_on(generation, &at("a"), Cancel).is_ok());
    registry.connected("chat", Subscription::Manual);
    assert_eq!(refusal(&registry, "a"), Some(Refusal::Offline(at("a"))));
    registry.set_grant("chat", everything());
    assert_eq!(registry.permit_on(generation, &at("a"), Cancel).err(), Some(Refusal::Reconnected(at("a"))));
}

#[test]
fn a_thread_is_named_only_where_delivery_is_exact() {
    let cases = [
        ("exact", Some("t"), Some(Some("t".to_owned()))),
        ("exact", None, Some(None)),
        ("root", Some("t"), None),
        ("root", None, None),
    ];
    for (target, wanted, param) in cases {
        let registry = chat(json!([{"id": "a", "capabilities": {"publish": {"target": target}}}]));
        assert_eq!(registry.permit(&at("a"), Publish).unwrap().thread(wanted).to_param(), param);
    }
}

#[test]
fn a_legacy_server_without_the_request_gets_notifications_for_that_connection() {
    let unknown = Answer::Error(RpcError::method_not_found("channels/publish"));
    let notifies = |registry: &Registry| registry.permit(&at("a"), Publish).unwrap().publishes_by_notification();
    let mut registry = Registry::default();
    let first = connect(&mut registry, "chat", json!([{"id": "a"}]));
    assert!(!registry.fall_back_to_notifications("chat", first, &unknown));
    registry.set_grant("chat", everything().into_legacy());
    assert!(!registry.fall_back_to_notifications("chat", first, &error("other")) && !notifies(&registry));
    assert!(registry.fall_back_to_notifications("chat", first, &unknown) && notifies(&registry));
    connect(&mut registry, "chat", json!([{"id": "a"}]));
    registry.set_grant("chat", everything().into_legacy());
    assert!(!registry.fall_back_to_notifications("chat", first, &unknown) && !notifies(&registry));
}
