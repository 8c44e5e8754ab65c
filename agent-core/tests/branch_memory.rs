//! What branches cost. This has a process to itself, since it measures the whole of one.
#![cfg(all(feature = "providers", target_os = "linux"))]

use agent_core::model::{Block, Entry, Model, Part, Prompt};
use agent_core::provider::{Anthropic, OpenAiCompatible, ProviderConfig};
use serde_json::value::RawValue;

fn resident_kib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn a_thousand_branches_and_their_requests_share_a_long_history() {
    let config = ProviderConfig::new("m", "http://127.0.0.1");
    let models: [Box<dyn Model>; 2] =
        [Box::new(Anthropic::new(config.clone()).unwrap()), Box::new(OpenAiCompatible::new(config).unwrap())];
    let words = || vec![Part::Text("so it is, we say so ".repeat(5))];
    let mut alive = Vec::new();
    for model in models {
        let mut trunk = model.open(&Prompt::default());
        // 100,000 tokens: half in calls, and half in a user's side that no response has ended.
        for number in 0..700 {
            let id = format!("toolu_{number:024}");
            let arguments = RawValue::from_string("{}".into()).unwrap();
            let call = Block::Call { id: id.clone(), name: "f".into(), arguments, attached: None };
            trunk.push(&Entry::Assistant(vec![call]));
            trunk.push(&Entry::ToolResult { call_id: id, content: words(), is_error: false });
        }
        (0..2000).for_each(|_| trunk.push(&Entry::User(words())));
        let before = resident_kib();
        for _ in 0..1000 {
            trunk.push(&Entry::User(words()));
            trunk.mark_shared();
            let mut branch = trunk.branch().unwrap();
            branch.push(&Entry::User(words()));
            alive.push((branch.respond(), branch));
        }
        let grown = resident_kib().saturating_sub(before);
        println!("{}: {grown} KiB", model.info().vendor);
        assert!(grown < 25_000, "{grown} KiB");
    }
}
