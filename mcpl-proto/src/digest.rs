//! The canonical digest that is a manifest's revision.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::Value;
use sha2::{Digest, Sha256};

/// Why a manifest has no digest.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum DigestError {
    /// It is some other JSON value.
    #[error("the manifest is not a JSON object")]
    NotAnObject,
    /// This name is not a valid identifier.
    #[error("the identifier {0:?} is empty or has a character outside A-Z a-z 0-9 . _ : * -")]
    IdentifierCharset(String),
    /// Canonical JSON cannot express it, for this reason.
    #[error("the manifest has no canonical form: {0}")]
    NotCanonical(String),
}

/// The revision of a manifest: `sha256:` and the hash of its canonical form.
pub fn digest(manifest: &Value) -> Result<String, DigestError> {
    let mut manifest = manifest.as_object().ok_or(DigestError::NotAnObject)?.clone();
    manifest.remove("revision");
    for (name, member) in &mut manifest {
        match name.as_str() {
            "version" => {}
            "featureSets" => each_named(Some(member), normalise_feature_set)?,
            _ => identifier(name).and_then(|()| check_capability(member))?,
        }
    }
    let canonical =
        serde_json_canonicalizer::to_vec(&manifest).map_err(|error| DigestError::NotCanonical(error.to_string()))?;
    Ok(format!("sha256:{}", URL_SAFE_NO_PAD.encode(Sha256::digest(canonical))))
}

type Checked = Result<(), DigestError>;

fn check_capability(node: &mut Value) -> Checked {
    each_named(Some(node), check_capability)
}

fn normalise_feature_set(set: &mut Value) -> Checked {
    normalise_set(set.get_mut("uses"))?;
    let Some(ontology) = set.get_mut("tagOntology") else { return Ok(()) };
    normalise_set(ontology.get_mut("coreTags"))?;
    each_named(ontology.get_mut("tags"), |tag| {
        tag.get("facet").and_then(Value::as_str).map_or(Ok(()), identifier)?;
        normalise_set(tag.get_mut("implies"))
    })?;
    each_named(ontology.get_mut("keyed"), |family| identifiers(&family["values"]))?;
    let rules = ontology["suggestedTreatment"].as_array().into_iter().flatten();
    rules.flat_map(|rule| ["tagsAny", "tagsAll", "tagsNone"].map(|matcher| &rule[matcher])).try_for_each(identifiers)
}

/// Anything but an array of strings is hashed as it came.
fn normalise_set(set: Option<&mut Value>) -> Checked {
    if let Some(Value::Array(members)) = set
        && members.iter().all(Value::is_string)
    {
        members.iter().filter_map(Value::as_str).try_for_each(identifier)?;
        members.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
        members.dedup();
    }
    Ok(())
}

fn each_named(object: Option<&mut Value>, visit: fn(&mut Value) -> Checked) -> Checked {
    let mut members = object.and_then(Value::as_object_mut).into_iter().flatten();
    members.try_for_each(|(name, member)| identifier(name).and_then(|()| visit(member)))
}

fn identifiers(list: &Value) -> Checked {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).try_for_each(identifier)
}

fn identifier(name: &str) -> Checked {
    let is_valid =
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._:*-".contains(&byte));
    if is_valid { Ok(()) } else { Err(DigestError::IdentifierCharset(format!("{name:.100}"))) }
}
