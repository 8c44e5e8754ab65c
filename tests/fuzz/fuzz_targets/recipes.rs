//! Any file is either a usable recipe or an error that names a line of it, and no error quotes a variable's value.
#![no_main]

use std::collections::HashSet;
use std::path::{Component, Path};

use arbitrary::{Result, Unstructured};
use mcpl_host::recipe::{Environment, Recipe};

const SECRET: &str = "s3cr3t-0f-the-environment";
const RECIPES: &[&str] = &[
    "{\"name\": @,\n\"agent\": {@: @}}",
    "{\"name\": \"r\",\n\"agent\": {@: @,\n@: @, @: {@: @}}}",
    "{\"name\": \"r\", // two\n\"agents\": [{\"name\": @}, {@: @}],\n@: {@: @}}",
    "{\"name\": \"r\", \"agent\": {},\n\"mcpServers\": {@: {\"command\": @,\n@: @}, \"s\": {\"url\": @, @: @}}}",
    "@",
];
#[rustfmt::skip]
const VALUES: &[&str] = &[
    "null", "true", "false", "0", "1", "6e4", "1e999", "4294967295", "[@]", "[@, @]", "{@: @}", r#""""#, r#""../a""#,
    r#""${SECRET}""#, r#""${UNSET}""#, r#""${UNSET:-s}""#, r#""${""#,
    r#""${env:SECRET}""#, r#""wss://example.invalid/?token=${SECRET}""#,
];
const NAMES: &str = "name systemPrompt speculativeChannelChunks allowedTools denyToolsAtDispatch servers timezone \
    mcplServers enabledCapabilities disabledCapabilities enabledFeatureSets strict enabledTools toolPrefix args env \
    token channelSubscription requestTimeoutMs transport reconnect reconnectIntervalMs reconnectMaxIntervalMs provider \
    model baseUrl maxTokens cacheTtl thinking anthropicBetas enabled budgetTokens type proseRouting proseLock \
    autoContinue refusalHandling locus unpromptedChannel speech conversations subconscious modules subagents idleTtlMs \
    s mock openai-compatible locked auto channels.* UTC webui port wake \
    disabled cwd envFile headers Authorization timeout stdio http systemPromptFile";

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    check(&mut Unstructured::new(bytes)).ok();
});

fn check(input: &mut Unstructured) -> Result<()> {
    let names = Vec::from_iter(NAMES.split(' ').map(|name| format!("{name:?}")));
    let values = Vec::from_iter(VALUES.iter().copied().chain(names.iter().map(String::as_str)));
    let template = *input.choose(RECIPES)?;
    let mut text = fuzz::fill(input, template, &values)?.into_bytes();
    let at = input.int_in_range(0..=text.len())?;
    text.splice(at..at, input.arbitrary::<&[u8]>()?.iter().copied());
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, &text).unwrap();

    // The fuzzer learns the value from comparisons, and may write it into the file itself.
    let written = String::from_utf8_lossy(&text);
    // A check fetches no prompt, so no address that the fuzzer writes is ever dialled.
    let mut environment = Environment::for_check().unwrap();
    environment.variables = [("SECRET".to_owned(), SECRET.to_owned())].into();
    match futures_executor::block_on(Recipe::load(file.path(), &environment)) {
        Ok(Recipe { data_dir, agents, servers, .. }) => {
            let folder = Vec::from_iter(data_dir.strip_prefix(Path::new("data")).unwrap().components());
            let [Component::Normal(name)] = folder[..] else { panic!("{folder:?}") };
            // A folder's name folds case and punctuation, so more than the exact value can spell it.
            assert!(!name.to_string_lossy().contains(SECRET) || written.to_lowercase().contains("s3cr3t"));
            assert!(!agents.is_empty());
            assert_eq!(HashSet::<_>::from_iter(agents.iter().map(|agent| &agent.name)).len(), agents.len());
            let mut named = agents.iter().flat_map(|agent| agent.servers.iter().flatten());
            assert!(named.all(|id| servers.iter().any(|server| server.spec.id == *id)));
        }
        Err(error) => {
            let error = format!("{error:#}");
            let place = error.strip_prefix(&format!("{}:", file.path().display())).expect(&error);
            let line: usize = place.split(':').next().unwrap().parse().expect(&error);
            assert!((1..=text.split(|byte| b"\n\r".contains(byte)).count()).contains(&line), "{error}");
            assert!(!error.contains(SECRET) || written.contains(SECRET), "{error}");
        }
    }
    Ok(())
}
