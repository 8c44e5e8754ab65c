//! Logging in to a server with OAuth, and taking up a login that was made earlier.

use rmcp::transport::auth::{
    AuthError, AuthorizationCallback, AuthorizationManager, AuthorizationMetadata, CredentialStore,
    InMemoryCredentialStore, OAuthClientConfig,
};
use url::Url;

use super::Target;
use super::store::{LoginFile, StoredLogin};
use crate::link::printable;
use crate::{HttpEndpoint, OAuth};

/// A login that waits for the operator. Send them to [`Self::url`], and give [`Self::finish`] the address to which
/// their browser returns. Any earlier login stands until then.
pub struct Login {
    manager: AuthorizationManager,
    url: Url,
    file: LoginFile,
    /// Where the manager leaves the tokens.
    issued: InMemoryCredentialStore,
    authorization_server: AuthorizationMetadata,
    challenge: Option<String>,
    client_secret: Option<String>,
}

/// Why a login failed, in words for the operator.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LoginError(String);

impl Login {
    /// Finds the server's authorization server, and registers a client called `client_name` there if none is set.
    pub async fn begin(endpoint: &HttpEndpoint, client_name: &str, redirect_uri: &str) -> Result<Self, LoginError> {
        let target = Target::of(endpoint).map_err(LoginError)?;
        if target.url.scheme() != "https" && !target.is_loopback() {
            return Err(LoginError("its url is not https://, so its token would travel unencrypted".to_owned()));
        }
        let Some((oauth, file)) = target.login else { return Err(LoginError("it has no OAuth settings".to_owned())) };
        let challenge = file.challenge();
        let issued = InMemoryCredentialStore::new();
        let mut manager = manager(&target.url, &oauth).await?;
        manager.set_credential_store(issued.clone());
        let authorization_server = manager.resolve_metadata_from_challenge(challenge.as_deref()).await?.metadata;
        manager.set_metadata(authorization_server.clone());

        let mut scopes = oauth.scopes.clone();
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
            // Asking for more access must not lose what was given before.
            let earlier = file.read()?.filter(|login| login.authorization_server.issuer == authorization_server.issuer);
            let mut granted = earlier.map(|login| login.credentials.granted_scopes).unwrap_or_default();
            granted.retain(|scope| !scopes.contains(scope));
            scopes.append(&mut granted);
        }
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
        let client = match known_client(&oauth, &authorization_server, redirect_uri) {
            Some(client) => client,
            None => manager.register_client(client_name, redirect_uri, &scopes).await?,
        };
        let client_secret = client.client_secret.clone();
        manager.configure_client(client)?;
        let url = Url::parse(&manager.get_authorization_url(&scopes).await?).map_err(AuthError::from)?;
        Ok(Self { manager, url, file, issued, authorization_server, challenge, client_secret })
    }

    /// The page on which the operator agrees.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    /// Whether a browser that arrives at this address is returning from [`Self::url`]. Any web page can send it to others.
    pub fn is_answered_by(&self, returned_to: &str) -> bool {
        Url::parse(returned_to).is_ok_and(|answer| parameter(&answer, "state") == parameter(&self.url, "state"))
    }

    /// Gets the tokens, and keeps them.
    pub async fn finish(self, returned_to: &str) -> Result<(), LoginError> {
        if let Some(error) = Url::parse(returned_to).ok().and_then(|answer| parameter(&answer, "error")) {
            return Err(LoginError(printable(&format!("access was not given ({error:.100})"))));
        }
        let answer = AuthorizationCallback::from_redirect_url(returned_to)?;
        self.manager
            .exchange_code_for_token_with_issuer(&answer.code, &answer.csrf_token, answer.issuer.as_deref())
            .await?;
        let login = StoredLogin {
            authorization_server: self.authorization_server,
            resource: parameter(&self.url, "resource").unwrap_or_default(),
            challenge: self.challenge,
            client_secret: self.client_secret,
            credentials: self.issued.load().await?.ok_or(AuthError::AuthorizationRequired)?,
        };
        Ok(self.file.replace(&login).await?)
    }
}

/// A manager that sends the stored token, and refreshes it.
pub(super) async fn resume(
    server: &Url,
    oauth: &OAuth,
    file: &LoginFile,
    login: StoredLogin,
) -> Result<AuthorizationManager, AuthError> {
    let mut manager = manager(server, oauth).await?;
    if login.resource != server.as_str() {
        // A refresh names the resource as the login did, and the manager learns that name only by discovery.
        manager.resolve_metadata_from_challenge(login.challenge.as_deref()).await?;
    }
    manager.set_metadata(login.authorization_server);
    manager.set_credential_store(file.clone());
    // A refresh sends no browser anywhere, so any address will do for the redirect.
    let mut client = OAuthClientConfig::new(login.credentials.client_id, server.as_str());
    client.client_secret = login.client_secret;
    manager.configure_client(client)?;
    Ok(manager)
}

async fn manager(server: &Url, oauth: &OAuth) -> Result<AuthorizationManager, AuthError> {
    if oauth.allows_private_addresses {
        AuthorizationManager::new_allowing_private_addresses(server.clone()).await
    } else {
        AuthorizationManager::new(server.clone()).await
    }
}

fn known_client(oauth: &OAuth, server: &AuthorizationMetadata, redirect_uri: &str) -> Option<OAuthClientConfig> {
    if let Some(id) = &oauth.client_id {
        let mut client = OAuthClientConfig::new(id, redirect_uri);
        client.client_secret = oauth.client_secret.clone();
        return Some(client);
    }
    let takes_documents = server.additional_fields.get("client_id_metadata_document_supported")? == true;
    oauth.client_metadata_url.as_ref().filter(|_| takes_documents).map(|url| OAuthClientConfig::new(url, redirect_uri))
}

fn parameter(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

impl From<AuthError> for LoginError {
    fn from(error: AuthError) -> Self {
        let words = match &error {
            // The words of these two hold an address, whose path may be a credential.
            AuthError::DiscoveryRequestFailed { .. } => {
                format!("cannot ask the server how to log in: {}", crate::link::address::root_cause(&error))
            }
            AuthError::ProtectedResourceMetadataInvalid { .. } => {
                "what the server says of its logins is invalid".into()
            }
            AuthError::RegistrationFailed(_) => {
                format!("{:.400}. If the server takes logins, give it a client id", error.to_string())
            }
            _ => format!("{:.400}", error.to_string()),
        };
        Self(printable(&words))
    }
}
