use crate::*;

fn ids(registry: &Registry) -> Vec<String> {
    registry.list().iter().map(|channel| channel.id().to_string()).collect()
}

#[test]
fn descriptors_are_judged_one_by_one() {
    let mut registry = chat(json!([]));
    let long = "x".repeat(MAX_ID_BYTES + 1);
    let registered = registry.register("chat", descriptors(json!([{"id": "b"}, {}, {"id": long}, {"id": "a"}])));
    let reasons: Vec<_> = registered.result.results.iter().map(|verdict| verdict.reason.as_deref()).collect();
    assert_eq!(reasons, [None, Some("invalid_id"), Some("invalid_id"), None]);
    assert_eq!(registered.result.registered, ["b", "a"]);
    assert_eq!(ids(&registry), ["chat:a", "chat:b"]);
}

#[test]
fn a_server_that_may_not_register_changes_nothing() {
    let mut registry = chat(json!([{"id": "a"}]));
    registry.set_grant("chat", without(Capability::ChannelsRegister));
    let registered = registry.change("chat", descriptors(json!([{"id": "b"}])), &["a".into()]);
    assert_eq!(registered.result.results[0].reason.as_deref(), Some("capability_denied"));
    assert_eq!(ids(&registry), ["chat:a"]);
}

#[test]
fn a_full_server_can_still_replace_and_remove_and_starves_no_other() {
    let mut registry = chat(json!([]));
    let many = (0..=MAX_CHANNELS).map(|n| ChannelDescriptor { id: n.to_string(), ..Default::default() });
    let result = registry.register("chat", many).result;
    assert_eq!(result.registered.len(), MAX_CHANNELS);
    assert_eq!(result.results[MAX_CHANNELS].reason.as_deref(), Some("too_many_channels"));
    assert_eq!(registry.next_unsettled("chat"), None);
    assert!(!registry.placeholder(&at("pushed"), None, None));
    assert_eq!(update(&mut registry, json!({"id": "7", "label": "Seven"})).result.registered, ["7"]);
    let swap = registry.change("chat", descriptors(json!([{"id": "new"}])), &["7".into()]);
    assert_eq!(swap.result.registered, ["new"]);
    connect(&mut registry, "other", json!([{"id": "a"}]));
    assert!(registry.get(&ChannelRef::new("other", "a")).is_some());
}

#[test]
fn early_channels_wait_for_the_grant_and_so_does_the_policy() {
    let mut registry = Registry::default();
    registry.connected("chat", Subscription::Auto);
    let registered = update(&mut registry, json!({"id": "a"}));
    assert_eq!(registered.result.registered, ["a"]);
    assert_eq!((registered.policy_opens, registry.decision(&at("a"))), (vec![], None));
    assert_eq!(refusal(&registry, "a"), Some(Refusal::Offline(at("a"))));
    assert_eq!(registry.set_grant("chat", everything()), [at("a")]);
    assert_eq!(refusal(&registry, "a"), None);
    assert_eq!(registry.next_unsettled("chat"), Some(at("a")));
}

#[test]
fn early_channels_are_dropped_if_no_grant_ever_covers_them() {
    let endings: [fn(&mut Registry); 2] = [
        |registry| drop(registry.set_grant("chat", without(Capability::ChannelsRegister))),
        |registry| registry.disconnected("chat"),
    ];
    for end in endings {
        let mut registry = Registry::default();
        registry.connected("chat", Subscription::Auto);
        update(&mut registry, json!({"id": "a"}));
        end(&mut registry);
        assert!(registry.list().is_empty() && registry.decision(&at("a")).is_none());
        assert!(matches!(registry.resolve("a", None, &[]), Err(NameError::NotFound { .. })));
    }
}

#[test]
fn channels_outlast_a_disconnect_but_not_a_reconnect() {
    let mut registry = chat(json!([{"id": "a"}]));
    let ticket = begin_open(&mut registry, "a");
    answer(&mut registry, ticket, json!({}));
    registry.disconnected("chat");
    registry.disconnected("chat");
    assert_eq!(registry.resolve("a", None, &[]), Ok(at("a")));
    assert!(!is_open(&registry, "a") && registry.generation("chat").is_none());
    connect(&mut registry, "chat", json!([{"id": "b"}]));
    assert_eq!(ids(&registry), ["chat:b"]);
    assert_eq!(registry.decision(&at("a")), Some(&by_agent(Desired::Open)));
}

