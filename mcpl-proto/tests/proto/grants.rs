use mcpl_proto::Capability::{
    ChannelsIncoming, ChannelsPublish, HookObserve, InferenceStreaming, InjectAfterUser, InjectBeforeUser,
    InjectSystem, PushEvents,
};
use mcpl_proto::*;
use serde_json::{Value, json, to_value};

fn manifest(raw: Value) -> Manifest {
    Manifest::new(raw, false)
}

fn names(list: &str) -> Vec<String> {
    list.split_whitespace().map(String::from).collect()
}

fn granted(policy: &Policy, raw: Value) -> Vec<Capability> {
    policy.grant(&manifest(raw)).capabilities().collect()
}

#[test]
fn capabilities_are_listed_in_path_order() {
    assert!(Capability::ALL.is_sorted_by(|a, b| a.path() < b.path()));
}

#[test]
fn only_true_advertises_and_it_covers_what_is_below() {
    let cases: [(Value, &[Capability]); 5] = [
        (json!({ "tools": true, "pushEvents": 1, "modelInfo": {}, "channels": false }), &[]),
        (json!({ "channels": { "publish": true, "observe": true, "typing": null } }), &[ChannelsPublish]),
        (
            json!({ "contextHooks": { "beforeInference": { "inject": true } } }),
            &[InjectAfterUser, InjectBeforeUser, InjectSystem],
        ),
        (json!({ "inferenceRequest": {} }), &[Capability::InferenceRequest]),
        (json!({ "inferenceRequest": true }), &[Capability::InferenceRequest, InferenceStreaming]),
    ];
    for (raw, expected) in cases {
        let manifest = manifest(raw);
        assert_eq!(Vec::from_iter(Capability::ALL.into_iter().filter(|&path| manifest.advertises(path))), expected);
    }
}

#[test]
fn risky_capabilities_need_naming_and_denial_wins() {
    let raw = json!({ "contextHooks": true, "inferenceRequest": true });
    let cases: [(&str, &str, &[Capability]); 5] = [
        ("", "", &[InjectAfterUser, InjectBeforeUser]),
        ("contextHooks contextHooks.*", "", &[InjectAfterUser, InjectBeforeUser]),
        ("contextHooks.beforeInference.*", "", &[InjectAfterUser, InjectBeforeUser, HookObserve]),
        ("*.*.inject.system", "*.*.*.afterUser", &[InjectBeforeUser, InjectSystem]),
        ("inferenceRequest *.*.observe", "contextHooks", &[Capability::InferenceRequest, InferenceStreaming]),
    ];
    for (enabled, disabled, expected) in cases {
        let policy = Policy {
            enabled_capabilities: names(enabled),
            disabled_capabilities: names(disabled),
            ..Policy::default()
        };
        assert_eq!(granted(&policy, raw.clone()), expected, "{enabled} / {disabled}");
    }
    assert_eq!(Policy::default().withheld(&manifest(raw)), [InjectSystem, HookObserve, Capability::InferenceRequest]);
}

#[test]
fn feature_sets_are_judged_by_their_uses_unless_the_server_is_legacy() {
    let manifest = manifest(json!({ "pushEvents": true, "modelInfo": true, "featureSets": [
        { "name": "good", "uses": ["pushEvents"] },
        { "name": "silent", "uses": ["modelInfo"] },
        { "name": "needy", "uses": ["pushEvents", "tools"] },
        { "name": "odd", "uses": ["pushEvents", "telepathy"] },
        { "name": "empty", "uses": [] },
        { "name": "muted.a", "uses": ["pushEvents"] },
    ]}));
    let policy = Policy { disabled_feature_sets: names("muted.*"), ..Policy::default() };
    let refusal = |grant: Grant, name| grant.admit_feature(name, PushEvents).err().and_then(|error| error.code);
    let (off, unknown) = (Some(code::FEATURE_SET_NOT_ENABLED), Some(code::UNKNOWN_FEATURE_SET));
    for (name, modern, legacy) in [
        ("good", None, None),
        ("silent", off, None),
        ("needy", off, None),
        ("odd", off, None),
        ("empty", off, None),
        ("muted.a", off, off),
        ("undeclared", unknown, unknown),
    ] {
        assert_eq!(
            (refusal(policy.grant(&manifest), name), refusal(policy.legacy_grant(&manifest), name)),
            (modern, legacy),
            "{name}"
        );
    }
    assert_eq!(refusal(Grant::default(), "good"), Some(code::CAPABILITY_DENIED));
}

