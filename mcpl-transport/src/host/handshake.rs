//! How the host greets a server, with `initialize` or `server/discover`, and what it makes of the answer.

use mcpl_proto::{
    Coalesce, DiscoverResult, FeatureSetOff, InitializeResult, Manifest, PROTOCOL_VERSIONS, Policy, RpcError,
    STATELESS_VERSION, code, from_raw, method,
};
use serde_json::{Map, Value, json};

use super::Failure;
use super::event::Events;
use crate::link::printable;
use crate::peer::Outcome;
use crate::{RequestError, Why};

/// How a host names itself to servers, and its settings to its operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HostInfo {
    /// The host's name, as `initialize` gives it.
    pub name: String,
    /// The host's version, as `initialize` gives it.
    pub version: String,
    /// What the operator edits to set [`Policy::enabled_capabilities`]. Warnings and errors name it in their advice.
    pub enabled_capabilities_setting: String,
    /// Whether it acts on [`Coalesce`], and so advertises `eventCoalescing`.
    pub coalesces: bool,
}

impl Default for HostInfo {
    fn default() -> Self {
        Self {
            name: env!("CARGO_PKG_NAME").to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            enabled_capabilities_setting: "Policy::enabled_capabilities".to_owned(),
            coalesces: false,
        }
    }
}

/// Finds a revision that both sides speak. Over HTTP the newest is tried first. Other links can carry MCPL, which
/// needs `initialize`, so there the newest is tried only if that is refused.
pub(super) struct Handshake {
    client_info: Value,
    coalesces: bool,
    is_http: bool,
    stage: Stage,
}

enum Stage {
    Discovering {
        is_repeat: bool,
    },
    Initializing,
    /// With what to report if this fails too.
    DiscoveringAfter(Failure),
}

pub(super) enum Progress {
    /// Send [`Handshake::method`] again.
    AskAgain,
    Initialized(InitializeResult),
    /// The server is stateless. This is what its answer to `initialize` would have said.
    Discovered(InitializeResult),
}

impl Handshake {
    pub fn new(host: &HostInfo, is_http: bool) -> Self {
        let stage = if is_http { Stage::Discovering { is_repeat: false } } else { Stage::Initializing };
        Self {
            client_info: json!({ "name": host.name, "version": host.version }),
            coalesces: host.coalesces,
            is_http,
            stage,
        }
    }

    /// The method to send now.
    pub fn method(&self) -> &'static str {
        if matches!(self.stage, Stage::Initializing) { method::INITIALIZE } else { method::DISCOVER }
    }

    pub fn params(&self) -> Value {
        if self.method() == method::DISCOVER {
            return json!({ "_meta": self.stateless_meta() });
        }
        let capabilities = if self.is_http { json!({}) } else { mcpl_capabilities(self.coalesces) };
        json!({ "protocolVersion": PROTOCOL_VERSIONS[0], "clientInfo": self.client_info, "capabilities": capabilities })
    }

    /// What each request to a stateless server says in place of a handshake.
    pub fn stateless_meta(&self) -> Map<String, Value> {
        Map::from_iter([
            ("io.modelcontextprotocol/protocolVersion".to_owned(), STATELESS_VERSION.into()),
            ("io.modelcontextprotocol/clientInfo".to_owned(), self.client_info.clone()),
            ("io.modelcontextprotocol/clientCapabilities".to_owned(), json!({})),
        ])
    }

    pub fn answered(&mut self, outcome: Outcome) -> Result<Progress, Failure> {
        self.stage = match std::mem::replace(&mut self.stage, Stage::Initializing) {
            Stage::Initializing => {
                let may_be_stateless = !self.is_http && rejection(&outcome).is_some_and(suggests_no_handshake);
                match read_initialize_answer(outcome) {
                    Ok(answer) => return Ok(Progress::Initialized(answer)),
                    Err(failure) if may_be_stateless => Stage::DiscoveringAfter(failure),
                    Err(failure) => return Err(failure),
                }
            }
            Stage::DiscoveringAfter(failure) => {
                return read_discover_answer(&outcome).map(Progress::Discovered).ok_or(failure);
            }
            Stage::Discovering { is_repeat } => {
                if let Some(answer) = read_discover_answer(&outcome) {
                    return Ok(Progress::Discovered(answer));
                }
                if matches!(outcome, Err(RequestError::Unanswered(Why::TimedOut))) {
                    return Err(Failure::temporary("it did not answer. Check the url, and what it logged".to_owned()));
                }
                if !is_repeat && rejection(&outcome).is_some_and(names_stateless_version) {
                    Stage::Discovering { is_repeat: true }
                } else {
                    Stage::Initializing
                }
            }
        };
        Ok(Progress::AskAgain)
    }
}

fn mcpl_capabilities(coalesces: bool) -> Value {
    let mut mcpl = json!({
        "version": "0.5",
        "pushEvents": true,
        "contextHooks": { "beforeInference": true },
        "inferenceLifecycle": true,
        "inferenceRequest": { "streaming": true },
        "modelInfo": true,
        "channels": true,
        "featureSets": true,
    });
    if coalesces {
        mcpl["eventCoalescing"] = Coalesce::support();
    }
    json!({ "experimental": { "mcpl": mcpl } })
}

fn rejection(outcome: &Outcome) -> Option<&RpcError> {
    match outcome {
        Err(RequestError::Rejected(error)) => Some(error),
        _ => None,
    }
}

/// A stateless server has no `initialize`, or finds that its params lack the `_meta` of every request.
fn suggests_no_handshake(error: &RpcError) -> bool {
    let codes =
        [code::UNSUPPORTED_PROTOCOL_VERSION, code::METHOD_NOT_FOUND, code::INVALID_PARAMS, code::INVALID_REQUEST];
    error.code.is_some_and(|code| codes.contains(&code))
}

fn names_stateless_version(error: &RpcError) -> bool {
    let supported = error.data.as_ref().and_then(|data| data["supported"].as_array());
    supported.is_some_and(|versions| versions.iter().any(|version| version == STATELESS_VERSION))
}

fn read_discover_answer(outcome: &Outcome) -> Option<InitializeResult> {
    let answer: DiscoverResult = from_raw(outcome.as_ref().ok()?)?;
    Some(InitializeResult {
        protocol_version: answer.supported_versions.into_iter().find(|version| version == STATELESS_VERSION)?,
        server_info: answer.meta.server_info,
        capabilities: answer.capabilities,
        instructions: answer.instructions,
    })
}

/// The server's answer, if the host can work with it.
fn read_initialize_answer(outcome: Outcome) -> Result<InitializeResult, Failure> {
    let unsupported = |version: &str| {
        let supported = format!("{STATELESS_VERSION}, {}", PROTOCOL_VERSIONS.join(", "));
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
