//! `mcpl://` addresses.

use url::Url;

/// An `mcpl://` address in its three forms. It has no `Debug`, because its query may hold a token.
#[derive(Clone, PartialEq, Eq)]
pub struct McplUri {
    /// As the operator wrote it.
    pub configured: String,
    /// The form to compare.
    pub canonical: String,
    /// The `wss://` URL to dial.
    pub transport: String,
}

/// Why text is not an `mcpl://` address.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum UriError {
    /// The scheme is another, or missing.
    #[error("it does not start with mcpl://")]
    Scheme,
    /// The host is missing.
    #[error("it has no host")]
    EmptyAuthority,
    /// Credentials come before the host.
    #[error("it has a user name or password")]
    Userinfo,
    /// It has a fragment.
    #[error("it has a #fragment")]
    Fragment,
    /// A URL parser would shorten its path.
    #[error("its path has a . or .. segment")]
    DotSegment,
    /// A URL parser would drop or replace a character.
    #[error("it has a space, a backslash or a control character")]
    Character,
    /// It is not a URL.
    #[error("{0}")]
    Url(#[from] url::ParseError),
}

impl McplUri {
    /// Checks the raw text first, because a URL parser would quietly repair what must be refused.
    pub fn parse(configured: &str) -> Result<Self, UriError> {
        let (_, rest) = configured
            .split_once("://")
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("mcpl"))
            .ok_or(UriError::Scheme)?;
        let before_query = rest.split_once('?').map_or(rest, |(before, _)| before);
        let (authority, path) = before_query.split_once('/').unwrap_or((before_query, ""));
        let is_dots = |segment: &str| matches!(segment.to_ascii_lowercase().replace("%2e", ".").as_str(), "." | "..");
        let faults = [
            (rest.contains('#'), UriError::Fragment),
            (authority.contains('@'), UriError::Userinfo),
            (authority.is_empty(), UriError::EmptyAuthority),
            (path.split('/').any(is_dots), UriError::DotSegment),
            (before_query.contains(|c: char| c.is_control() || c == ' ' || c == '\\'), UriError::Character),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|(found, _)| *found) {
            return Err(fault);
        }
        let transport = String::from(Url::parse(&format!("wss://{rest}"))?);
        Ok(Self { configured: configured.to_owned(), canonical: transport.replacen("wss", "mcpl", 1), transport })
    }
}
