//! The host's own values as the text that a store holds.

use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::store::StoreError;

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

pub fn decode<T: serde::de::DeserializeOwned>(what: &str, json: &str) -> Result<T, StoreError> {
    serde_json::from_str(json).map_err(|error| StoreError(format!("the store holds an unreadable {what}: {error}")))
}