#[test]
fn a_name_does_not_pass_to_another_server_while_its_own_reconnects() {
    let general = json!({"id": "a", "label": "general", "address": {"channelId": "7"}});
    let mut registry = chat(json!([general]));
    connect(&mut registry, "other", json!([{"id": "b", "label": "general (Other)"}]));
    // This attempt registers, and ends before it has a grant.
    registry.connected("chat", Subscription::Manual);
    update(&mut registry, general);
    reconnect(&mut registry);
    assert_eq!(registry.resolve_speech("#general", &[]), Ok(at("a")));
    assert_eq!((refusal(&registry, "a"), registry.list().len()), (Some(Refusal::NotBack(at("a"))), 1));
    registry.placeholder(&at("a"), Some("Acme / general"), None);
    assert_eq!(["#general", "7"].map(|name| registry.resolve_speech(name, &[])), [Ok(at("a")), Ok(at("a"))]);
    reconnect(&mut registry);
    assert_eq!(registry.resolve_speech("#general", &[]), Ok(at("a")));
    update(&mut registry, json!({"id": "c"}));
    assert_eq!(registry.resolve_speech("#general", &[]), Ok(at("a")));
    remove(&mut registry, "a");
    assert_eq!(registry.resolve_speech("#general", &[]), Ok(ChannelRef::new("other", "b")));
}

#[test]
fn a_channel_that_is_not_back_is_offered_as_a_choice_even_if_its_server_may_not_register() {
    let mut registry = chat(json!([{"id": "a"}]));
    connect(&mut registry, "other", json!([{"id": "a"}]));
    reconnect(&mut registry);
    let error = registry.resolve("a", None, &[]).unwrap_err().to_string();
    assert!(error.contains("chat:a") && error.contains("other:a"), "{error}");
    assert_eq!(registry.resolve("a", Some("chat"), &[]), Ok(at("a")));
    registry.set_grant("chat", without(mcpl_proto::Capability::ChannelsRegister));
    assert!(matches!(registry.resolve("a", None, &[]), Err(NameError::Ambiguous { total: 2, .. })));
}

#[test]
fn only_the_servers_own_word_lifts_an_inbound_declaration() {
    let ears = |id| json!({"id": id, "direction": "inbound"});
    let mut registry = chat(json!([ears("a"), ears("described"), ears("removed"), {"id": "b"}]));
    let refusal_after_push = |registry: &mut Registry, id| {
        assert!(registry.placeholder(&at(id), None, None));
        refusal(registry, id)
    };
    reconnect(&mut registry);
    assert_eq!(refusal_after_push(&mut registry, "a"), Some(Refusal::InboundOnly(at("a"))));
    assert_eq!(refusal_after_push(&mut registry, "b"), None);
    reconnect(&mut registry);
    registry.change("chat", descriptors(json!([{"id": "described"}])), &["removed".into()]);
    assert_eq!(refusal_after_push(&mut registry, "a"), Some(Refusal::InboundOnly(at("a"))));
    reconnect(&mut registry);
    assert_eq!(refusal_after_push(&mut registry, "described"), None);
    assert_eq!(refusal_after_push(&mut registry, "removed"), Some(Refusal::InboundOnly(at("removed"))));
}

#[test]
fn an_early_registration_lifts_an_inbound_declaration_only_if_the_grant_covers_it() {
    for (grant, is_lifted) in [(everything(), true), (without(mcpl_proto::Capability::ChannelsRegister), false)] {
        let mut registry = chat(json!([{"id": "a", "direction": "inbound"}, {"id": "b", "direction": "inbound"}]));
        registry.connected("chat", Subscription::Manual);
        registry.change("chat", descriptors(json!([{"id": "a"}])), &["b".into()]);
        registry.set_grant("chat", grant);
        reconnect(&mut registry);
        assert!(registry.placeholder(&at("a"), None, None) && registry.placeholder(&at("b"), None, None));
        assert_eq!(["a", "b"].map(|id| refusal(&registry, id).is_none()), [is_lifted, false]);
    }
}

#[test]
fn the_first_of_the_wanted_channels_come_in_order_with_a_count_of_all() {
    let registry =
        chat(json!([{"id": "d", "label": "Зал"}, {"id": "b"}, {"id": "c-зал"}, {"id": "a", "label": "ЗАЛ 2"}]));
    let first = |limit, text| {
        let (channels, total) = registry.first(limit, |channel| channel.mentions(text));
        (channels.iter().map(|channel| &*channel.id().channel).collect::<Vec<_>>().join(" "), total)
    };
    assert_eq!(first(2, "зал"), ("a c-зал".into(), 3));
    assert_eq!(first(3, "зал"), ("a c-зал d".into(), 3));
    assert_eq!([first(0, ""), first(1, "chat")], [(String::new(), 4), ("a".into(), 4)]);
}

