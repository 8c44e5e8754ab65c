//! The receipt for a change of manifest, in the host's own words.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Manifest, Policy};

/// One consequence of a new manifest. Serialises as `{"impact": "capability-revoked", "of": "pushEvents"}`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "impact", content = "of", rename_all = "kebab-case")]
pub enum Impact {
    /// This capability is no longer granted.
    CapabilityRevoked(&'static str),
    /// This capability is newly advertised. It awaits the server's receipt, or if it is opt-in the operator.
    CapabilityExpansionPending(&'static str),
    /// This feature set was on, and is now off or gone.
    FeatureDegraded(String),
    /// This feature set was off, and is on once the server accepts its new grant.
    FeatureRestored(String),
    /// This feature set's tag ontology changed.
    OntologyAcceptanceInvalidated(String),
}

impl Policy {
    /// What replacing `old` with `new` does under this policy. `is_legacy` is [`crate::Grant::is_legacy`].
    pub fn impacts(&self, old: &Manifest, new: &Manifest, is_legacy: bool) -> Vec<Impact> {
        let grant = |manifest| if is_legacy { self.legacy_grant(manifest) } else { self.grant(manifest) };
        let before = grant(old);
        let after = grant(new);
        let diff = old.diff(new);
        let revoked = before.capabilities().filter(|&capability| !after.allows(capability));
        let mut impacts: Vec<_> = revoked.map(|capability| Impact::CapabilityRevoked(capability.path())).collect();
        impacts.extend(diff.added_capabilities.iter().map(|added| Impact::CapabilityExpansionPending(added.path())));
        let now: BTreeMap<_, _> = after.feature_sets().collect();
        for (name, was) in before.feature_sets() {
            match (was, now.get(name).is_some_and(Result::is_ok)) {
                (Ok(()), false) => impacts.push(Impact::FeatureDegraded(name.to_owned())),
                (Err(_), true) => impacts.push(Impact::FeatureRestored(name.to_owned())),
                _ => {}
            }
        }
        impacts.extend(diff.changed_ontologies.into_iter().map(Impact::OntologyAcceptanceInvalidated));
        impacts
    }
}
