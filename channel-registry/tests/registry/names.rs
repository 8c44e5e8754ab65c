use crate::*;

fn town() -> Registry {
    chat(json!([
        {"id": "g:1", "label": "#General (Town)", "address": {"channelId": "1001"}},
        {"id": "g:2", "label": "Ops"},
        {"id": "g:3", "label": "ops (archive)"},
        {"id": "g:4", "label": "1001"},
        {"id": "g:5", "label": "g:1"},
        {"id": "g:6", "label": "@Cy", "metadata": {"recipientId": "9", "recipientName": "Cy"}},
        {"id": "d1", "label": "x", "metadata": {"channelType": "dm", "recipientId": "7", "recipientName": "Bo Lind"}},
        {"id": "d2", "label": "DM: Émile"},
        {"id": "x:dm:3", "metadata": {"recipientId": "8"}},
    ]))
}

fn names(error: &NameError) -> Vec<&str> {
    error.candidates().iter().filter_map(|candidate| candidate.name.as_deref()).collect()
}

#[test]
fn the_first_step_with_a_match_decides_a_speech_target() {
    let registry = town();
    let cases = [
        ("g:1", Some("g:1")),
        ("chat:g:1", Some("g:1")),
        ("1001", Some("g:1")),
        ("#1001", Some("g:4")),
        ("<@7>", Some("d1")),
        ("<@!7>", Some("d1")),
        ("<@8>", Some("x:dm:3")),
        ("@BO LIND", Some("d1")),
        ("@émile", Some("d2")),
        ("#OPS", Some("g:2")),
        ("general (town)", Some("g:1")),
        ("#general", Some("g:1")),
        ("@Bo", None),
        ("@Cy", None),
        ("<@9>", None),
        ("#", None),
        ("", None),
    ];
    for (target, expected) in cases {
        assert_eq!(registry.resolve_speech(target, &[]).ok(), expected.map(at), "{target}");
    }
}

#[test]
fn tools_take_ids_only_and_a_server_selects_its_own_pair() {
    let mut registry = town();
    connect(&mut registry, "other", json!([{"id": "g:1"}]));
    assert!(registry.resolve("#ops", None, &[]).is_err());
    assert_eq!(registry.resolve("g:2", None, &[]), Ok(at("g:2")));
    assert_eq!(registry.resolve("chat:g:1", None, &[]), Ok(at("g:1")));
    assert_eq!(registry.resolve("g:1", Some("other"), &[at("g:1")]), Ok(ChannelRef::new("other", "g:1")));
    assert!(matches!(registry.resolve("g:2", Some("other"), &[]), Err(NameError::NotFound { .. })));
}

