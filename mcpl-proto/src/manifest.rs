//! What a server says that it can do.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use crate::{Capability, DigestError, InitializeResult, digest};

/// A server's `experimental.mcpl`, kept as it came, and whether the server has tools.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Manifest {
    raw: Value,
    has_tools: bool,
}

/// How one manifest differs from the one before it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ManifestDiff {
    /// Advertised now, and not before.
    pub added_capabilities: Vec<Capability>,
    /// Advertised before, and not now.
    pub removed_capabilities: Vec<Capability>,
    /// Declared now, and not before.
    pub added_feature_sets: Vec<String>,
    /// Declared before, and not now.
    pub removed_feature_sets: Vec<String>,
    /// Sets whose declaration changed, apart from the tag ontology.
    pub changed_feature_sets: Vec<String>,
    /// Sets whose tag ontology changed, which ends any consent given to the old one.
    pub changed_ontologies: Vec<String>,
}

impl Manifest {
    /// A manifest from its JSON. Anything but an object describes a plain MCP server.
    pub fn new(raw: Value, has_tools: bool) -> Self {
        Self { raw, has_tools }
    }

    /// The manifest in a server's answer to `initialize`.
    pub fn from_handshake(answer: &InitializeResult) -> Self {
        let has_tools = answer.capabilities.get("tools").is_some_and(|tools| tools.is_object() || tools == true);
        Self::new(answer.capabilities.pointer("/experimental/mcpl").cloned().unwrap_or_default(), has_tools)
    }

    /// The JSON as the server sent it.
    pub fn raw(&self) -> &Value {
        &self.raw
    }

    /// False for a plain MCP server.
    pub fn is_mcpl(&self) -> bool {
        self.raw.is_object()
    }

    /// The MCPL version that the server claims.
    pub fn version(&self) -> Option<&str> {
        self.raw.get("version")?.as_str()
    }

    /// Whether the claimed version is older than the policy exchange.
    pub fn predates_policy(&self) -> bool {
        let minor = self.version().and_then(|version| version.strip_prefix("0.")?.split(['.', '-']).next());
        minor.and_then(|minor| minor.parse::<u32>().ok()).is_some_and(|minor| minor < 5)
    }

    /// The revision that the server claims.
    pub fn revision(&self) -> Option<&str> {
        self.raw.get("revision")?.as_str()
    }

    /// The revision that the content really has.
    pub fn digest(&self) -> Result<String, DigestError> {
        digest(&self.raw)
    }

    /// Whether the server advertises the capability.
    pub fn advertises(&self, capability: Capability) -> bool {
        match capability {
            Capability::Tools => self.has_tools,
            Capability::InferenceRequest if self.raw[capability.path()].is_object() => true,
            _ => self.advertises_path(capability.path()),
        }
    }

    /// The declared feature sets by name, whether the server wrote them as an object or as an array.
    pub fn feature_sets(&self) -> BTreeMap<&str, &Value> {
        match &self.raw["featureSets"] {
            Value::Object(sets) => sets.iter().map(|(name, set)| (name.as_str(), set)).collect(),
            Value::Array(sets) => sets.iter().filter_map(|set| Some((set["name"].as_str()?, set))).collect(),
            _ => BTreeMap::new(),
        }
    }

    /// What changed between this manifest and `next`.
    pub fn diff(&self, next: &Self) -> ManifestDiff {
        let only_in = |one: &Self, other: &Self| {
            Capability::ALL.into_iter().filter(|&path| one.advertises(path) && !other.advertises(path)).collect()
        };
        let old_sets = self.feature_sets();
        let new_sets = next.feature_sets();
        let mut diff = ManifestDiff {
            added_capabilities: only_in(next, self),
            removed_capabilities: only_in(self, next),
            ..ManifestDiff::default()
        };
        for &name in old_sets.keys().chain(new_sets.keys()).collect::<BTreeSet<_>>() {
            match (old_sets.get(name), new_sets.get(name)) {
                (None, _) => diff.added_feature_sets.push(name.to_owned()),
                (_, None) => diff.removed_feature_sets.push(name.to_owned()),
                (Some(old), Some(new)) => {
                    if !declaration(old).eq(declaration(new)) {
                        diff.changed_feature_sets.push(name.to_owned());
                    }
                    if old["tagOntology"] != new["tagOntology"] {
                        diff.changed_ontologies.push(name.to_owned());
                    }
                }
            }
        }
        diff
    }

    /// `true` on a node advertises every path below it.
    pub(crate) fn advertises_path(&self, path: &str) -> bool {
        let mut node = &self.raw;
        path.split('.').any(|segment| {
            node = &node[segment];
            node == true
        })
    }
}

fn declaration(set: &Value) -> impl Iterator<Item = (&String, &Value)> {
    set.as_object().into_iter().flat_map(Map::iter).filter(|(member, _)| *member != "tagOntology")
}
