//! The file that keeps a login, which a running host and a login command share.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use oauth2::TokenResponse;
use rmcp::transport::auth::{
    AuthError, AuthorizationMetadata, CredentialRefreshGuard, CredentialStore, StoredCredentials,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tempfile::NamedTempFile;
use url::Url;

use crate::{HttpEndpoint, Secrets};

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
/// A shorter token would turn up in ordinary text.
const SHORTEST_HIDDEN_TOKEN: usize = 8;

#[derive(Clone)]
pub(super) struct LoginFile {
    path: PathBuf,
    server: String,
    /// The access token in use and the one before it, which a call in flight may have carried.
    tokens: Arc<Mutex<[String; 2]>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StoredLogin {
    /// As it was at the login, so that the refresh token goes nowhere else later.
    pub authorization_server: AuthorizationMetadata,
    /// The name by which the authorization server knows the server.
    pub resource: String,
    /// The `WWW-Authenticate` header that led to the login.
    pub challenge: Option<String>,
    pub client_secret: Option<String>,
    pub credentials: StoredCredentials,
}

/// What is kept for one address is never used for another.
#[derive(Serialize, Deserialize)]
struct ForServer<T> {
    server: String,
    content: T,
}

/// Resolves when the endpoint's login has been made or replaced.
pub(crate) async fn login_changed(endpoint: &HttpEndpoint) {
    let Some(oauth) = &endpoint.oauth else { return std::future::pending().await };
    let modified = || oauth.file.metadata().and_then(|metadata| metadata.modified()).ok();
    let before = modified();
    while modified() == before {
        tokio::time::sleep(WATCH_INTERVAL).await;
    }
}

impl LoginFile {
    pub fn new(path: &Path, server: &Url) -> Self {
        Self { path: path.to_owned(), server: server.to_string(), tokens: Arc::default() }
    }

    pub fn read(&self) -> Result<Option<StoredLogin>, AuthError> {
        let login: Option<StoredLogin> = self.read_from(&self.path).map_err(|error| self.failed(error))?;
        login.iter().for_each(|login| self.note_token(&login.credentials));
        Ok(login)
    }

    /// Replaces the login, once any refresh of the old one is over.
    pub async fn replace(&self, login: &StoredLogin) -> Result<(), AuthError> {
        let _lock = self.lock().await?;
        self.write_to(&self.path, login).map_err(|error| self.failed(error))?;
        let _ = std::fs::remove_file(self.challenge_path());
        Ok(())
    }

    /// Keeps a server's latest demand for the next login, since only that says which access it lacked.
    pub fn note_challenge(&self, challenge: &str) {
        if let Err(error) = self.write_to(&self.challenge_path(), challenge) {
            tracing::debug!("cannot write {}: {error}", self.challenge_path().display());
        }
    }

    pub fn challenge(&self) -> Option<String> {
        self.read_from(&self.challenge_path()).ok()?
    }

    /// A server may repeat the token that it was sent, and what it says goes to the log and the model.
    pub fn without_tokens(&self, frame: Box<RawValue>) -> Box<RawValue> {
        let tokens = self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        let mut hidden = tokens.iter().filter(|token| token.len() >= SHORTEST_HIDDEN_TOKEN).peekable();
        if hidden.peek().is_none() { frame } else { Secrets::from_iter(hidden).scrub_json(&frame) }
    }

    /// Whether a token has been read, and so sent.
    pub fn has_token(&self) -> bool {
        !self.tokens.lock().unwrap_or_else(PoisonError::into_inner)[0].is_empty()
    }

    fn note_token(&self, credentials: &StoredCredentials) {
        let Some(response) = &credentials.token_response else { return };
        let token = response.access_token().secret();
        let mut tokens = self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        if tokens[0] != *token {
            tokens[1] = std::mem::replace(&mut tokens[0], token.clone());
        }
    }

    fn challenge_path(&self) -> PathBuf {
        self.path.with_extension("challenge")
    }

    /// A file that is damaged counts as absent, so that the operator is told to log in.
    fn read_from<T: DeserializeOwned>(&self, path: &Path) -> io::Result<Option<T>> {
        let bytes = match std::fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read?,
        };
        let kept = serde_json::from_slice::<ForServer<T>>(&bytes).ok();
        Ok(kept.filter(|kept| kept.server == self.server).map(|kept| kept.content))
    }

    /// A temporary file is its owner's alone, and renaming it leaves the old content or the new.
    fn write_to(&self, path: &Path, content: impl Serialize) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(self.make_directory()?)?;
        file.write_all(&serde_json::to_vec(&ForServer { server: self.server.clone(), content })?)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }

    fn make_directory(&self) -> io::Result<&Path> {
        let directory = self.path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new("."));
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(directory)?;
        Ok(directory)
    }

    /// A refresh token may work only once, so two processes must not use it together.
    async fn lock(&self) -> Result<File, AuthError> {
        let this = self.clone();
        let locking = tokio::task::spawn_blocking(move || {
            this.make_directory()?;
            let file = File::create(this.path.with_extension("lock"))?;
            file.lock().map(|()| file)
        });
        locking.await.map_err(io::Error::other).flatten().map_err(|error| self.failed(error))
    }

    fn failed(&self, error: io::Error) -> AuthError {
        AuthError::CredentialStoreError(format!("{}: {error}", self.path.display()))
    }
}

#[async_trait]
impl CredentialStore for LoginFile {
    async fn load(&self) -> Result<Option<StoredCredentials>, AuthError> {
        Ok(self.read()?.map(|login| login.credentials))
    }

    async fn save(&self, credentials: StoredCredentials) -> Result<(), AuthError> {
        // The operator logs out by deleting the file, which a refresh must not bring back.
        let login = self.read()?.ok_or(AuthError::AuthorizationRequired)?;
        self.note_token(&credentials);
        self.write_to(&self.path, StoredLogin { credentials, ..login }).map_err(|error| self.failed(error))
    }

    async fn clear(&self) -> Result<(), AuthError> {
        std::fs::remove_file(&self.path).map_err(|error| self.failed(error))
    }

    async fn acquire_refresh_guard(&self) -> Result<Option<CredentialRefreshGuard>, AuthError> {
        self.lock().await.map(|lock| Some(CredentialRefreshGuard::new(lock)))
    }
}
