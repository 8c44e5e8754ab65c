//! What the host says in `initialize`, and what it makes of the answer.

use mcpl_proto::{FeatureSetOff, InitializeResult, Manifest, PROTOCOL_VERSIONS, Policy, code, from_raw};
use serde_json::{Value, json};

use super::Failure;
use super::event::Events;
use crate::RequestError;
use crate::link::printable;
use crate::peer::Outcome;

/// How a host names itself to servers, and its settings to its operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostInfo {
    /// The host's name, as `initialize` gives it.
    pub name: String,
    /// The host's version, as `initialize` gives it.
    pub version: String,
    /// What the operator edits to set [`Policy::enabled_capabilities`]. Warnings and errors name it in their advice.
    pub enabled_capabilities_setting: String,
}

impl Default for HostInfo {
    fn default() -> Self {
        Self {
            name: env!("CARGO_PKG_NAME").to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            enabled_capabilities_setting: "Policy::enabled_capabilities".to_owned(),
        }
    }
}

pub(super) fn initialize_params(host: &HostInfo) -> Value {
    json!({
        "protocolVersion": PROTOCOL_VERSIONS[0],
        "clientInfo": { "name": host.name, "version": host.version },
        "capabilities": { "experimental": { "mcpl": {
            "version": "0.5",
            "pushEvents": true,
            "contextHooks": { "beforeInference": true },
            "inferenceLifecycle": true,
            "inferenceRequest": { "streaming": true },
            "modelInfo": true,
            "channels": true,
            "featureSets": true,
        }}},
    })
}

/// The server's answer, if the host can work with it.
pub(super) fn read_initialize_answer(outcome: Outcome) -> Result<InitializeResult, Failure> {
    let unsupported = |version: &str| {
        let supported = PROTOCOL_VERSIONS.join(", ");
        Failure::permanent(format!("it speaks {version}. Use a release of it that speaks one of MCP {supported}"))
    };
    match outcome.map(|raw| from_raw::<InitializeResult>(&raw).unwrap_or_default()) {
        Ok(answer) if PROTOCOL_VERSIONS.contains(&answer.protocol_version.as_str()) => Ok(answer),
        Ok(answer) => Err(unsupported(&format!("MCP version {:?}", format!("{:.40}", answer.protocol_version)))),
        Err(RequestError::Rejected(error)) if error.code == Some(code::UNSUPPORTED_PROTOCOL_VERSION) => {
            Err(unsupported("only a newer MCP"))
        }
        Err(error) => {
            let error = printable(&format!("{:.200}", error.to_string()));
            Err(Failure::temporary(format!("initialize failed: {error}. Check that it is an MCP or MCPL server")))
        }
    }
}

/// Reports what is wrong with a manifest, and what the operator could still allow.
pub(super) fn review_manifest(manifest: &Manifest, policy: &Policy, host: &HostInfo, events: &mut Events) {
    if !manifest.is_mcpl() {
        return;
    }
    if manifest.version() != Some("0.5") {
        events.depart(format!("its manifest has version {}, not \"0.5\"", manifest.raw()["version"]));
    }
    if manifest.raw()["featureSets"].is_array() {
        events.depart("its featureSets is an array, not an object keyed by name");
    }
    if let Some(revision) = manifest.revision() {
        match manifest.digest() {
            Ok(digest) if digest == revision => {}
            Ok(digest) => events.warn(format!("its manifest's revision is not its digest, which is {digest}")),
            Err(error) => events.warn(format!("its manifest has no digest: {error}")),
        }
    }
    for (name, state) in policy.grant(manifest).feature_sets() {
        if state == Err(FeatureSetOff::InvalidUses) {
            events.depart(format!("its feature set {name:?} is invalid: {}", FeatureSetOff::InvalidUses));
        }
    }
    let withheld: Vec<_> = policy.withheld(manifest).into_iter().map(|capability| capability.path()).collect();
    if !withheld.is_empty() {
        let withheld = withheld.join(", ");
        let setting = &host.enabled_capabilities_setting;
        tracing::warn!(server = events.server(), "withheld {withheld}. To allow one, name it in {setting}");
    }
}
