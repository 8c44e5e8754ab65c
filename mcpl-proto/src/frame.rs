//! JSON-RPC envelopes: lenient on the way in, exact on the way out.

use jsonrpsee_types::{Id, Notification, Request, TwoPointZero};
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};

use crate::envelope::Envelope;
use crate::lenient::strict;
use crate::{RpcError, code};

/// The most bytes in one frame.
pub const MAX_FRAME_BYTES: usize = 32 << 20;
/// The deepest nesting in one frame.
pub const MAX_DEPTH: usize = 127;
/// The most list entries and object members in one frame. A few bytes of JSON can take hundreds once parsed.
pub const MAX_ENTRIES: usize = 2_000_000;
/// The most objects in one frame, which cost the most. That is five for each of 100,000 channels, and an envelope.
pub const MAX_OBJECTS: usize = 512_000;

/// One thing that a peer sent.
#[derive(Debug)]
pub enum Frame {
    /// A request, or without an `id` a notification. Missing `params` read as `{}`.
    Call {
        /// What pairs a request with its answer.
        id: Option<Box<RawValue>>,
        /// The method's name.
        method: String,
        /// Its params, unparsed.
        params: Box<RawValue>,
    },
    /// An answer. `id` is `None` if no request made by [`encode_request`] could have it.
    Response {
        /// What pairs a request with its answer.
        id: Option<u64>,
        /// The result, unparsed, or the error.
        outcome: Result<Box<RawValue>, RpcError>,
    },
    /// A call that cannot be read. If it has an `id`, it is owed [`Fault::to_error`].
    BadCall {
        /// What pairs a request with its answer.
        id: Option<Box<RawValue>>,
        /// What is wrong with it.
        fault: Fault,
    },
    /// An answer that cannot be read.
    BadResponse {
        /// What pairs a request with its answer.
        id: Option<u64>,
        /// What is wrong with it.
        fault: Fault,
    },
    /// The start of a line that is not JSON-RPC.
    Noise(String),
}

/// Why a frame was refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It is over [`MAX_FRAME_BYTES`].
    #[error("the frame is over the frame size limit of 32 MiB")]
    TooLarge,
    /// It is over [`MAX_DEPTH`].
    #[error("the frame is over the JSON depth limit of {MAX_DEPTH}")]
    TooDeep,
    /// It is over [`MAX_ENTRIES`] or [`MAX_OBJECTS`].
    #[error("the frame is over the entry limit of {MAX_ENTRIES} entries or {MAX_OBJECTS} objects")]
    TooManyEntries,
    /// It is a call that names no method.
    #[error("the frame's method is missing or is not text")]
    NoMethod,
    /// An outbound value failed to serialise.
    #[error("the value cannot be written as JSON")]
    NotJson,
}

impl Fault {
    /// The answer to a request with this fault.
    pub fn to_error(self) -> RpcError {
        RpcError::new(code::INVALID_REQUEST, self.to_string())
    }
}

/// Reads params or a result. `None` unless it is a JSON object: serde alone would also fill a struct from an array.
pub fn from_raw<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Option<T> {
    raw.get().starts_with('{').then(|| strict(raw))?
}

/// A request as one line, without its line end.
pub fn encode_request(id: u64, method: &str, params: &(impl Serialize + ?Sized)) -> Result<String, Fault> {
    encode(&Request::borrowed(method, Some(&object(params)?), Id::Number(id)))
}

/// A notification as one line, without its line end.
pub fn encode_notification(method: &str, params: &(impl Serialize + ?Sized)) -> Result<String, Fault> {
    encode(&Notification::new(method.into(), object(params)?))
}

/// An answer as one line, without its line end. The id is echoed as it came, even if negative or fractional.
pub fn encode_response<T: Serialize + ?Sized>(id: &RawValue, outcome: Result<&T, &RpcError>) -> Result<String, Fault> {
    #[derive(Serialize)]
    struct Response<'a> {
        jsonrpc: TwoPointZero,
        id: &'a RawValue,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<Box<RawValue>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a RpcError>,
    }
    encode(&Response { jsonrpc: TwoPointZero, id, result: outcome.ok().map(object).transpose()?, error: outcome.err() })
}

impl Frame {
    /// Reads one envelope. `None` if the text is not one.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let Envelope { jsonrpc, id, method, params, result, error } = serde_json::from_str(text).ok()?;
        let not_null = |raw: &&RawValue| raw.get() != "null";
        let id = id.filter(not_null);
        if let Some(method) = method.and_then(strict) {
            let params = params.filter(not_null).map_or_else(empty_object, RawValue::to_owned);
            return Some(Self::Call { id: id.map(RawValue::to_owned), method, params });
        }
        let outcome = match (error.filter(not_null), result) {
            (Some(error), _) => Err(strict(error).unwrap_or_default()),
            (None, Some(result)) => Ok(result.to_owned()),
            (None, None) if jsonrpc.is_none() => return None,
            (None, None) if method.or(params).is_some() => {
                return Some(Self::BadCall { id: id.map(RawValue::to_owned), fault: Fault::NoMethod });
            }
            // JavaScript drops a result that is `undefined`.
            (None, None) => Ok(RawValue::NULL.to_owned()),
        };
        Some(Self::Response { id: id.and_then(strict), outcome })
    }

    /// What is left of a frame that broke a limit.
    pub(crate) fn refused(self, fault: Fault) -> Self {
        match self {
            Self::Call { id, .. } | Self::BadCall { id, .. } => Self::BadCall { id, fault },
            Self::Response { id, .. } | Self::BadResponse { id, .. } => Self::BadResponse { id, fault },
            Self::Noise(_) => Self::BadCall { id: None, fault },
        }
    }
}

/// `()` stands for `{}`, since servers reject `null` where they expect an object.
fn object(value: &(impl Serialize + ?Sized)) -> Result<Box<RawValue>, Fault> {
    let raw = to_raw_value(value).map_err(|_| Fault::NotJson)?;
    Ok(if raw.get() == "null" { empty_object() } else { raw })
}

fn empty_object() -> Box<RawValue> {
    RawValue::from_string("{}".to_owned()).expect("an empty object is JSON")
}

fn encode(frame: &impl Serialize) -> Result<String, Fault> {
    let mut line = serde_json::to_string(frame).map_err(|_| Fault::NotJson)?;
    // A raw value may hold line breaks between its tokens, and JavaScript's line readers split on the two separators.
    if memchr::memchr3(b'\n', b'\r', 0xE2, line.as_bytes()).is_some() {
        line = line.replace(['\n', '\r'], " ").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
    }
    if line.len() > MAX_FRAME_BYTES { Err(Fault::TooLarge) } else { Ok(line) }
}
