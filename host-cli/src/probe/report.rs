//! What a probe found, as text.

use mcpl_proto::{Capability, ChannelDescriptor, Direction, Implementation, Tool};

use super::Findings;

pub fn write(server: &Implementation, findings: &Findings) -> String {
    let Findings { manifest, grant, .. } = findings;
    let protocol = match (manifest.is_mcpl(), manifest.version()) {
        (false, _) => "plain MCP".to_owned(),
        (true, version) => {
            format!(
                "MCPL {}{}",
                version.unwrap_or("of no version"),
                if grant.is_legacy() { ", in legacy mode" } else { "" }
            )
        }
    };
    let raw = if manifest.is_mcpl() { format!("{:#}", manifest.raw()) } else { String::new() };
    let feature_sets = grant.feature_sets().map(|(name, state)| match state {
        Ok(()) => format!("{name}: on"),
        Err(why) => format!("{name}: off, because {why}"),
    });
    let channels: Vec<_> = findings.registry.list().into_iter().map(|channel| channel.descriptor()).collect();
    let tools = findings.tools.as_deref().unwrap_or_default();
    let departures = findings.departures.iter().chain(&findings.refused_channels).cloned();
    let departures = departures.chain(channels.iter().filter_map(|channel| channel_departure(channel)));
    [
        section("Server", [format!("{} {} ({protocol})", server.name, server.version)]),
        section("Manifest", raw.lines().map(String::from)),
        section("Granted", grant.capabilities().map(|capability| capability.to_string())),
        section("Withheld", withheld(findings)),
        section("Feature sets", feature_sets),
        section("Channels", channels.iter().map(|channel| describe_channel(channel))),
        section("Tools", tools.iter().map(describe_tool)),
        section("Departures from the specification", departures.chain(tools.iter().filter_map(tool_departure))),
    ]
    .join("\n")
}

/// Each entry stays on one line, so that a server cannot write headings of its own.
fn section(heading: &str, entries: impl IntoIterator<Item = String>) -> String {
    let body: String = entries.into_iter().map(|entry| format!("  {}\n", entry.replace('\n', " "))).collect();
    format!("{heading}\n{}", if body.is_empty() { "  none\n" } else { &body })
}

fn withheld(Findings { policy, manifest, grant, .. }: &Findings) -> impl Iterator<Item = String> {
    let (opt_in, offer) = (policy.withheld(manifest), policy.grant(manifest));
    let missing = Capability::ALL.into_iter().filter(|&path| manifest.advertises(path) && !grant.allows(path));
    missing.map(move |capability| {
        let why = if opt_in.contains(&capability) {
            "off unless a recipe names it in enabledCapabilities (here, --allow)"
        } else if !offer.allows(capability) {
            "it needs another capability that is withheld"
        } else if grant.is_legacy() {
            "never granted in legacy mode"
        } else {
            "the server did not accept its grant"
        };
        format!("{capability}: {why}")
    })
}

fn describe_channel(channel: &ChannelDescriptor) -> String {
    let direction = match channel.direction {
        Some(Direction::Inbound) => "inbound only",
        Some(Direction::Outbound) => "outbound only",
        Some(Direction::Bidirectional) => "both ways",
        None => "no direction",
    };
    let traits = [
        (true, direction),
        (channel.initially_open, "starts open"),
        (channel.takes_early_speech(), "takes early speech"),
        (channel.is_thread_exact(), "posts to exact threads"),
        (channel.capabilities.history.is_some(), "has history"),
    ];
    let traits: Vec<_> = traits.into_iter().filter_map(|(has, name)| has.then_some(name)).collect();
    format!("{} \"{}\": {}", channel.id, channel.label, traits.join(", "))
}

fn describe_tool(tool: &Tool) -> String {
    format!("{}: {}", tool.name, tool.description.trim().lines().next().unwrap_or("no description"))
}

fn channel_departure(channel: &ChannelDescriptor) -> Option<String> {
    let lacks = [(channel.kind.is_empty(), "type"), (channel.direction.is_none(), "direction")];
    let lacks: Vec<_> = lacks.into_iter().filter_map(|(lacks, member)| lacks.then_some(member)).collect();
    (!lacks.is_empty()).then(|| format!("its channel \"{}\" has no valid {}", channel.id, lacks.join(" or ")))
}

fn tool_departure(tool: &Tool) -> Option<String> {
    let is_object = serde_json::from_str::<serde_json::Value>(tool.input_schema.get())
        .is_ok_and(|schema| schema["type"] == "object");
    (!is_object).then(|| format!("its tool \"{}\" has no inputSchema of type \"object\"", tool.name))
}
