//! A recipe's `mcpServers`, and the file that says how they are installed on this machine.

use std::collections::{BTreeMap, HashSet};

use agent_core::{ServerConfig, ToolFilter};
use anyhow::{Context, Result, ensure};
use channel_registry::Subscription;
use mcpl_proto::{Capability, Policy};
use mcpl_transport::{Endpoint, Reconnect, ServerSpec};

use super::document::{Document, Node, Table};
use crate::secrets::{UNNAMED, conceal, conceal_credentials_in};

pub const FILE: &str = "mcpl-servers.json";
/// Shorter values under a name such as `PROJECT_KEY` are words that the model needs to read.
const SHORTEST_SECRET: usize = 8;
const COMMAND_KEYS: [&str; 3] = ["command", "args", "env"];

/// `installed` is [`FILE`], of which only the servers that the recipe names count.
pub fn read_all<'a>(servers: &Node<'a>, installed: Option<&'a Document<'a>>) -> Result<Vec<ServerConfig>> {
    let installed = installed.map_or(Ok(Vec::new()), installed_servers)?;
    let (mut configs, mut prefixes) = (Vec::new(), HashSet::new());
    for (id, node) in servers.entries()? {
        ensure!(!id.trim().is_empty(), node.error("a server needs an id"));
        let mut table = node.table()?;
        if let Some((_, entry)) = installed.iter().find(|(name, _)| *name == id) {
            merge(&mut table, entry.table()?);
        }
        let config = read(id, &node, table)?;
        let is_new = prefixes.insert(config.tool_prefix.clone());
        ensure!(is_new, node.error("an earlier server has the same `toolPrefix`; give each its own"));
        configs.push(config);
    }
    Ok(configs)
}

fn installed_servers<'a>(file: &'a Document<'a>) -> Result<Vec<(&'a str, Node<'a>)>> {
    let mut table = file.root().table()?;
    let servers = table.read("mcplServers", Node::entries)?;
    table.finish(&[])?;
    Ok(servers.unwrap_or_default())
}

/// The file's command wins unless the recipe gives a URL. For every other key the recipe wins.
fn merge<'a>(recipe: &mut Table<'a>, mut file: Table<'a>) {
    if recipe.has("url") {
        file.ignore(&COMMAND_KEYS);
    } else if file.has("command") {
        recipe.ignore(&COMMAND_KEYS);
    }
    recipe.fill_from(file);
}

fn read(id: &str, node: &Node, mut table: Table) -> Result<ServerConfig> {
    let address = Address::read(&mut table)?;
    let policy = Policy {
        enabled_capabilities: table.read("enabledCapabilities", capabilities(Capability::matches))?.unwrap_or_default(),
        disabled_capabilities: table
            .read("disabledCapabilities", capabilities(Capability::is_within))?
            .unwrap_or_default(),
        enabled_feature_sets: table.read("enabledFeatureSets", Node::strings)?,
        disabled_feature_sets: table.read("disabledFeatureSets", Node::strings)?.unwrap_or_default(),
        strict: table.read("strict", Node::boolean)?.unwrap_or(false),
    };
    let tools = ToolFilter {
        allow: table.read("enabledTools", Node::strings)?,
        deny: table.read("disabledTools", Node::strings)?.unwrap_or_default(),
    };
    let tool_prefix = table.read("toolPrefix", Node::stored_name)?;
    let subscription = table.read("channelSubscription", subscription)?.unwrap_or_default();
    let request_timeout = table.read("requestTimeoutMs", Node::milliseconds)?;
    let reconnect = reconnect(&mut table)?;
    table.finish(&[])?;

    let mut secrets = Vec::new();
    let mut spec = ServerSpec { policy, reconnect, ..ServerSpec::new(id, address.endpoint(node, &mut secrets)?) };
    spec.request_timeout = request_timeout.unwrap_or(spec.request_timeout);
    secrets.extend(conceal_credentials_in(&spec.endpoint));
    secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
    let mut config = ServerConfig { tools, subscription, secrets, ..ServerConfig::new(spec) };
    config.tool_prefix = tool_prefix.unwrap_or(config.tool_prefix);
    Ok(config)
}

