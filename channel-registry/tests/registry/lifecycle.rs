use mcpl_proto::HistoryRequest;

use crate::*;

fn one() -> Registry {
    chat(json!([{"id": "a"}, {"id": "b"}]))
}

fn declares_inbound() -> Value {
    json!({"channel": {"id": "a", "direction": "inbound"}})
}

#[test]
fn an_open_carries_the_target_and_keeps_the_registered_descriptor() {
    let mut registry = chat(json!([{"id": "a", "type": "room", "label": "Hall", "address": {"n": 1}}]));
    assert_eq!(registry.decide(&at("a"), by_agent(Desired::Closed)), None);
    assert_eq!(registry.decide(&at("a"), by_agent(Desired::Open)), Some(by_agent(Desired::Closed)));
    let Step::Open(ticket, params) = registry.next_step(&at("a")) else { panic!() };
    assert_eq!(json!(params), json!({"channelId": "a", "type": "room", "address": {"n": 1}}));
    assert!(!is_open(&registry, "a"));
    answer(&mut registry, ticket, json!({"channel": {"id": "a", "label": "Made up"}}));
    assert!(is_open(&registry, "a") && is_settled(&mut registry, "a"));
    assert_eq!(registry.get(&at("a")).unwrap().descriptor().label, "Hall");
}

#[test]
fn an_answer_with_no_id_is_this_channels() {
    for result in [json!(null), json!({}), json!({"channel": {}}), json!([{"id": "b"}])] {
        let mut registry = one();
        let ticket = begin_open(&mut registry, "a");
        assert!(matches!(answer(&mut registry, ticket, result), Finished::Opened(_)));
    }
}

#[test]
fn an_open_answered_after_a_close_is_followed_by_a_close_and_its_declaration_stands() {
    for registers_again in [false, true] {
        let mut registry = one();
        let ticket = begin_open(&mut registry, "a");
        if registers_again {
            registry.register("chat", descriptors(json!([{"id": "a"}])));
        }
        registry.decide(&at("a"), by_agent(Desired::Closed));
        assert!(matches!(registry.next_step(&at("a")), Step::Busy));
        answer(&mut registry, ticket, declares_inbound());
        assert!(!is_open(&registry, "a"));
        assert_eq!(refusal(&registry, "a"), Some(Refusal::InboundOnly(at("a"))));
        let ticket = expect_close(&mut registry, "a");
        assert_eq!(answer(&mut registry, ticket, json!({"closed": true})), Finished::Closed);
        assert!(is_settled(&mut registry, "a"));
    }
}

#[test]
fn a_close_answered_after_an_open_is_followed_by_an_open() {
    let mut registry = one();
    let ticket = begin_open(&mut registry, "a");
    answer(&mut registry, ticket, json!({}));
    registry.decide(&at("a"), by_agent(Desired::Closed));
    let ticket = expect_close(&mut registry, "a");
    registry.decide(&at("a"), by_agent(Desired::Open));
    assert!(!is_open(&registry, "a"));
    answer(&mut registry, ticket, json!({}));
    let _ = expect_open(&mut registry, "a");
}

#[test]
fn an_answer_for_an_earlier_target_registration_or_connection_counts_for_nothing() {
    let changes: [fn(&mut Registry); 4] = [
        |registry| drop(update(registry, json!({"id": "a", "address": 2}))),
        |registry| drop(update(registry, json!({"id": "a", "type": "voice"}))),
        |registry| drop(registry.change("chat", descriptors(json!([{"id": "a"}])), &["a".into()])),
        |registry| _ = connect(registry, "chat", json!([{"id": "a"}])),
    ];
    for change in changes {
        let mut registry = one();
        let ticket = begin_open(&mut registry, "a");
        change(&mut registry);
        assert_eq!(answer(&mut registry, ticket, declares_inbound()), Finished::Stale);
        assert!(!is_open(&registry, "a"));
        assert_eq!(refusal(&registry, "a"), None);
        let _ = expect_open(&mut registry, "a");
    }
}

