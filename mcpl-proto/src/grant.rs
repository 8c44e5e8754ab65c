//! What one connection may do.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use crate::{Capability, RpcError, code};

/// The capabilities and feature sets that a server holds. The default is nothing, and a clone is cheap.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Grant {
    capabilities: u32,
    legacy: bool,
    feature_sets: Arc<BTreeMap<String, FeatureSet>>,
}

/// Why a declared feature set is off.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum FeatureSetOff {
    /// Its declaration cannot be judged.
    #[error("its `uses` is missing, empty or names an unknown capability")]
    InvalidUses,
    /// It uses this capability, which is not granted.
    #[error("it needs {0}, which is not granted")]
    Needs(Capability),
    /// The policy leaves it out.
    #[error("the operator did not select it")]
    NotSelected,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FeatureSet {
    /// `None` if the declaration is invalid.
    pub uses: Option<Vec<Capability>>,
    pub selected: bool,
}

impl Grant {
    /// Whether the capability is granted.
    pub fn allows(&self, capability: Capability) -> bool {
        self.capabilities & bit(capability) != 0
    }

    /// The granted capabilities, sorted by path.
    pub fn capabilities(&self) -> impl Iterator<Item = Capability> {
        Capability::ALL.into_iter().filter(|&capability| self.allows(capability))
    }

    /// Whether the server predates the policy exchange, and so holds this grant without having accepted it.
    pub fn is_legacy(&self) -> bool {
        self.legacy
    }

    /// The same grant for a server that predates the policy exchange. It never includes streaming, because such
    /// servers post a stream's end as a second message.
    pub fn into_legacy(self) -> Self {
        Self { legacy: true, capabilities: self.capabilities & !bit(Capability::ChannelsStreaming), ..self }
    }

    /// What is left when MCPL is off: tools, if they were granted.
    pub fn tools_only(&self) -> Self {
        self.capabilities().filter(|&capability| capability == Capability::Tools).collect()
    }

    /// What both grants allow: the most that may stay in force while a change awaits its receipt.
    pub fn intersection(&self, next: &Self) -> Self {
        let common = next.feature_sets.iter().filter_map(|(name, new)| {
            let old = self.feature_sets.get(name)?;
            let uses = old.uses.as_ref().zip(new.uses.as_ref());
            let uses = uses.map(|(old, new)| new.iter().copied().filter(|used| old.contains(used)).collect());
            // A set that is off on either side keeps that side's reason.
            let set = match (self.judge(old), next.judge(new)) {
                (Err(_), _) => old.clone(),
                (_, Err(_)) => new.clone(),
                _ => FeatureSet { uses, selected: true },
            };
            Some((name.clone(), set))
        });
        let capabilities = self.capabilities & next.capabilities;
        Self { capabilities, legacy: self.legacy, feature_sets: Arc::new(common.collect()) }
    }

    /// Every declared feature set, and whether it is on.
    pub fn feature_sets(&self) -> impl Iterator<Item = (&str, Result<(), FeatureSetOff>)> {
        self.feature_sets.iter().map(|(name, set)| (name.as_str(), self.judge(set)))
    }

    /// Admits a use of `capability`, or gives the error to answer with.
    pub fn admit(&self, capability: Capability) -> Result<(), RpcError> {
        if self.allows(capability) { Ok(()) } else { Err(RpcError::denied(capability)) }
    }

    /// Admits a use of `capability` in the name of a feature set, or gives the error to answer with.
    pub fn admit_feature(&self, name: &str, capability: Capability) -> Result<(), RpcError> {
        self.admit(capability)?;
        let refuse = |code, message: String| Err(RpcError::new(code, message).with_data(json!({ "featureSet": name })));
        let Some(set) = self.feature_sets.get(name) else {
            return refuse(code::UNKNOWN_FEATURE_SET, "Unknown feature set".to_owned());
        };
        if let Err(why) = self.judge(set) {
            return refuse(code::FEATURE_SET_NOT_ENABLED, format!("Feature set not enabled: {why}"));
        }
        if !self.legacy && !set.uses.iter().flatten().any(|&used| used == capability) {
            return refuse(code::FEATURE_SET_NOT_ENABLED, format!("Feature set does not list {capability} in `uses`"));
        }
        Ok(())
    }

    pub(crate) fn with_feature_sets(self, feature_sets: BTreeMap<String, FeatureSet>) -> Self {
        Self { feature_sets: Arc::new(feature_sets), ..self }
    }

    fn judge(&self, set: &FeatureSet) -> Result<(), FeatureSetOff> {
        if !set.selected {
            return Err(FeatureSetOff::NotSelected);
        }
        if self.legacy {
            return Ok(());
        }
        let uses = set.uses.as_ref().ok_or(FeatureSetOff::InvalidUses)?;
        uses.iter().find(|&&used| !self.allows(used)).map_or(Ok(()), |&missing| Err(FeatureSetOff::Needs(missing)))
    }
}

impl FromIterator<Capability> for Grant {
    fn from_iter<I: IntoIterator<Item = Capability>>(capabilities: I) -> Self {
        Self { capabilities: capabilities.into_iter().fold(0, |bits, next| bits | bit(next)), ..Self::default() }
    }
}

impl std::fmt::Debug for Grant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Grant")
            .field("capabilities", &Vec::from_iter(self.capabilities()))
            .field("legacy", &self.legacy)
            .field("feature_sets", &self.feature_sets)
            .finish()
    }
}

fn bit(capability: Capability) -> u32 {
    1 << capability as u32
}