#[test]
fn a_shared_id_lists_each_channel_by_name_or_by_pair_and_marks_the_inbound_one() {
    let mut registry = chat(json!([{"id": "a", "label": "Feed", "direction": "inbound"}]));
    connect(&mut registry, "other", json!([{"id": "a", "label": "Hall"}]));
    let error = registry.resolve("a", None, &[]).unwrap_err();
    let lead = r#""a" is ambiguous: it matches 2 channels. Name one of: "#;
    let feed = r#"("Feed", inbound-only: takes no speech)"#;
    assert_eq!(error.to_string(), format!(r#"{lead}chat:a {feed}; other:a ("Hall")"#));
    assert_eq!(
        error.with_pairs(),
        format!(r#"{lead}channelId "a" with serverId "chat" {feed}; channelId "a" with serverId "other" ("Hall")"#)
    );
}

#[test]
fn a_qualified_name_that_two_channels_could_mean_is_never_guessed() {
    let mut registry = chat(json!([{"id": "a:b", "label": "First"}]));
    connect(&mut registry, "chat:a", json!([{"id": "b"}]));
    assert_eq!(names(&registry.resolve("chat:a:b", None, &[]).unwrap_err()), ["a:b", "b"]);
    connect(&mut registry, "other", json!([{"id": "a:b"}]));
    assert_eq!(registry.name_of(&at("a:b")).as_deref(), Some("#first"));
}

#[test]
fn error_texts_stay_small_whatever_the_server_or_the_model_wrote() {
    let label = "long ".repeat(1000);
    let registry = chat((0..50).map(|n| json!({"id": n.to_string(), "label": label})).collect());
    let ambiguous = registry.resolve_speech(&label, &[]).unwrap_err();
    assert!(ambiguous.to_string().ends_with("; and 40 more"));
    let unknown = registry.resolve_speech(&"longer ".repeat(1000), &[]).unwrap_err();
    assert_eq!(unknown.candidates().len(), 5);
    assert!(ambiguous.to_string().len() < 2000 && unknown.to_string().len() < 2000);
}

#[test]
fn a_near_miss_is_suggested_and_not_taken() {
    let registry = town();
    for (target, similar) in [("#genral", vec!["g:1"]), ("@lind", vec!["d1"]), ("#zzz", vec![])] {
        assert_eq!(names(&registry.resolve_speech(target, &[]).unwrap_err()), similar, "{target}");
    }
}

#[test]
fn a_turns_own_channel_keeps_its_id() {
    let mut registry = chat(json!([{"id": "a"}]));
    connect(&mut registry, "other", json!([{"id": "a"}]));
    let own = [at("a"), at("a")];
    assert_eq!(registry.resolve("a", None, &own), Ok(at("a")));
    let both = [at("a"), ChannelRef::new("other", "a")];
    assert_eq!(names(&registry.resolve_speech("a", &both).unwrap_err()), ["chat:a", "other:a"]);
    remove(&mut registry, "a");
    assert_eq!(registry.resolve_speech("a", &own), Err(NameError::Dropped(at("a"))));
    assert_eq!(registry.resolve("a", Some("chat"), &own), Err(NameError::Dropped(at("a"))));
    assert_eq!(names(&registry.resolve("a", None, &both).unwrap_err()), ["other:a"]);
}

#[test]
fn an_inbound_only_channel_holds_its_label_but_resolves_for_reading_only() {
    let registry =
        chat(json!([{"id": "a", "label": "news", "direction": "inbound"}, {"id": "b", "label": "news (chat)"}]));
    assert_eq!(registry.resolve_speech("#news", &[]), Err(NameError::InboundOnly(at("a"))));
    assert_eq!(registry.resolve_reading("#news", &[]), Ok(at("a")));
    assert_eq!(registry.resolve("a", None, &[]), Ok(at("a")));
}

#[test]
fn a_suggested_name_is_one_token_that_resolves_back() {
    let mut registry = chat(json!([{"id": "solo"}, {"id": "shared"}, {"id": "two words\u{a0}"}]));
    connect(&mut registry, "other", json!([{"id": "shared"}]));
    for (id, name) in [("solo", "solo"), ("shared", "chat:shared"), ("two words\u{a0}", "chat:two%20words%C2%A0")] {
        assert_eq!(registry.name_of(&at(id)).as_deref(), Some(name));
        assert_eq!(registry.resolve(name, None, &[]), Ok(at(id)));
    }
}

#[test]
fn old_names_go_with_a_rename_or_a_removal() {
    let mut registry = chat(json!([{"id": "a", "label": "hall"}, {"id": "b", "label": "hall"}]));
    update(&mut registry, json!({"id": "a", "label": "porch"}));
    assert_eq!(registry.resolve_speech("#hall", &[]), Ok(at("b")));
    remove(&mut registry, "b");
    assert_eq!(registry.resolve_speech("#hall", &[]).unwrap_err().to_string(), r##"no channel matches "#hall""##);
}

#[test]
fn a_list_that_names_every_candidate_counts_no_more() {
    let registry = chat((0..10).map(|n| json!({"id": n.to_string(), "label": "Hall"})).collect());
    assert!(!registry.resolve_speech("Hall", &[]).unwrap_err().to_string().contains("more"));
}
