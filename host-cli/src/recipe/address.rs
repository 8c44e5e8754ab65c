//! The keys of a server that say where it is. They take the forms that other MCP hosts use too.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use mcpl_transport::{Endpoint, HttpEndpoint};
use url::Url;

use super::document::{Node, Table};
use super::environment::{self, TIMEZONE_VARIABLE};
use super::{file, http};
use crate::secrets::{UNNAMED, conceal};

/// The first of these that is present counts.
const TRANSPORT_KEYS: [&str; 3] = ["transport", "type", "transportType"];
const TRANSPORTS: [(&str, Transport); 7] = [
    ("stdio", Transport::Stdio),
    ("websocket", Transport::WebSocket),
    ("ws", Transport::WebSocket),
    ("http", Transport::Http),
    ("streamable-http", Transport::Http),
    ("streamableHttp", Transport::Http),
    ("sse", Transport::Sse),
];

#[derive(Clone, Copy)]
enum Transport {
    Stdio,
    WebSocket,
    Http,
    Sse,
}

pub struct Address<'a> {
    transport: Option<Transport>,
    child: ChildKeys<'a>,
    remote: RemoteKeys<'a>,
}

struct ChildKeys<'a> {
    command: Option<Node<'a>>,
    args: Option<Node<'a>>,
    cwd: Option<Node<'a>>,
    env: Option<Node<'a>>,
    env_file: Option<Node<'a>>,
    inherit_env: Option<Node<'a>>,
    sandbox: Option<Node<'a>>,
}

struct RemoteKeys<'a> {
    url: Option<Node<'a>>,
    headers: Option<Node<'a>>,
    token: Option<Node<'a>>,
    token_in: Option<Node<'a>>,
    oauth: Option<Node<'a>>,
}

impl<'a> Address<'a> {
    pub fn read(table: &mut Table<'a>) -> Result<Self> {
        let mut named = TRANSPORT_KEYS.map(|key| table.take(key)).into_iter().flatten();
        let transport = named.next().map(|name| name.one_of(&TRANSPORTS)).transpose()?;
        named.for_each(|later| later.has_no_effect());
        Ok(Self { transport, child: ChildKeys::take(table), remote: RemoteKeys::take(table) })
    }

    /// Adds the token, which cannot be read back from an endpoint, to `secrets`.
    pub fn endpoint(self, server: &Node, secrets: &mut Vec<String>) -> Result<Endpoint> {
        let Self { transport, child, remote } = self;
        match (transport, &child.command, &remote.url) {
            (None, Some(_), Some(_)) => Err(server.error("give either a `command` or a `url`, not both")),
            (None | Some(Transport::Stdio), Some(command), _) => {
                remote.have_no_effect();
                child.endpoint(command)
            }
            (Some(Transport::Sse), _, Some(url)) => Err(url.error(
                "the old HTTP+SSE transport is not supported. Give the server's Streamable HTTP address, which often \
                 ends in /mcp, with \"type\": \"http\", or add \"disabled\": true",
            )),
            (None | Some(Transport::Http | Transport::WebSocket), _, Some(url)) => {
                child.have_no_effect();
                let is_http = transport.map_or_else(|| is_http(url), |named| Ok(matches!(named, Transport::Http)))?;
                if is_http { remote.http(url) } else { remote.websocket(url, secrets) }
            }
            _ => Err(server.error("give a `command` for the stdio transport, or a `url` for http or websocket")),
        }
    }
}

impl<'a> ChildKeys<'a> {
    fn take(table: &mut Table<'a>) -> Self {
        Self {
            command: table.take("command"),
            args: table.take("args"),
            cwd: table.take("cwd"),
            env: table.take("env"),
            env_file: table.take("envFile"),
            inherit_env: table.take("inheritEnv"),
            sandbox: table.take("sandboxEnabled"),
        }
    }

    fn have_no_effect(&self) {
        let Self { command, args, cwd, env, env_file, inherit_env, sandbox } = self;
        [command, args, cwd, env, env_file, inherit_env, sandbox].into_iter().flatten().for_each(Node::has_no_effect);
    }

    fn endpoint(&self, command: &Node) -> Result<Endpoint> {
        if let Some(sandbox) = &self.sandbox {
            // Ignoring it would give the child more access than the block means it to have.
            ensure!(!sandbox.boolean()?, sandbox.error("the host has no sandbox; remove this key to run without one"));
        }
        let inherit_env = self.inherit_env.as_ref().map_or(Ok(false), Node::boolean)?;
        let mut env = if inherit_env { command.environment().added_by_file() } else { BTreeMap::new() };
        // The agent's own zone goes before an inherited one.
        env.remove(TIMEZONE_VARIABLE);
        env.extend(self.env_file.as_ref().map_or(Ok(BTreeMap::new()), variables_in_file)?);
        env.extend(self.env.as_ref().map_or(Ok(BTreeMap::new()), variables)?);
        let args = self.args.as_ref().map_or(Ok(Vec::new()), |args| args.list()?.iter().map(text).collect())?;
        let cwd = self.cwd.as_ref().map(text).transpose()?.filter(|cwd| !cwd.is_empty());
        Ok(Endpoint::Command { program: executable(command)?, args, cwd: cwd.map(Into::into), env, inherit_env })
    }
}

