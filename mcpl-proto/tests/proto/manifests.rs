use mcpl_proto::*;
use serde_json::{Value, json};

fn manifest(raw: Value) -> Manifest {
    Manifest::new(raw, true)
}

#[test]
fn a_handshake_gives_the_manifest_and_whether_there_are_tools() {
    let raw = json!({"version": "0.5", "revision": "r1"});
    for (tools, has_tools) in [(json!({}), true), (json!(true), true), (json!(false), false), (Value::Null, false)] {
        let capabilities = json!({"tools": tools, "experimental": {"mcpl": raw}});
        let read = Manifest::from_handshake(&InitializeResult { capabilities, ..Default::default() });
        assert_eq!(read.advertises(Capability::Tools), has_tools);
        assert_eq!((read.raw(), read.version(), read.revision()), (&raw, Some("0.5"), Some("r1")));
        assert!(read.is_mcpl() && read.digest() == digest(&raw));
    }
    assert!(!Manifest::from_handshake(&InitializeResult::default()).is_mcpl());
}

#[test]
fn only_a_version_below_the_fifth_predates_the_policy_exchange() {
    for (version, predates) in [("0.4", true), ("0.4.1", true), ("0.5-draft", false), ("0.10", false), ("1.0", false)] {
        assert_eq!(manifest(json!({"version": version})).predates_policy(), predates, "{version}");
    }
}

#[test]
fn a_version_is_hashed_as_it_came() {
    assert!(digest(&json!({"version": {"not an identifier": 1}})).is_ok());
}

#[test]
fn a_change_is_receipted_by_what_it_does_to_the_grant() {
    let sets = json!({"alarms": {"uses": ["pushEvents"]}, "facts": {"uses": ["modelInfo"]}});
    let old = manifest(json!({"pushEvents": true, "featureSets": sets}));
    let new = manifest(json!({"modelInfo": true, "featureSets": sets}));
    let expected = [
        Impact::CapabilityRevoked("pushEvents"),
        Impact::CapabilityExpansionPending("modelInfo"),
        Impact::FeatureDegraded("alarms".into()),
        Impact::FeatureRestored("facts".into()),
    ];
    assert_eq!(Policy::default().impacts(&old, &new, false), expected);
}

#[test]
fn a_grant_without_mcpl_keeps_only_tools() {
    let grant: Grant = [Capability::Tools, Capability::ChannelsPublish, Capability::Tools].into_iter().collect();
    assert_eq!(Vec::from_iter(grant.tools_only().capabilities()), [Capability::Tools]);
    assert!(!grant.is_legacy() && format!("{grant:?}").contains("ChannelsPublish"));
}
