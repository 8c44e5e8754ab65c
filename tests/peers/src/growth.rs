//! Everything else that a user touches, at three sizes, each ten times the last.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::rig::{Home, Host, LINE, Rig, Server, channel, message};
use crate::table::{growth_row, growth_times, median};
use crate::{conversations, intake};

pub const PARTS: [(&str, fn()); 7] = [
    ("text", text),
    ("replies", replies),
    ("channels", channels),
    ("tools", tools),
    ("rules", rules),
    ("recipes", recipes),
    ("store", store),
];

fn text() {
    let kinds = [
        ("prose", LINE),
        ("other scripts", "Привет, мир! こんにちは世界。Καλημέρα 😀 “quoted” — "),
        ("escapes and brackets", "\"C:\\dir\"\n\t[delivered] [x] [message \u{2028}\u{1}"),
    ];
    for (kind, unit) in kinds {
        growth_row(&format!("A message and a reply of {kind}, bytes each"), [10_000, 100_000, 1_000_000], |bytes| {
            let text = unit.repeat(bytes / unit.len());
            median((0..3).map(|_| Rig::start(|_| {}).exchange(message(&text), &text)))
        });
    }
    growth_row("A message with an image, bytes", [70_000, 700_000, 7_000_000], |bytes| {
        let mut image = b"GIF89a\x00\x04\x00\x04".to_vec();
        image.resize_with(bytes, || fastrand::u8(..));
        let mut picture = message("");
        picture["content"] = json!([{"type": "image", "mimeType": "image/gif", "data": BASE64_STANDARD.encode(image)}]);
        median((0..3).map(|_| Rig::start(|_| {}).exchange(picture.clone(), LINE)))
    });
    growth_row("One frame stored and acknowledged, messages", [500, 5000, 50_000], |count| {
        intake::flood(&mut Rig::start(defer(json!([]))).server, count, count, |number| number.to_string())
    });
}

fn replies() {
    growth_row("A streamed reply to its publish, fragments", [1000, 10_000, 100_000], |count| {
        let Rig { mut server, model, host: _host } = Rig::start(|_| {});
        server.incoming(&[message(LINE)]);
        let mut request = model.request();
        request.begin_publish("chat");
        (0..count).for_each(|_| request.arguments("sixteen bytes of"));
        let writing = std::thread::spawn(move || request.end_publish());
        server.until("channels/publish").1 - writing.join().unwrap()
    });
    growth_row("A reply to its last publish, envelopes", [5, 50, 500], |count| {
        let mut rig = Rig::start(|recipe| recipe["agent"]["proseRouting"] = "explicit".into());
        rig.server.incoming(&[message(LINE)]);
        let began = rig.model.request().say(&format!(">>#room {LINE}\n").repeat(count));
        (0..count).map(|_| rig.server.until("channels/publish").1).max().unwrap() - began
    });
    growth_row("First turns of direct conversations, all at once", [10, 100, 1000], |count| {
        conversations::first_turns(count).1
    });
}

fn channels() {
    let sizes = [1000, 10_000, 100_000];
    // With `room`, the last size is the most that a server may have.
    let register = |rig: &mut Rig, count: usize, is_open: bool| {
        let channels = Vec::from_iter((1..count).map(|at| channel(&format!("комната-{at}"), is_open)));
        rig.server.request("channels/register", json!({"channels": channels}))
    };
    let times = sizes.map(|count| {
        let mut rig = Rig::start(|_| {});
        let began = register(&mut rig, count, false);
        [
            rig.server.answered("channels/register") - began,
            rig.usual_exchange(),
            tool_call(&mut rig, "channel_list", json!({})),
        ]
    });
    rows(["Registering channels", "A turn among them", "`channel_list` among them"], sizes, times);
    growth_row("Registering and opening channels", sizes, |count| {
        let mut rig = Rig::start(|_| {});
        let began = register(&mut rig, count, true);
        (1..count).map(|_| rig.server.until("channels/open").1).max().unwrap() - began
    });
}

fn tools() {
    let sizes = [10, 100, 1000];
    let schema = json!({"type": "object", "properties": {"query": {"type": "string", "description": "What to find."}}});
    let tool = |at| json!({"name": format!("find_{at}"), "description": LINE, "inputSchema": schema});
    let times = sizes.map(|count| {
        let mut rig = Rig::start_in(Home::new(), (0..count).map(tool).collect(), |_| {});
        [rig.exchange(message(LINE), LINE), rig.usual_exchange()]
    });
    rows(["The first turn, tools", "A later turn, tools"], sizes, times);
}

