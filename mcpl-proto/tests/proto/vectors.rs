//! The specification's own conformance vectors, from the folder that `MCPL_VECTORS` names.

use mcpl_proto::{DigestError, McplUri, UriError, digest};
use serde_json::Value;

fn cases(file: &str, list: &str) -> Vec<Value> {
    let folder = std::path::PathBuf::from(std::env::var_os("MCPL_VECTORS").expect("MCPL_VECTORS is set"));
    let vectors: Value = serde_json::from_slice(&std::fs::read(folder.join(file)).unwrap()).unwrap();
    vectors[list].as_array().filter(|cases| !cases.is_empty()).expect("the file has cases").clone()
}

#[test]
#[ignore = "needs MCPL_VECTORS"]
fn digests_match() {
    for case in cases("manifest-digest-vectors.json", "vectors") {
        match digest(&case["input"]) {
            Ok(digest) => assert_eq!(case["digest"], digest, "{}", case["name"]),
            Err(DigestError::IdentifierCharset(_)) => {
                assert_eq!(case["expectError"], "identifier_charset", "{}", case["name"])
            }
            Err(error) => panic!("{}: {error}", case["name"]),
        }
    }
}

/// A manifest cannot hold a set that is not ASCII, so those cases must be refused rather than sorted.
#[test]
#[ignore = "needs MCPL_VECTORS"]
fn sets_sort_by_bytes() {
    use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
    use sha2::{Digest, Sha256};

    for case in cases("manifest-digest-vectors.json", "sortVectors") {
        let manifest = |order: &str| serde_json::json!({ "featureSets": { "a": { "uses": case[order] } } });
        let sorted = manifest("sorted").to_string();
        let expected = format!("sha256:{}", URL_SAFE_NO_PAD.encode(Sha256::digest(&sorted)));
        assert_eq!(digest(&manifest("input")).ok(), sorted.is_ascii().then_some(expected), "{}", case["name"]);
    }
}

#[test]
#[ignore = "needs MCPL_VECTORS"]
fn addresses_resolve_or_are_refused() {
    let parse = |case: &Value| McplUri::parse(case["input"].as_str().unwrap());
    for case in cases("uri-vectors.json", "resolve") {
        let uri = parse(&case).unwrap();
        assert_eq!(case["canonicalUri"], uri.canonical);
        assert_eq!(case["resolvedTransport"], uri.transport);
    }
    for case in cases("uri-vectors.json", "reject") {
        let reason = match parse(&case).err() {
            Some(UriError::EmptyAuthority) => "empty_authority",
            Some(UriError::Userinfo) => "userinfo",
            Some(UriError::Fragment) => "fragment",
            Some(UriError::DotSegment) => "dot_segment",
            Some(UriError::Url(url::ParseError::InvalidPort)) => "port",
            other => panic!("{case}: {other:?}"),
        };
        assert_eq!(case["reason"], reason);
    }
}