#[test]
fn an_answer_from_the_last_connection_does_not_free_the_channel() {
    let mut registry = one();
    let old = begin_open(&mut registry, "a");
    connect(&mut registry, "chat", json!([{"id": "a"}]));
    let _new = expect_open(&mut registry, "a");
    answer(&mut registry, old, json!({}));
    assert!(matches!(registry.next_step(&at("a")), Step::Busy));
}

#[test]
fn removal_or_disconnect_during_an_open_fails_it() {
    let mut registry = one();
    let (a, b) = (begin_open(&mut registry, "a"), begin_open(&mut registry, "b"));
    remove(&mut registry, "a");
    assert!(matches!(answer(&mut registry, a, json!({})), Finished::Failed(why) if why.contains("was removed")));
    assert!(matches!(registry.next_step(&at("a")), Step::Failed(why) if why.contains("was removed")));
    registry.disconnected("chat");
    assert_eq!(answer(&mut registry, b, json!({})), Finished::Stale);
    assert!(matches!(registry.next_step(&at("b")), Step::Failed(why) if why.contains("not connected")));
}

#[test]
fn a_target_that_moves_during_every_open_is_given_up() {
    let mut registry = one();
    registry.decide(&at("a"), by_agent(Desired::Open));
    for attempt in 1..=5 {
        let ticket = expect_open(&mut registry, "a");
        update(&mut registry, json!({"id": "a", "address": attempt}));
        assert_eq!(answer(&mut registry, ticket, json!({})) == Finished::Stale, attempt < 5);
    }
    assert!(matches!(registry.next_step(&at("a")), Step::Failed(_)));
    assert_eq!(registry.next_unsettled("chat"), None);
}

#[test]
fn a_substituted_answer_is_unused_and_the_other_channel_is_closed_if_wanted_closed() {
    for other_wanted_open in [false, true] {
        let mut registry = one();
        if other_wanted_open {
            let ticket = begin_open(&mut registry, "b");
            answer(&mut registry, ticket, json!({}));
        }
        let ticket = begin_open(&mut registry, "a");
        let finished = answer(&mut registry, ticket, json!({"channel": {"id": "b", "direction": "inbound"}}));
        assert!(matches!(finished, Finished::Substituted { opened, .. } if opened == "b"));
        assert!(matches!(registry.next_step(&at("a")), Step::Failed(_)));
        assert_eq!((refusal(&registry, "a"), refusal(&registry, "b")), (None, None));
        assert_eq!(registry.next_unsettled("chat"), (!other_wanted_open).then(|| at("b")));
        assert_eq!(matches!(registry.next_step(&at("b")), Step::Close(_)), !other_wanted_open);
    }
}

#[test]
fn only_a_registration_lifts_a_declaration() {
    let mut registry = one();
    let ticket = begin_open(&mut registry, "a");
    update(&mut registry, json!({"id": "a", "direction": "inbound"}));
    answer(&mut registry, ticket, json!({"channel": {"id": "a", "direction": "bidirectional"}}));
    assert!(is_open(&registry, "a"));
    assert_eq!(refusal(&registry, "a"), Some(Refusal::InboundOnly(at("a"))));
    update(&mut registry, json!({"id": "a"}));
    assert_eq!(refusal(&registry, "a"), None);
    assert!(is_settled(&mut registry, "a"));
}

#[test]
fn a_failed_open_stays_decided_and_waits_for_a_reason_to_try_again() {
    let reasons: [fn(&mut Registry) -> Step; 3] = [
        |registry| registry.force_open(&at("a"), None),
        |registry| {
            registry.decide(&at("a"), by_agent(Desired::Open));
            registry.next_step(&at("a"))
        },
        |registry| {
            update(registry, json!({"id": "a"}));
            registry.next_step(&at("a"))
        },
    ];
    for retry in reasons {
        let mut registry = one();
        let ticket = begin_open(&mut registry, "a");
        let reason = r#"server "chat" answered with an error: full"#;
        assert_eq!(registry.finish(ticket, error("full")), Finished::Failed(reason.into()));
        assert!(matches!(registry.next_step(&at("a")), Step::Failed(why) if why == reason));
        assert_eq!(registry.next_unsettled("chat"), None);
        assert_eq!(registry.get(&at("a")).unwrap().desired(), Desired::Open);
        assert!(matches!(retry(&mut registry), Step::Open(..)));
    }
}

