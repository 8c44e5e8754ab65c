//! The facts from which audiences are derived.

use crate::*;

fn is_private(registry: &Registry, id: &str) -> bool {
    registry.privacy(&at(id)).unwrap().is_private
}

fn parent<'a>(registry: &'a Registry, id: &str) -> Option<&'a str> {
    registry.privacy(&at(id)).unwrap().parent
}

fn ids(found: Vec<ChannelRef>) -> String {
    assert!(found.iter().all(|id| &*id.server == "chat"));
    found.iter().map(|id| &*id.channel).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_servers_way_of_saying_direct_is_understood() {
    let cases = [
        (json!({"id": "a", "metadata": {"channelType": "dm"}}), true),
        (json!({"id": "a", "metadata": {"kind": "group_dm"}}), true),
        (json!({"id": "a", "metadata": {"kind": "saved"}}), true),
        (json!({"id": "a", "metadata": {"private": true}}), true),
        (json!({"id": "a", "address": {"dm": true}}), true),
        (json!({"id": "a", "label": "Group DM: bo, cy (Acme)"}), true),
        (json!({"id": "a", "type": "portal", "label": "#7 (dm)"}), true),
        (json!({"id": "zulip:dm:7+42"}), true),
        (json!({"id": "a", "type": "discord", "label": "#general (dm)"}), false),
        (json!({"id": "a", "metadata": {"kind": "group", "private": false}}), false),
        (json!({"id": "a", "metadata": ["dm"], "address": "dm"}), false),
    ];
    for (descriptor, expected) in cases {
        let registry = chat(json!([descriptor]));
        assert_eq!(is_private(&registry, descriptor["id"].as_str().unwrap()), expected, "{descriptor}");
    }
}

#[test]
fn a_channel_stays_private_whatever_its_server_says_later() {
    let mut registry = chat(json!([{"id": "direct", "label": "DM: Bo"}, {"id": "marked"}]));
    registry.mark_private(&at("marked"));
    registry.mark_private(&at("unregistered"));
    assert!(registry.resolve("unregistered", None, &[]).is_err());
    let mut disk = Disk::default();
    for id in ["direct", "marked", "unregistered"] {
        update(&mut registry, json!({"id": id}));
        assert!(is_private(&registry, id));
        remove(&mut registry, id);
        assert_eq!(refusal(&registry, id), Some(Refusal::Removed(at(id))));
        disk.restart(&mut registry);
        connect(&mut registry, "chat", json!([{"id": id}]));
        assert!(is_private(&registry, id));
    }
}

#[test]
fn a_described_channel_keeps_its_facts_when_a_push_comes_before_its_registration() {
    let mut registry = chat(json!([{"id": "a", "metadata": {"audience": "staff"}}]));
    Disk::default().restart(&mut registry);
    let staff = Privacy { is_private: false, group: Some("staff"), parent: None, is_placeholder: false };
    assert_eq!((registry.privacy(&at("a")), registry.grant("chat")), (Some(staff), None));
    reconnect(&mut registry);
    assert_eq!((registry.privacy(&at("b")), registry.grant("chat")), (None, Some(&everything())));
    registry.placeholder(&at("a"), None, None);
    registry.placeholder(&at("b"), None, None);
    assert_eq!(registry.privacy(&at("a")), Some(staff));
    assert_eq!(registry.privacy(&at("b")), Some(Privacy { group: None, is_placeholder: true, ..staff }));
}

#[test]
fn a_parent_is_exactly_one_other_known_channel_and_no_category() {
    let mut registry = chat(json!([
        {"id": "g:1"}, {"id": "g:2"}, {"id": "h:2"}, {"id": "g:3", "metadata": {"channelType": "category"}},
    ]));
    let cases = [
        (json!("g:1"), Some("g:1")),
        (json!("1"), Some("g:1")),
        (json!(1), Some("g:1")),
        (json!("2"), None),
        (json!("3"), None),
        (json!("404"), None),
        (json!("g:9"), None),
    ];
    for (named, expected) in cases {
        update(&mut registry, json!({"id": "g:9", "metadata": {"parentId": named}}));
        assert_eq!(parent(&registry, "g:9"), expected, "{named}");
    }
}

#[test]
fn a_pushed_parent_is_remembered_and_may_be_registered_later() {
    let mut registry = chat(json!([]));
    registry.placeholder(&at("thread"), None, None);
    registry.set_parent(&at("thread"), "1");
    assert_eq!(parent(&registry, "thread"), None);
    update(&mut registry, json!({"id": "g:1"}));
    Disk::default().restart(&mut registry);
    assert_eq!(parent(&registry, "thread"), Some("g:1"));
}

#[test]
fn lookups_give_every_match_of_one_server_whether_registered_remembered_or_removed() {
    let channels = json!([
        {"id": "g:1", "label": "#Ops (Town)", "address": {"channelId": "1001"}, "metadata": {"private": true}},
        {"id": "g:2", "label": "ops", "address": {"stream_id": 1}, "metadata": {"private": true}},
        {"id": "d1", "label": "DM: @bo (Acme)", "address": {"userId": "U7"}},
        {"id": "t:dm:8", "address": {"peerId": 8}, "metadata": {"username": "Bo"}},
    ]);
    let check = |registry: &Registry| {
        for (id, expected) in [("1", "g:1 g:2"), ("g:1", "g:1"), ("1001", "g:1"), ("ops", ""), ("", "")] {
            assert_eq!(ids(registry.with_bare_id("chat", id)), expected, "{id}");
        }
        for (text, expected) in [
            ("#OPS", "g:1 g:2"),
            ("ops (town)", "g:1"),
            ("chat:g:2", "g:2"),
            ("<#1001>", "g:1"),
            ("2", "g:2"),
            ("other:g:2", ""),
        ] {
            assert_eq!(ids(registry.named_by("chat", text)), expected, "{text}");
        }
        for (person, expected) in [("U7", "d1"), ("<@8>", "t:dm:8"), ("@BO", "d1 t:dm:8"), ("bo", "d1 t:dm:8")] {
            assert_eq!(ids(registry.direct_with("chat", person)), expected, "{person}");
        }
        assert_eq!(registry.known("chat").count(), 4);
    };
    let mut registry = chat(channels.clone());
    connect(&mut registry, "other", channels);
    check(&registry);
    Disk::default().restart(&mut registry);
    check(&registry);
    reconnect(&mut registry);
    registry.change("chat", [], &["g:1", "g:2", "d1", "t:dm:8"].map(String::from));
    check(&registry);
}
