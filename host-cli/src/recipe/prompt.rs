//! A system prompt, written in the recipe, kept in a file, or fetched from an address.

use std::time::Duration;

use anyhow::{Result, ensure};
use url::Url;

use super::document::{Node, Table};
use super::file;

const TIMEOUT: Duration = Duration::from_secs(30);
const LARGEST: usize = 4 << 20;

/// The keys that can give a prompt.
pub struct Prompt<'a> {
    text: Option<Node<'a>>,
    file: Option<Node<'a>>,
}

impl<'a> Prompt<'a> {
    pub fn take(table: &mut Table<'a>) -> Self {
        Self { text: table.take("systemPrompt"), file: table.take("systemPromptFile") }
    }

    pub async fn read(self) -> Result<String> {
        match (self.text, self.file) {
            (None, None) => Ok(String::new()),
            (Some(text), None) => text_or_address(&text).await,
            (None, Some(path)) => file::read_named_by(&path, &path.name()?),
            (Some(_), Some(path)) => Err(path.error("give either `systemPrompt` or `systemPromptFile`, not both")),
        }
    }
}

async fn text_or_address(node: &Node<'_>) -> Result<String> {
    let text = node.string()?;
    let lone_word = Some(text.trim()).filter(|word| !word.contains(char::is_whitespace));
    match lone_word.and_then(|word| Url::parse(word).ok()).filter(|url| matches!(url.scheme(), "http" | "https")) {
        Some(_) if node.environment().skips("a prompt that `run` fetches from its address") => Ok(String::new()),
        Some(url) => fetch(url).await.map_err(|error| {
            node.error(format_args!("cannot fetch the prompt: {error:#}. Check the address, or write the prompt here"))
        }),
        None => Ok(text),
    }
}

async fn fetch(url: Url) -> Result<String> {
    let client = reqwest::Client::builder().timeout(TIMEOUT).build()?;
    // The address may hold a credential.
    let anonymous = reqwest::Error::without_url;
    let mut response = client.get(url).send().await.and_then(reqwest::Response::error_for_status).map_err(anonymous)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(anonymous)? {
        body.extend_from_slice(&chunk);
        ensure!(body.len() <= LARGEST, "it is over the limit of 4 MiB");
    }
    Ok(encoding_rs::UTF_8.decode(&body).0.into_owned())
}
