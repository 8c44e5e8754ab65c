//! The operator's choices, and the grant that they make of a manifest.

use serde_json::Value;
use wildmatch::WildMatch;

use crate::grant::FeatureSet;
use crate::{Capability, FeatureSetOff, Grant, Manifest, PolicyUpdate};

/// What the operator lets one server do. Denial always wins.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Policy {
    /// Turns on [opt-in](Capability::is_opt_in) capabilities. `*` is exactly one segment.
    pub enabled_capabilities: Vec<String>,
    /// Turns off these paths and everything below them.
    pub disabled_capabilities: Vec<String>,
    /// When present, only matching sets are on. `*` is any text.
    pub enabled_feature_sets: Option<Vec<String>>,
    /// Matching sets are off.
    pub disabled_feature_sets: Vec<String>,
    /// A server that predates the policy exchange gets only tools.
    pub strict: bool,
}

impl Policy {
    /// The grant to offer a server with this manifest.
    pub fn grant(&self, manifest: &Manifest) -> Grant {
        self.grant_of(manifest, |capability| manifest.advertises(capability))
    }

    /// The grant of a server that predates the policy exchange, when `channels.incoming` was `channels.observe`.
    pub fn legacy_grant(&self, manifest: &Manifest) -> Grant {
        let observes = manifest.advertises_path("channels.observe");
        let advertised = |path| manifest.advertises(path) || (observes && path == Capability::ChannelsIncoming);
        self.grant_of(manifest, advertised).into_legacy()
    }

    /// The params of the `featureSets/update` that offers [`Self::grant`].
    pub fn update(&self, manifest: &Manifest) -> PolicyUpdate {
        let grant = self.grant(manifest);
        let denied = Capability::ALL.into_iter().filter(|&path| manifest.advertises(path) && !grant.allows(path));
        let sets = |selected: bool| {
            let sets =
                grant.feature_sets().filter(|(_, state)| selected != (*state == Err(FeatureSetOff::NotSelected)));
            sets.map(|(name, _)| name.to_owned()).collect::<Vec<_>>()
        };
        PolicyUpdate {
            effective_capabilities: grant.capabilities().map(|path| path.to_string()).collect(),
            denied_capabilities: denied.map(|path| path.to_string()).collect(),
            enabled: self.enabled_feature_sets.is_some().then(|| sets(true)),
            disabled: Some(sets(false)).filter(|names| !names.is_empty()),
        }
    }

    /// The advertised capabilities that are off only because the operator has not named them.
    pub fn withheld(&self, manifest: &Manifest) -> Vec<Capability> {
        let is_withheld = |&path: &Capability| manifest.advertises(path) && !self.enables(path) && !self.disables(path);
        Capability::ALL.into_iter().filter(is_withheld).collect()
    }

    fn grant_of(&self, manifest: &Manifest, advertised: impl Fn(Capability) -> bool) -> Grant {
        let sets = manifest.feature_sets().into_iter();
        let sets =
            sets.map(|(name, set)| (name.to_owned(), FeatureSet { uses: uses(set), selected: self.selects(name) }));
        let granted = Capability::ALL.into_iter().filter(|&path| advertised(path) && self.permits(path));
        granted.collect::<Grant>().with_feature_sets(sets.collect())
    }

    fn permits(&self, capability: Capability) -> bool {
        let parent_is_permitted =
            capability != Capability::InferenceStreaming || self.permits(Capability::InferenceRequest);
        parent_is_permitted && self.enables(capability) && !self.disables(capability)
    }

    fn enables(&self, capability: Capability) -> bool {
        !capability.is_opt_in() || self.enabled_capabilities.iter().any(|pattern| capability.matches(pattern))
    }

    fn disables(&self, capability: Capability) -> bool {
        self.disabled_capabilities.iter().any(|pattern| capability.is_within(pattern))
    }

    fn selects(&self, name: &str) -> bool {
        let names_it = |patterns: &Vec<String>| patterns.iter().any(|pattern| WildMatch::new(pattern).matches(name));
        self.enabled_feature_sets.as_ref().is_none_or(names_it) && !names_it(&self.disabled_feature_sets)
    }
}

fn uses(set: &Value) -> Option<Vec<Capability>> {
    let paths = set["uses"].as_array().filter(|paths| !paths.is_empty())?;
    let mut uses = paths.iter().map(|path| Capability::from_path(path.as_str()?)).collect::<Option<Vec<_>>>()?;
    uses.sort();
    uses.dedup();
    Some(uses)
}
