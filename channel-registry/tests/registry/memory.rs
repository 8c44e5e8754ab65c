//! What outlasts a reconnect or a restart.

use crate::*;

fn restart(registry: &mut Registry) {
    Disk::default().restart(registry);
}

fn bo() -> mcpl_proto::Author {
    mcpl_proto::Author { id: "42".into(), name: "Bo".into() }
}

#[test]
fn the_stored_form_is_stable_and_holds_the_address_as_text() {
    let mut registry = chat(json!([{
        "id": "a", "type": "discord", "label": "DM: Bo", "direction": "inbound",
        "address": {"channelId": "7"}, "metadata": {"recipientId": "42", "audience": "staff", "topic": "unread"},
    }]));
    let stored = concat!(
        r#"{"status":"described","description":{"type":"discord","label":"DM: Bo","address":"{\"channelId\":\"7\"}","#,
        r#""platformId":"7","recipient":{"id":"42","name":"Bo"},"group":"staff"},"inboundOnly":true,"private":true}"#,
    );
    let changed = registry.take_changed();
    assert_eq!(serde_json::to_string(&changed[0].1).unwrap(), stored);
    assert_eq!(changed, [(at("a"), serde_json::from_str(stored).unwrap())]);
}

#[test]
fn only_changes_are_handed_out() {
    let channels = json!([{"id": "a", "label": "Hall"}, {"id": "b"}]);
    let say_it_all = |registry: &mut Registry| {
        connect(registry, "chat", channels.clone());
        registry.placeholder(&at("dm"), None, Some(&bo()));
        registry.mark_private(&at("dm"));
        registry.set_parent(&at("dm"), "a");
    };
    let mut registry = Registry::default();
    say_it_all(&mut registry);
    restart(&mut registry);
    say_it_all(&mut registry);
    say_it_all(&mut registry);
    assert_eq!(registry.take_changed(), []);
    registry.change("chat", descriptors(json!([{"id": "a", "label": "Porch"}])), &["b".into(), "unknown".into()]);
    let changed: Vec<_> = registry.take_changed().into_iter().map(|(id, known)| (id, known.is_some())).collect();
    assert_eq!(changed, [(at("a"), true), (at("b"), false)]);
}

#[test]
fn an_inbound_declaration_outlasts_a_restart_even_if_an_open_brought_it() {
    let mut registry = chat(json!([{"id": "a", "direction": "inbound"}, {"id": "b"}]));
    let ticket = begin_open(&mut registry, "b");
    answer(&mut registry, ticket, json!({"channel": {"direction": "inbound"}}));
    restart(&mut registry);
    reconnect(&mut registry);
    for id in ["a", "b"] {
        assert!(registry.placeholder(&at(id), None, None));
        assert_eq!(refusal(&registry, id), Some(Refusal::InboundOnly(at(id))));
        update(&mut registry, json!({"id": id}));
        assert_eq!(refusal(&registry, id), None);
    }
}

#[test]
fn a_name_is_held_while_its_server_starts_slowly_and_registers_in_parts() {
    let mut registry = chat(json!([{"id": "a", "label": "general"}]));
    restart(&mut registry);
    connect(&mut registry, "other", json!([{"id": "b", "label": "general"}]));
    let is_ambiguous = |registry: &Registry| {
        matches!(registry.resolve_speech("#general", &[]), Err(NameError::Ambiguous { total: 2, .. }))
    };
    assert!(is_ambiguous(&registry));
    assert_eq!(refusal(&registry, "a"), Some(Refusal::Offline(at("a"))));
    connect(&mut registry, "chat", json!([{"id": "first part"}]));
    assert!(is_ambiguous(&registry));
    assert_eq!(refusal(&registry, "a"), Some(Refusal::NotBack(at("a"))));
    remove(&mut registry, "a");
    assert_eq!(registry.resolve_speech("#general", &[]), Ok(ChannelRef::new("other", "b")));
}

#[test]
fn a_remembered_name_gives_way_to_a_registered_channel_of_its_own_server() {
    let mut registry = chat(json!([{"id": "old", "label": "general"}]));
    registry.placeholder(&at("pushed"), Some("general"), None);
    registry.placeholder(&at("thread"), Some("ops"), None);
    restart(&mut registry);
    connect(&mut registry, "chat", json!([{"id": "new", "label": "general"}, {"id": "ops", "label": "ops (Town)"}]));
    assert_eq!(["#general", "#ops"].map(|name| registry.resolve_speech(name, &[])), [Ok(at("new")), Ok(at("ops"))]);
    registry.placeholder(&at("pushed"), None, None);
    assert!(matches!(registry.resolve_speech("#general", &[]), Err(NameError::Ambiguous { total: 2, .. })));
}

#[test]
fn channels_that_pushes_brought_are_usable_with_the_next_grant() {
    let interruptions: [fn(&mut Registry); 2] = [restart, |registry| registry.disconnected("chat")];
    for interrupt in interruptions {
        let mut registry = chat(json!([{"id": "room"}, {"id": "x:dm:described"}, {"id": "x:dm:unpushed"}]));
        registry.placeholder(&at("dm"), None, Some(&bo()));
        for id in ["thread", "room", "x:dm:described"] {
            registry.placeholder(&at(id), None, None);
        }
        interrupt(&mut registry);
        registry.connected("chat", Subscription::Manual);
        assert_eq!(refusal(&registry, "dm"), Some(Refusal::Offline(at("dm"))));
        registry.set_grant("chat", everything());
        assert_eq!(["dm", "thread", "x:dm:described"].map(|id| refusal(&registry, id)), [None, None, None]);
        assert_eq!(registry.resolve_speech("@bo", &[]), Ok(at("dm")));
        for id in ["room", "x:dm:unpushed"] {
            assert_eq!(refusal(&registry, id), Some(Refusal::NotBack(at(id))));
        }
    }
}

#[test]
fn a_later_push_fills_in_a_placeholder_and_takes_nothing_away() {
    let mut registry = chat(json!([]));
    registry.placeholder(&at("a"), None, None);
    assert!(!registry.placeholder(&at("a"), None, Some(&bo())));
    registry.placeholder(&at("a"), None, None);
    assert_eq!(registry.get(&at("a")).unwrap().descriptor().label, "DM: Bo");
    assert_eq!(registry.resolve_speech("<@42>", &[]), Ok(at("a")));
}

#[test]
fn records_are_bounded_and_leave_room_to_register() {
    let known = |text| serde_json::from_str::<Known>(text).unwrap();
    let pushed = known(r#"{"status":"pushed"}"#);
    let mut registry = Registry::default();
    registry.remember(&at("private"), known(r#"{"status":"pushed","private":true}"#));
    for number in 0..MAX_RECORDS {
        registry.remember(&at(&number.to_string()), pushed.clone());
    }
    let deleted = registry.take_changed();
    assert!(deleted.contains(&(at("0"), None)));
    assert_eq!(registry.known("chat").count(), MAX_RECORDS + 1 - deleted.len());
    assert_eq!(registry.with_bare_id("chat", "0"), []);
    connect(&mut registry, "chat", json!([{"id": "a"}]));
    let newest = (MAX_RECORDS - 1).to_string();
    assert_eq!(["a", "private", &newest].map(|id| refusal(&registry, id)), [None, None, None]);
}