#[test]
fn a_legacy_grant_reads_observe_as_incoming_and_never_streams() {
    let grant =
        Policy::default().legacy_grant(&manifest(json!({ "channels": { "observe": true, "streaming": true } })));
    assert!(grant.is_legacy());
    assert_eq!(Vec::from_iter(grant.capabilities()), [ChannelsIncoming]);
}

#[test]
fn the_update_names_enabled_sets_only_if_the_operator_chose() {
    let manifest =
        manifest(json!({ "pushEvents": true, "modelInfo": true, "featureSets": { "a": { "uses": ["pushEvents"] } } }));
    let mut policy = Policy { disabled_capabilities: names("modelInfo"), ..Policy::default() };
    let mut expected = json!({ "effectiveCapabilities": ["pushEvents"], "deniedCapabilities": ["modelInfo"] });
    assert_eq!(to_value(policy.update(&manifest)).unwrap(), expected);
    policy.enabled_feature_sets = Some(Vec::new());
    (expected["enabled"], expected["disabled"]) = (json!([]), json!(["a"]));
    assert_eq!(to_value(policy.update(&manifest)).unwrap(), expected);
}

#[test]
fn an_intersection_admits_only_what_both_grants_do() {
    let declarations = [json!(null), json!(["pushEvents"]), json!(["modelInfo"]), json!(["pushEvents", "modelInfo"])];
    let mut grants = Vec::new();
    for (uses, model_info, disabled) in
        declarations.iter().flat_map(|uses| [(uses, true, ""), (uses, false, ""), (uses, true, "a")])
    {
        let raw = json!({ "pushEvents": true, "modelInfo": model_info, "featureSets": { "a": { "uses": uses } } });
        grants.push(Policy { disabled_feature_sets: names(disabled), ..Policy::default() }.grant(&manifest(raw)));
    }
    let admits = |grant: &Grant| grant.admit_feature("a", PushEvents).is_ok();
    for old in &grants {
        assert_eq!(&old.intersection(old), old);
        for new in &grants {
            assert_eq!(admits(&old.intersection(new)), admits(old) && admits(new), "{old:?} then {new:?}");
        }
    }
}

#[test]
fn a_diff_names_each_change() {
    let old = json!({ "pushEvents": true, "featureSets": { "gone": {}, "edited": { "uses": [] }, "retagged": {} } });
    let new =
        json!({ "modelInfo": true, "featureSets": { "new": {}, "edited": {}, "retagged": { "tagOntology": {} } } });
    let expected = ManifestDiff {
        added_capabilities: vec![Capability::ModelInfo],
        removed_capabilities: vec![PushEvents],
        added_feature_sets: names("new"),
        removed_feature_sets: names("gone"),
        changed_feature_sets: names("edited"),
        changed_ontologies: names("retagged"),
    };
    assert_eq!(manifest(old).diff(&manifest(new)), expected);
}

#[test]
fn a_digest_ignores_the_revision_and_set_order_but_refuses_odd_identifiers() {
    let with_uses = |uses: Value| json!({ "featureSets": { "a": { "uses": uses } } });
    let mut shuffled = with_uses(json!(["tools", "modelInfo", "tools"]));
    shuffled["revision"] = json!("stale");
    assert_eq!(digest(&shuffled).unwrap(), digest(&with_uses(json!(["modelInfo", "tools"]))).unwrap());
    assert_ne!(digest(&shuffled), digest(&with_uses(json!(["tools"]))));
    assert_eq!(digest(&with_uses(json!(["a b"]))), Err(DigestError::IdentifierCharset("a b".into())));
}
