//! Error codes: JSON-RPC's own, then MCPL's.

use jsonrpsee_types::error as rpc;

pub const INVALID_REQUEST: i64 = rpc::INVALID_REQUEST_CODE as i64;
pub const METHOD_NOT_FOUND: i64 = rpc::METHOD_NOT_FOUND_CODE as i64;
pub const INVALID_PARAMS: i64 = rpc::INVALID_PARAMS_CODE as i64;
pub const INTERNAL_ERROR: i64 = rpc::INTERNAL_ERROR_CODE as i64;

pub const FEATURE_SET_NOT_ENABLED: i64 = -32001;
pub const CAPABILITY_DENIED: i64 = -32002;
pub const UNKNOWN_FEATURE_SET: i64 = -32003;
pub const CHECKPOINT_NOT_FOUND: i64 = -32005;
pub const CHANNEL_NOT_PERMITTED: i64 = -32017;
pub const UNSUPPORTED_PROTOCOL_VERSION: i64 = -32022;
pub const UNKNOWN_CHANNEL: i64 = -32023;
pub const CHANNEL_OPEN_FAILED: i64 = -32024;
