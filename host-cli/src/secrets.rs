//! Keeps keys, tokens and values from the environment out of everything that the process says about itself.
//!
//! A value may come back by any road, such as a server's standard error, so it is removed on the way out.

use std::sync::{PoisonError, RwLock};

use mcpl_transport::Endpoint;

/// Shorter values turn up in ordinary words and numbers, where hiding them would only garble the text.
const SHORTEST: usize = 4;

/// Each value with its stand-in, longest value first, so that one that contains another is hidden whole.
static CONCEALED: RwLock<Vec<(String, String)>> = RwLock::new(Vec::new());

/// From now on, [`redact`] shows `stand_in` in place of `value`.
pub fn conceal(value: &str, stand_in: &str) {
    let mut concealed = CONCEALED.write().unwrap_or_else(PoisonError::into_inner);
    // Logs quote some values, and relay a server's output line by line.
    let quoted = value.escape_debug().to_string();
    let encoded = url::form_urlencoded::byte_serialize(value.as_bytes()).collect::<String>();
    // A JSON log escapes a quoted value a second time.
    let requoted = quoted.replace('\\', "\\\\").replace('"', "\\\"");
    for form in value.lines().map(str::trim).chain([quoted.as_str(), requoted.as_str(), encoded.as_str()]) {
        if form.len() >= SHORTEST && !concealed.iter().any(|(known, _)| known == form) {
            concealed.push((form.to_owned(), stand_in.to_owned()));
        }
    }
    concealed.sort_by_key(|(value, _)| std::cmp::Reverse(value.len()));
}

/// Conceals the value of a variable, flag or query parameter whose name suggests a credential, and says if it did.
pub fn conceal_if_credential(name: &str, value: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_credential = ["token", "key", "secret", "password"].iter().any(|word| name.ends_with(word));
    if is_credential {
        conceal(value, "[secret]");
    }
    is_credential
}

/// Conceals, and gives, whatever looks like a credential in a server's address or command line.
pub fn conceal_credentials_in(endpoint: &Endpoint) -> Vec<String> {
    let credential = |(name, value): (&str, &str)| conceal_if_credential(name, value).then(|| value.to_owned());
    match endpoint {
        Endpoint::Url { url, .. } => {
            let query = url.split_once('?').map_or("", |(_, query)| query);
            url::form_urlencoded::parse(query.as_bytes())
                .filter_map(|(name, value)| credential((&name, &value)))
                .collect()
        }
        Endpoint::Command { args, env, .. } => {
            let joined = args.iter().filter_map(|arg| arg.split_once('='));
            let apart =
                args.iter().zip(args.iter().skip(1)).filter(|(flag, _)| flag.starts_with('-') && !flag.contains('='));
            let named = apart.chain(env).map(|(name, value)| (name.as_str(), value.as_str()));
            joined.chain(named).filter_map(credential).collect()
        }
        Endpoint::Custom(_) => Vec::new(),
    }
}

/// The text without concealed values, and safe to print.
pub fn redact(text: &str) -> String {
    let concealed = CONCEALED.read().unwrap_or_else(PoisonError::into_inner);
    let text = concealed.iter().fold(text.to_owned(), |text, (value, stand_in)| text.replace(value, stand_in));
    crate::printable::printable(&text).into_owned()
}
