//! No manifest is granted more than it advertises and the operator allows, even while it changes.
#![no_main]

use arbitrary::{Result, Unstructured};
use mcpl_proto::{Capability, Impact, Manifest, ManifestDiff, Policy};

const MANIFEST: &str = r#"{"version":@,"channels":@,"pushEvents":@,"inferenceRequest":@,"contextHooks":@,
    "featureSets":@,"revision":@}"#;
#[rustfmt::skip]
const VALUES: &[&str] = &[
    "null", "true", "false", "1.5", "[@,@]", "[@]", r#""0.4""#, r#""0.5""#, r#""pushEvents""#, r#""channels.publish""#,
    r#""channels.streaming""#, r#""a""#, r#"{"publish":@,"streaming":@,"observe":@}"#, r#"{"a":@,"b":@}"#,
    r#"{"beforeInference":{"observe":@,"inject":@}}"#, r#"{"name":@,"uses":[@]}"#, r#"{"uses":@,"tagOntology":@}"#,
    r#"{"coreTags":@,"tags":@,"keyed":@,"suggestedTreatment":@}"#, r#"{"facet":@,"implies":@,"values":@,"tagsAny":@}"#,
];
#[rustfmt::skip]
const PATTERNS: &[&str] = &[
    "*", "*.*", "", "a", "channels", "channels.publish", "pushEvents", "inferenceRequest", "contextHooks",
    "contextHooks.*.observe", "contextHooks.beforeInference.inject.*",
];

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(&mut Unstructured::new(bytes)).ok();
});

fn check(input: &mut Unstructured) -> Result<()> {
    let policy = Policy {
        enabled_capabilities: patterns(input)?,
        disabled_capabilities: patterns(input)?,
        enabled_feature_sets: input.arbitrary::<bool>()?.then_some(patterns(input)?),
        disabled_feature_sets: patterns(input)?,
        strict: false,
    };
    let (old, new) = (manifest(input)?, manifest(input)?);
    let (before, after, legacy) = (policy.grant(&old), policy.grant(&new), policy.legacy_grant(&old));
    let (between, impacts) = (before.intersection(&after), policy.impacts(&old, &new, false));

    for capability in Capability::ALL {
        let disabled = policy.disabled_capabilities.iter().any(|pattern| capability.is_within(pattern));
        let named = policy.enabled_capabilities.iter().any(|pattern| capability.matches(pattern));
        let permitted = !disabled && (named || !capability.is_opt_in());
        assert!(!before.allows(capability) || (permitted && old.advertises(capability)), "{capability}");
        assert!(!legacy.allows(capability) || (permitted && capability != Capability::ChannelsStreaming));
        assert_eq!(between.allows(capability), before.allows(capability) && after.allows(capability));
        let revoked = impacts.contains(&Impact::CapabilityRevoked(capability.path()));
        assert_eq!(revoked, before.allows(capability) && !after.allows(capability));
        for name in old.feature_sets().into_keys().chain(new.feature_sets().into_keys()) {
            let [before, after, between] =
                [&before, &after, &between].map(|grant| grant.admit_feature(name, capability).is_ok());
            assert_eq!(between, before && after, "{name} using {capability}");
        }
    }
    assert!(policy.update(&old).effective_capabilities.into_iter().eq(before.capabilities().map(Capability::path)));
    assert_eq!(old.diff(&old), ManifestDiff::default());

    let mut revised = old.raw().clone();
    revised["revision"] = "another".into();
    assert_eq!(Manifest::new(revised, false).digest(), old.digest());
    Ok(())
}

fn manifest(input: &mut Unstructured) -> Result<Manifest> {
    let json = serde_json::from_str(&fuzz::fill(input, MANIFEST, VALUES)?);
    Ok(Manifest::new(json.map_err(|_| arbitrary::Error::IncorrectFormat)?, input.arbitrary()?))
}

fn patterns(input: &mut Unstructured) -> Result<Vec<String>> {
    (0..input.int_in_range(0..=2)?).map(|_| Ok((*input.choose(PATTERNS)?).to_owned())).collect()
}
