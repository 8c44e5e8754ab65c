//! The handshake and the policy exchange.

use serde_json::Value;

use crate::lenient::wire_types;

/// The MCP revisions that MCPL runs on, newest first. Later ones have no requests from server to host.
pub const PROTOCOL_VERSIONS: [&str; 4] = ["2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"];
/// The MCP revision that has no handshake or session: each request says what it needs to. It carries no MCPL.
pub const STATELESS_VERSION: &str = "2026-07-28";

wire_types! {
    derive(PartialEq)

    /// The params of `initialize`.
    struct InitializeParams {
        protocol_version: String,
        client_info: Implementation,
        capabilities: Value,
    }

    /// The answer to `initialize`.
    struct InitializeResult {
        protocol_version: String,
        server_info: Implementation,
        capabilities: Value,
        instructions: Option<String>,
    }

    /// The answer to `server/discover`, which a server of [`STATELESS_VERSION`] has in place of `initialize`.
    struct DiscoverResult {
        supported_versions: Vec<String>,
        capabilities: Value,
        instructions: Option<String>,
        #[serde(rename = "_meta")]
        meta: DiscoverMeta,
    }

    /// The `_meta` of a [`DiscoverResult`].
    struct DiscoverMeta {
        #[serde(rename = "io.modelcontextprotocol/serverInfo")]
        server_info: Implementation,
    }

    /// What a host or a server calls itself.
    struct Implementation {
        name: String,
        version: String,
    }

    /// The params of `featureSets/update`.
    struct PolicyUpdate {
        effective_capabilities: Vec<String>,
        denied_capabilities: Vec<String>,
        /// When present, every feature set that it does not name is off.
        enabled: Option<Vec<String>>,
        disabled: Option<Vec<String>>,
    }

    /// The answer to `featureSets/update`.
    struct PolicyReceipt {
        accepted: bool,
        mode: Option<String>,
        unavailable_features: Vec<UnavailableFeature>,
        notes: Vec<String>,
        /// After a refusal: `close` or `mcp-only`.
        fallback: Option<String>,
        reason: Option<String>,
    }

    /// A feature that a server cannot provide under its grant.
    struct UnavailableFeature {
        feature_set: String,
        missing_capabilities: Vec<String>,
        effect: String,
    }
}
