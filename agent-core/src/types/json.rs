//! The host's own values as text and as digests.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

pub fn encode(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("the host's own types have string keys and no failing serialisers")
}

/// Tells one value from another, in this run and in later ones.
pub fn digest(value: &impl Serialize) -> [u8; 16] {
    let digest = Sha256::digest(encode(value));
    std::array::from_fn(|at| digest[at])
}

pub fn hex_digest(value: &impl Serialize) -> String {
    format!("{:032x}", u128::from_be_bytes(digest(value)))
}

/// Outside JSON as a value. What cannot be read is `null`.
pub fn json_value(json: &RawValue) -> Value {
    json_value_of_text(json.get())
}

pub fn json_value_of_text(json: &str) -> Value {
    mcpl_proto::read_json(json).unwrap_or_default()
}
