//! Environment variables, and `${VAR}` in a recipe's strings.

use std::collections::HashMap;

use crate::secrets::conceal;

/// The variables that a recipe can see.
pub struct Environment(pub HashMap<String, String>);

impl Environment {
    pub fn of_process() -> Self {
        let lossy = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        Self(std::env::vars_os().map(|(name, value)| (lossy(name), lossy(value))).collect())
    }

    /// The variable's value without surrounding space, unless that is empty.
    pub fn setting(&self, name: &str) -> Option<String> {
        self.0.get(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// As [`Environment::setting`], and kept out of logs from now on.
    pub fn secret(&self, name: &str) -> Option<String> {
        self.setting(name).inspect(|value| conceal(value, &format!("${{{name}}}")))
    }

    /// Fills in `${VAR}` and `${VAR:-default}`, and keeps the values out of logs from now on. Anything else, and the
    /// values themselves, stay as they are. The error is the name of a variable that is not set.
    pub fn substitute<'t>(&self, text: &'t str) -> Result<String, &'t str> {
        let mut result = String::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once("${") {
            result.push_str(before);
            let Some((name, default, after)) = reference(after) else {
                result.push_str("${");
                rest = after;
                continue;
            };
            match self.0.get(name).filter(|value| !value.is_empty() || default.is_none()) {
                Some(value) => {
                    conceal(value, &format!("${{{name}}}"));
                    result.push_str(value);
                }
                None => result.push_str(default.ok_or(name)?),
            }
            rest = after;
        }
        Ok(result + rest)
    }
}

/// Splits the text after `${` into the name, the default and what follows the closing brace.
fn reference(text: &str) -> Option<(&str, Option<&str>, &str)> {
    let (name, rest) = text.split_at(text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_')?);
    if !name.starts_with(|c: char| !c.is_ascii_digit()) {
        return None;
    }
    match rest.strip_prefix(":-") {
        Some(rest) => rest.split_once('}').map(|(default, rest)| (name, Some(default), rest)),
        None => rest.strip_prefix('}').map(|rest| (name, None, rest)),
    }
}