/// The keys that say where a server is.
struct Address<'a> {
    is_websocket: Option<bool>,
    command: [Option<Node<'a>>; 4],
    url: [Option<Node<'a>>; 3],
}

impl<'a> Address<'a> {
    fn read(table: &mut Table<'a>) -> Result<Self> {
        Ok(Self {
            is_websocket: table.read("transport", |name| name.one_of(&[("stdio", false), ("websocket", true)]))?,
            command: ["command", "args", "env", "inheritEnv"].map(|key| table.take(key)),
            url: ["url", "token", "tokenIn"].map(|key| table.take(key)),
        })
    }

    /// Adds the token, which cannot be read back from an endpoint, to `secrets`.
    fn endpoint(self, server: &Node, secrets: &mut Vec<String>) -> Result<Endpoint> {
        match (&self.command, &self.url, self.is_websocket) {
            ([Some(_), ..], [Some(_), ..], None) => Err(server.error("give either a `command` or a `url`, not both")),
            ([Some(program), args, env, inherit], unused, None | Some(false)) => {
                unused.iter().flatten().for_each(Node::has_no_effect);
                let inherit_env = inherit.as_ref().map_or(Ok(false), Node::boolean)?;
                let mut child_env = if inherit_env { server.environment().added_by_file() } else { BTreeMap::new() };
                child_env.extend(env.as_ref().map_or(Ok(BTreeMap::new()), variables)?);
                Ok(Endpoint::Command {
                    program: executable(program)?,
                    args: args.as_ref().map_or(Ok(Vec::new()), Node::strings)?,
                    env: child_env,
                    inherit_env,
                })
            }
            (unused, [Some(url), token, place], None | Some(true)) => {
                unused.iter().flatten().for_each(Node::has_no_effect);
                let token = token.as_ref().map(Node::string).transpose()?.filter(|token| !token.is_empty());
                secrets.extend(token.clone());
                Ok(Endpoint::Url {
                    url: websocket_url(url)?,
                    token: token.inspect(|token| conceal(token, UNNAMED)).map(Into::into),
                    bearer: place
                        .as_ref()
                        .map_or(Ok(false), |place| place.one_of(&[("query", false), ("bearer", true)]))?,
                })
            }
            _ => Err(server.error("give a `command` for the stdio transport, or a `url` for websocket")),
        }
    }
}

/// `mcpl-host` means this very binary, which need not be on the path.
fn executable(command: &Node) -> Result<String> {
    let name = command.name()?;
    if name != "mcpl-host" {
        return Ok(name);
    }
    let path = std::env::current_exe().with_context(|| command.error("cannot find this program; give its path"))?;
    Ok(path.to_string_lossy().into_owned())
}

fn variables(env: &Node) -> Result<BTreeMap<String, String>> {
    env.entries()?.into_iter().map(|(name, value)| Ok((name.to_owned(), value.string()?))).collect()
}

fn websocket_url(node: &Node) -> Result<String> {
    let url = node.string()?;
    let is_websocket = url::Url::parse(&url).is_ok_and(|url| matches!(url.scheme(), "ws" | "wss" | "mcpl"));
    ensure!(is_websocket, node.error("expected an address that starts with ws://, wss:// or mcpl://"));
    Ok(url)
}

/// A pattern that names nothing is refused, since a slip in a denial would leave the capability granted.
fn capabilities(names: fn(Capability, &str) -> bool) -> impl Fn(&Node) -> Result<Vec<String>> {
    let read = move |node: &Node| {
        let pattern = node.string()?;
        let paths = || Capability::ALL.map(Capability::path).join(", ");
        let names_one = Capability::ALL.into_iter().any(|capability| names(capability, &pattern));
        ensure!(names_one, node.error(format_args!("this names no capability; they are {}", paths())));
        Ok(pattern)
    };
    move |list| list.list()?.iter().map(read).collect()
}

fn subscription(node: &Node) -> Result<Subscription> {
    match node.as_written() {
        Some(_) => node.one_of(&[("auto", Subscription::Auto), ("manual", Subscription::Manual)]),
        None => Ok(Subscription::Only(node.strings()?.into_iter().collect())),
    }
}

fn reconnect(table: &mut Table) -> Result<Option<Reconnect>> {
    let default = Reconnect::default();
    let interval = table.read("reconnectIntervalMs", Node::milliseconds)?.unwrap_or(default.interval);
    let max_interval = table.read("reconnectMaxIntervalMs", Node::milliseconds)?.unwrap_or(default.max_interval);
    Ok(table.read("reconnect", Node::boolean)?.unwrap_or(true).then_some(Reconnect { interval, max_interval }))
}