fn rules() {
    type Condition = fn(usize) -> Value;
    let conditions: [(&str, Condition); 3] = [
        ("channel patterns", |at| json!({"channel": format!("team-{at}-*")})),
        ("text filters", |at| json!({"filter": {"type": "text", "pattern": format!("incident {at}")}})),
        ("regex filters", |at| json!({"filter": {"type": "regex", "pattern": format!(r"\b(ticket|case)-{at}\d*\b")}})),
    ];
    for (kind, condition) in conditions {
        growth_row(&format!("2,000 messages that match no wake rule, {kind}"), [10, 100, 1000], |count| {
            let rule = |at| json!({"name": format!("rule{at}"), "match": condition(at), "behavior": "always"});
            intake::flood(&mut Rig::start(defer((0..count).map(rule).collect())).server, 2000, 1, |number| {
                number.to_string()
            })
        });
    }
}

fn recipes() {
    let sizes = [100, 1000, 10_000];
    let times = sizes.map(|count| {
        let rig = Rig::start(|recipe| {
            recipe.as_object_mut().unwrap().remove("agent");
            recipe["agents"] = (0..count).map(|at| json!({"name": format!("agent{at}"), "provider": "mock"})).collect();
        });
        [rig.host.started.elapsed(), rig.host.home.time(&["check", "recipe.json"])]
    });
    rows(["Start to an open channel, agents", "`check`, agents"], sizes, times);
    growth_row("Start to every channel open, servers", [3, 30, 300], |count| {
        let (home, ids) = (Home::new(), Vec::from_iter((0..count).map(|at| format!("chat{at}"))));
        let servers: Value = ids.iter().map(|id| (id, home.server(id))).collect();
        let host = Host::start(home, &json!({"name": "bench", "agent": {"provider": "mock"}, "mcpServers": servers}));
        let _servers: Vec<_> = ids.iter().map(|id| Server::greet(host.home.pipes(id), Vec::new())).collect();
        host.started.elapsed()
    });
}

/// One store grows through each size. Every message is read in a turn, and summarised in time.
fn store() {
    const PER_TURN: usize = 200;
    let (sizes, mut stored, mut rig) = ([10_000, 100_000, 1_000_000], 0, Some(Rig::start(|_| {})));
    let times = sizes.map(|count| {
        let Rig { mut server, model, host } = rig.take().unwrap();
        for _ in (std::mem::replace(&mut stored, count)..count).step_by(PER_TURN) {
            server.incoming(&Vec::from_iter((0..PER_TURN).map(|_| message(LINE))));
            model.request().say(LINE);
            server.until("channels/publish");
        }
        std::thread::sleep(Duration::from_millis(100));
        drop(server);
        let rig = rig.insert(Rig::start_in(host.stop(), Vec::new(), |_| {}));
        let first = rig.host.started.elapsed() + rig.exchange(message(LINE), LINE);
        let searches = [(); 6].map(|()| tool_call(rig, "history", json!({"query": "visitor longer"})));
        let [why, export] = ["why", "export"]
            .map(|name| median((0..3).map(|_| rig.host.home.time(&[name, "--data-dir", "data/bench"]))));
        [first, rig.usual_exchange(), searches[0], median(searches), why, export]
    });
    let paths = [
        "Start to the first reply, stored messages",
        "A turn on that store",
        "The first search of it",
        "A later search",
        "`why` on it",
        "`export` of it",
    ];
    rows(paths, sizes, times);
}

/// From the model's call to the request that holds its result.
fn tool_call(rig: &mut Rig, tool: &str, arguments: Value) -> Duration {
    rig.server.incoming(&[message(LINE)]);
    let began = rig.model.request().call(tool, arguments);
    let next = rig.model.request();
    let time = next.arrived - began;
    assert!(!String::from_utf8_lossy(&next.body).contains(r#""is_error":true"#), "{tool} failed");
    next.say(LINE);
    rig.server.until("channels/publish");
    time
}

fn defer(rules: Value) -> impl FnOnce(&mut Value) {
    move |recipe| recipe["modules"] = json!({"wake": {"policies": rules, "default": "defer"}})
}

fn rows<const N: usize>(paths: [&str; N], sizes: [usize; 3], times: [[Duration; N]; 3]) {
    paths.iter().enumerate().for_each(|(at, path)| growth_times(path, sizes, times.map(|time| time[at])));
}
