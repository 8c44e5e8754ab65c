use crate::*;

fn speak(registry: &mut Registry) -> (Tentative, Ticket) {
    let Ok(Opening::Decided(tentative)) = registry.open_for_speech(&at("a"), "ada") else { panic!() };
    (tentative, expect_open(registry, "a"))
}

#[test]
fn speech_decides_a_closed_channel_open_once() {
    let mut registry = chat(json!([{"id": "a"}]));
    let (_, ticket) = speak(&mut registry);
    let decided = Decision { desired: Desired::Open, author: Author::Delivery("ada".into()) };
    assert_eq!(registry.decision(&at("a")), Some(&decided));
    assert!(matches!(registry.open_for_speech(&at("a"), "bo"), Ok(Opening::Reconfirm)));
    answer(&mut registry, ticket, json!({}));
    assert!(matches!(registry.open_for_speech(&at("a"), "bo"), Ok(Opening::NotNeeded)));
}

#[test]
fn refused_speech_opens_nothing_but_a_servers_own_tool_does() {
    let mut registry = chat(json!([{"id": "a", "direction": "inbound"}, {"id": "b"}]));
    registry.set_grant("chat", without(Capability::ChannelsPublish));
    for id in [at("a"), at("b"), at("gone")] {
        assert!(registry.open_for_speech(&id, "ada").is_err() && registry.decision(&id).is_none());
    }
    assert!(matches!(registry.open_after_send(&at("a"), "ada"), Opening::Decided(_)));
}

#[test]
fn a_channel_that_cannot_be_opened_takes_the_words_as_it_is() {
    for (grant, opens) in
        [(without(Capability::ChannelsLifecycle), false), (everything().into_legacy(), false), (everything(), true)]
    {
        let mut registry = chat(json!([]));
        registry.set_grant("chat", grant);
        registry.placeholder(&at("a"), None, None);
        assert_eq!(matches!(registry.open_for_speech(&at("a"), "ada").unwrap(), Opening::Decided(_)), opens);
        assert_eq!(is_settled(&mut registry, "a"), !opens);
    }
}

#[test]
fn a_failed_open_restores_what_was_decided_before() {
    for earlier in [None, Some(by_agent(Desired::Closed))] {
        let mut registry = chat(json!([{"id": "a"}]));
        earlier.iter().for_each(|earlier| drop(registry.decide(&at("a"), earlier.clone())));
        let (tentative, ticket) = speak(&mut registry);
        registry.finish(ticket, error("no"));
        assert!(registry.undo(tentative));
        assert_eq!(registry.decision(&at("a")), earlier.as_ref());
        assert!(is_settled(&mut registry, "a"));
    }
}

#[test]
fn a_newer_decision_outlives_a_failed_open() {
    let mut registry = chat(json!([{"id": "a"}]));
    let (tentative, ticket) = speak(&mut registry);
    registry.decide(&at("a"), by_agent(Desired::Open));
    registry.finish(ticket, error("no"));
    assert!(!registry.undo(tentative));
    assert_eq!(registry.decision(&at("a")), Some(&by_agent(Desired::Open)));
}

#[test]
fn speech_tries_a_failed_channel_afresh_and_never_ends_a_tune_out() {
    let mut registry = chat(json!([{"id": "a"}]));
    registry.decide(&at("a"), by_agent(Desired::TunedOut));
    let ticket = expect_open(&mut registry, "a");
    registry.finish(ticket, error("no"));
    assert!(matches!(registry.open_for_speech(&at("a"), "ada"), Ok(Opening::Reconfirm)));
    let _ = expect_open(&mut registry, "a");
    assert_eq!(registry.decision(&at("a")), Some(&by_agent(Desired::TunedOut)));
}

#[test]
fn a_placeholder_that_cannot_be_opened_takes_words_and_is_not_asked_again_until_it_is_described() {
    let failures: [fn(&mut Registry, Ticket) -> Finished; 3] = [
        |registry, ticket| registry.finish(ticket, error("no")),
        |registry, ticket| registry.finish(ticket, Answer::Unanswered("timed out".into())),
        |registry, ticket| answer(registry, ticket, json!({"channel": {"id": "first"}})),
    ];
    for fail in failures {
        let mut registry = chat(json!([{"id": "first"}]));
        registry.placeholder(&at("a"), None, None);
        let (tentative, ticket) = speak(&mut registry);
        fail(&mut registry, ticket);
        assert!(registry.undo(tentative));
        assert!(!is_open(&registry, "a") && !is_open(&registry, "first") && !registry.can_open(&at("a")));
        registry.placeholder(&at("a"), Some("Renamed"), None);
        assert!(matches!(registry.open_for_speech(&at("a"), "ada"), Ok(Opening::NotNeeded)));
        assert_eq!((refusal(&registry, "a"), registry.decision(&at("a"))), (None, None));
        update(&mut registry, json!({"id": "a"}));
        assert!(matches!(registry.open_for_speech(&at("a"), "ada"), Ok(Opening::Decided(_))));
    }
}

#[test]
fn an_open_that_never_left_does_not_count_against_a_placeholder() {
    let mut registry = chat(json!([]));
    registry.placeholder(&at("a"), None, None);
    let (tentative, ticket) = speak(&mut registry);
    registry.finish(ticket, Answer::NotSent("the queue is full".into()));
    assert!(registry.undo(tentative));
    assert!(matches!(registry.open_for_speech(&at("a"), "ada"), Ok(Opening::Decided(_))));
}

#[test]
fn a_declaration_at_any_wait_stops_the_words_and_leaves_the_channel_open() {
    for moment in ["during the open", "in the answer", "during the notice"] {
        let mut registry = chat(json!([{"id": "a"}]));
        let direction = |now| if now == moment { "inbound" } else { "bidirectional" };
        let (tentative, ticket) = speak(&mut registry);
        update(&mut registry, json!({"id": "a", "direction": direction("during the open")}));
        answer(&mut registry, ticket, json!({"channel": {"direction": direction("in the answer")}}));
        if moment == "during the notice" {
            update(&mut registry, json!({"id": "a", "direction": "inbound"}));
        }
        assert_eq!(refusal(&registry, "a"), Some(Refusal::InboundOnly(at("a"))), "{moment}");
        assert!(!registry.undo(tentative) && is_open(&registry, "a"), "{moment}");
    }
}