#[test]
fn an_unanswered_open_may_have_worked_so_a_close_follows() {
    for (ending, closes) in [(Answer::Unanswered("timed out".into()), true), (error("no"), false)] {
        let mut registry = one();
        let ticket = begin_open(&mut registry, "a");
        registry.decide(&at("a"), by_agent(Desired::Closed));
        registry.finish(ticket, ending);
        assert_eq!(matches!(registry.next_step(&at("a")), Step::Close(_)), closes);
    }
}

#[test]
fn backscroll_opens_an_open_channel_again_within_its_limit() {
    let mut registry = chat(json!([{"id": "a", "capabilities": {"history": {"maxMessages": 20}}}]));
    let history = || Some(HistoryRequest { limit: 500, ..Default::default() });
    assert!(matches!(registry.force_open(&at("a"), history()), Step::Settled));
    let ticket = begin_open(&mut registry, "a");
    assert!(matches!(registry.force_open(&at("a"), history()), Step::Busy));
    answer(&mut registry, ticket, json!({}));
    let Step::Open(ticket, params) = registry.force_open(&at("a"), history()) else { panic!() };
    assert_eq!(params.history.unwrap().limit, 20);
    let finished = answer(&mut registry, ticket, json!({"history": [{"messageId": "m"}]}));
    assert!(matches!(finished, Finished::Opened(result) if result.history[0].message_id == "m"));

    let Step::Open(ticket, _) = registry.force_open(&at("a"), history()) else { panic!() };
    registry.finish(ticket, error("no history"));
    assert!(is_open(&registry, "a") && is_settled(&mut registry, "a"));
}

#[test]
fn nothing_is_requested_until_the_lifecycle_is_granted() {
    let mut registry = chat(json!([{"id": "a", "initiallyOpen": true}, {"id": "b"}]));
    registry.set_grant("chat", without(Capability::ChannelsLifecycle));
    assert!(is_settled(&mut registry, "a") && registry.next_unsettled("chat").is_none());
    assert!(matches!(registry.force_open(&at("a"), None), Step::Failed(why) if why.contains("channels.lifecycle")));
    registry.set_grant("chat", everything());
    assert_eq!([registry.next_unsettled("chat"), registry.next_unsettled("chat")], [Some(at("a")), None]);
}

#[test]
fn a_close_restored_after_registration_is_still_sent() {
    let mut registry = one();
    registry.restore(&at("a"), by_agent(Desired::Closed));
    assert_eq!(registry.next_unsettled("chat"), Some(at("a")));
}

#[test]
fn a_ticket_names_its_connection() {
    let mut registry = chat(json!([]));
    let generation = connect(&mut registry, "chat", json!([{"id": "a"}]));
    assert_eq!(begin_open(&mut registry, "a").generation(), generation);
}

#[test]
fn only_a_registered_channel_of_a_server_that_takes_opens_can_be_opened() {
    let mut registry = chat(json!([{"id": "a"}]));
    assert!(registry.can_open(&at("a")) && !registry.can_open(&at("b")));
    registry.set_grant("chat", without(Capability::ChannelsLifecycle));
    assert!(!registry.can_open(&at("a")));
}

#[test]
fn a_lost_connection_fails_an_open_and_leaves_nothing_to_close() {
    let mut registry = chat(json!([{"id": "a", "initiallyOpen": true}, {"id": "b"}]));
    registry.disconnected("chat");
    assert!(matches!(registry.next_step(&at("a")), Step::Failed(_)));
    assert!(is_settled(&mut registry, "b"));
}