impl<'a> RemoteKeys<'a> {
    fn take(table: &mut Table<'a>) -> Self {
        Self {
            url: table.take("url"),
            headers: table.take("headers"),
            token: table.take("token"),
            token_in: table.take("tokenIn"),
            oauth: table.take("oauth"),
        }
    }

    fn have_no_effect(&self) {
        let Self { url, headers, token, token_in, oauth } = self;
        [url, headers, token, token_in, oauth].into_iter().flatten().for_each(Node::has_no_effect);
    }

    fn http(&self, url: &Node) -> Result<Endpoint> {
        ensure!(is_http(url)?, url.error("expected an address that starts with http:// or https://"));
        self.token_in.iter().for_each(Node::has_no_effect);
        let headers = http::headers(self.headers.as_ref(), self.token.as_ref())?;
        let oauth = http::oauth(self.oauth.as_ref(), &headers)?;
        Ok(Endpoint::Http(Box::new(HttpEndpoint { url: text(url)?, headers, oauth })))
    }

    fn websocket(&self, url: &Node, secrets: &mut Vec<String>) -> Result<Endpoint> {
        self.oauth.iter().for_each(Node::has_no_effect);
        let mut token = self.token.as_ref().map(text).transpose()?.filter(|token| !token.is_empty());
        let places = [("query", false), ("bearer", true)];
        let mut bearer = self.token_in.as_ref().map_or(Ok(false), |place| place.one_of(&places))?;
        for (name, value) in self.headers.as_ref().map_or(Ok(Vec::new()), Node::entries)? {
            ensure!(token.is_none(), value.error("give either a `token` or one Authorization header"));
            token = Some(bearer_token(name, &value)?);
            bearer = true;
        }
        if let Some(token) = &token {
            conceal(token, UNNAMED);
            secrets.push(token.clone());
        }
        Ok(Endpoint::Url { url: websocket_url(url)?, token: token.map(Into::into), bearer })
    }
}

/// A string, in which the variables of VS Code and Cursor are filled in as well as the recipe's own.
pub(super) fn text(node: &Node) -> Result<String> {
    let Some(written) = node.as_written() else { return node.string() };
    ensure!(
        !written.contains("${input:"),
        node.error("the host cannot ask for an ${input:...}; write ${NAME} instead, and set NAME in .env")
    );
    let translations = [("${env:", "${"), ("${userHome}", "${HOME}"), ("${pathSeparator}", "/"), ("${/}", "/")];
    let written = translations.iter().fold(written.to_owned(), |text, (theirs, ours)| text.replace(theirs, ours));
    let parts: Vec<_> = written.split("${workspaceFolder}").map(|part| node.fill(part)).collect::<Result<_>>()?;
    Ok(parts.join(&node.environment().working_dir.to_string_lossy()))
}

/// `mcpl-host` means this very binary, which need not be on the path.
fn executable(command: &Node) -> Result<String> {
    let name = text(command)?;
    ensure!(!name.trim().is_empty(), command.error("must not be empty"));
    if name != "mcpl-host" {
        return Ok(name);
    }
    let path = std::env::current_exe().with_context(|| command.error("cannot find this program; give its path"))?;
    Ok(path.to_string_lossy().into_owned())
}

fn variables(env: &Node) -> Result<BTreeMap<String, String>> {
    let value = |node: &Node| node.as_unquoted().map_or_else(|| text(node), |written| Ok(written.to_owned()));
    env.entries()?.into_iter().map(|(name, node)| Ok((name.to_owned(), value(&node)?))).collect()
}

fn variables_in_file(path: &Node) -> Result<BTreeMap<String, String>> {
    let name = text(path)?;
    environment::parse_file(&name, &file::read_named_by(path, &name)?).map_err(|error| path.error(error))
}

fn bearer_token(header: &str, value: &Node) -> Result<String> {
    match text(value)?.trim().split_once(' ') {
        Some((scheme, token))
            if header.eq_ignore_ascii_case("authorization") && scheme.eq_ignore_ascii_case("bearer") =>
        {
            Ok(token.trim().to_owned())
        }
        _ => Err(value.error("the only header that a WebSocket server can be sent is `Authorization: Bearer TOKEN`")),
    }
}

fn is_http(url: &Node) -> Result<bool> {
    Ok(Url::parse(&text(url)?).is_ok_and(|url| matches!(url.scheme(), "http" | "https")))
}

fn websocket_url(node: &Node) -> Result<String> {
    let url = text(node)?;
    let is_websocket = Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "ws" | "wss" | "mcpl"));
    ensure!(
        is_websocket,
        node.error("expected an address that starts with ws://, wss:// or mcpl://, or for HTTP with https://")
    );
    Ok(url)
}
