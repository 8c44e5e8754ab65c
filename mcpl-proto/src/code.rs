//! Error codes: JSON-RPC's own, then MCPL's.

use jsonrpsee_types::error as rpc;

/// The frame is not a request that can be read.
pub const INVALID_REQUEST: i64 = rpc::INVALID_REQUEST_CODE as i64;
/// This side has no such method.
pub const METHOD_NOT_FOUND: i64 = rpc::METHOD_NOT_FOUND_CODE as i64;
/// The params do not fit the method.
pub const INVALID_PARAMS: i64 = rpc::INVALID_PARAMS_CODE as i64;
/// This side failed.
pub const INTERNAL_ERROR: i64 = rpc::INTERNAL_ERROR_CODE as i64;

/// The feature set is declared, but off.
pub const FEATURE_SET_NOT_ENABLED: i64 = -32001;
/// The grant lacks what the method needs.
pub const CAPABILITY_DENIED: i64 = -32002;
/// The manifest declares no such feature set.
pub const UNKNOWN_FEATURE_SET: i64 = -32003;
/// A rollback names a state that the server does not have.
pub const CHECKPOINT_NOT_FOUND: i64 = -32005;
/// The channel may not be used in this way.
pub const CHANNEL_NOT_PERMITTED: i64 = -32017;
/// The two sides share no protocol revision.
pub const UNSUPPORTED_PROTOCOL_VERSION: i64 = -32022;
/// No such channel is registered.
pub const UNKNOWN_CHANNEL: i64 = -32023;
/// The server could not open the channel.
pub const CHANNEL_OPEN_FAILED: i64 = -32024;
