//! The credentials that an endpoint might repeat in an error.

use base64::prelude::{BASE64_STANDARD, Engine};
use mcpl_transport::Secrets;
use percent_encoding::percent_decode_str;
use reqwest::Url;

/// `known`, and the user name, password and query of `url`, each as it is sent and as it is decoded.
pub(super) fn of_endpoint<'a>(known: impl Iterator<Item = &'a str>, url: &'a Url) -> Secrets {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let user = url.username();
    let password = url.password().unwrap_or_default();
    let query = url.query().unwrap_or_default().split('&');
    let query_values = query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let mut secrets = Secrets::new();
    for sent in known.chain([user, password]).chain(query_values) {
        secrets.extend([sent, &decode(sent), &decode(&sent.replace('+', " "))]);
    }
    if !user.is_empty() || !password.is_empty() {
        secrets.add(&BASE64_STANDARD.encode(decode(&format!("{user}:{password}"))));
    }
    secrets
}