#[test]
fn defaults_give_way_to_decisions() {
    use Desired::*;
    let only = |id: &str| Subscription::Only([id.to_owned()].into());
    // The subscription, `initiallyOpen` and what is stored; then the desired state, and whether it is announced.
    let cases = [
        (Subscription::Manual, false, None, Closed, false),
        (Subscription::Manual, true, None, Open, false),
        (Subscription::Auto, true, None, Open, false),
        (Subscription::Auto, false, None, Open, true),
        (only("a"), false, None, Open, true),
        (only("b"), false, None, Closed, false),
        (Subscription::Auto, true, Some(Closed), Closed, false),
        (Subscription::Auto, false, Some(Closed), Closed, false),
        (Subscription::Manual, false, Some(TunedOut), TunedOut, false),
    ];
    for (subscription, initially_open, stored, desired, announced) in cases {
        let mut registry = Registry::default();
        stored.into_iter().for_each(|stored| registry.restore(&at("a"), by_agent(stored)));
        registry.connected("chat", subscription);
        registry.set_grant("chat", everything());
        let registered = update(&mut registry, json!({"id": "a", "initiallyOpen": initially_open}));
        assert_eq!(registry.get(&at("a")).unwrap().desired(), desired);
        assert_eq!(registered.policy_opens == [at("a")], announced);
        match registry.next_step(&at("a")) {
            Step::Open(..) => assert_ne!(desired, Closed),
            Step::Close(_) => assert_eq!(stored, Some(Closed)),
            other => assert!(matches!(other, Step::Settled) && stored.is_none() && desired == Closed),
        }
    }
}

#[test]
fn a_policy_open_is_reported_once_even_across_a_restart() {
    let start = |registry: &mut Registry| {
        registry.connected("chat", Subscription::Auto);
        registry.set_grant("chat", everything());
        update(registry, json!({"id": "a"})).policy_opens
    };
    let mut registry = Registry::default();
    assert_eq!(start(&mut registry), [at("a")]);
    assert_eq!(start(&mut registry), []);
    let stored = serde_json::to_string(&registry.decision(&at("a"))).unwrap();
    assert_eq!(stored, r#"{"desired":"open","author":"policy"}"#);
    let mut restarted = Registry::default();
    restarted.restore(&at("a"), serde_json::from_str(&stored).unwrap());
    assert_eq!(start(&mut restarted), []);
}

#[test]
fn an_update_that_omits_initially_open_does_not_close_the_channel() {
    let mut registry = chat(json!([{"id": "a", "initiallyOpen": true}]));
    update(&mut registry, json!({"id": "a", "label": "Renamed"}));
    assert_eq!(registry.get(&at("a")).unwrap().desired(), Desired::Open);
}

#[test]
fn a_placeholder_is_closed_and_undeclared_until_its_server_describes_it() {
    let mut registry = Registry::default();
    registry.connected("chat", Subscription::Auto);
    registry.set_grant("chat", everything());
    let bo = mcpl_proto::Author { id: "42".into(), name: "Bo".into() };
    for (id, label, dm_with, expected) in
        [("a", Some("Hall"), None, "Hall"), ("b", None, Some(&bo), "DM: Bo"), ("c", None, None, "c")]
    {
        assert!(registry.placeholder(&at(id), label, dm_with));
        let channel = registry.get(&at(id)).unwrap();
        assert_eq!((channel.descriptor().label.as_str(), channel.descriptor().direction), (expected, None));
        assert_eq!((channel.descriptor().kind.as_str(), channel.desired()), ("chat", Desired::Closed));
    }
    assert_eq!(registry.set_grant("chat", everything()), []);
    assert_eq!(registry.resolve_speech("<@42>", &[]), Ok(at("b")));
    assert_eq!(refusal(&registry, "a"), None);
    assert_eq!(update(&mut registry, json!({"id": "a", "direction": "inbound"})).policy_opens, [at("a")]);
    assert!(!registry.placeholder(&at("a"), None, None));
    assert_eq!(["a", "b"].map(|id| registry.get(&at(id)).unwrap().is_placeholder()), [false, true]);
    assert_eq!(refusal(&registry, "a"), Some(Refusal::InboundOnly(at("a"))));
}

#[test]
fn an_id_may_be_as_long_as_the_limit() {
    for (length, accepted) in [(MAX_ID_BYTES, true), (MAX_ID_BYTES + 1, false)] {
        let registered = update(&mut chat(json!([])), json!({"id": "x".repeat(length)}));
        assert_eq!(registered.result.results[0].accepted, accepted);
    }
}

#[test]
fn a_closed_channel_is_closed_again_only_when_its_server_first_calls_it_initially_open() {
    for (before, after, closes_again) in [(false, true, true), (true, true, false), (false, false, false)] {
        let mut registry = Registry::default();
        registry.restore(&at("a"), by_agent(Desired::Closed));
        connect(&mut registry, "chat", json!([{"id": "a", "initiallyOpen": before}]));
        let ticket = expect_close(&mut registry, "a");
        answer(&mut registry, ticket, json!({"closed": true}));
        update(&mut registry, json!({"id": "a", "initiallyOpen": after}));
        assert_eq!(is_settled(&mut registry, "a"), !closes_again, "{before} then {after}");
    }
}
