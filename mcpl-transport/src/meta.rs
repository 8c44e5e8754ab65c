//! The `_meta` member of a request's params.

use std::collections::BTreeMap;

use mcpl_proto::from_raw;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value};

/// The params with the entries of `meta` in their `_meta`. An entry that is already there wins, and other members stay as written.
///
/// `None` if the params are not an object.
pub(crate) fn with_meta(params: &(impl Serialize + ?Sized), mut meta: Map<String, Value>) -> Option<Box<RawValue>> {
    let params = to_raw_value(params).ok()?;
    // `()` stands for `{}`.
    let mut members: BTreeMap<String, &RawValue> =
        if params.get() == "null" { BTreeMap::new() } else { from_raw(&params)? };
    meta.extend(members.get("_meta").and_then(|own| from_raw::<Map<String, Value>>(own)).unwrap_or_default());
    let meta = to_raw_value(&meta).ok()?;
    members.insert("_meta".to_owned(), &meta);
    to_raw_value(&members).ok()
}
