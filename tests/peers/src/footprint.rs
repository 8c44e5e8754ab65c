//! Start-up, and what a host costs while nothing happens.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::rig::{Home, LINE, Rig, channel, message};
use crate::table::{median, micros, row};

const AGENTS: usize = 1000;
const IDLE: Duration = Duration::from_secs(5);

pub fn compare() {
    let mut home = Home::new();
    let (mut times, mut sizes) = (Vec::new(), Vec::new());
    for _ in 0..21 {
        let Rig { server, host, .. } = Rig::start_in(home, Vec::new(), |_| {});
        times.push(host.started.elapsed());
        sleep(Duration::from_millis(50));
        sizes.push(host.megabytes());
        drop(server);
        home = host.stop();
    }
    let (time, limit) = (median(times), Duration::from_millis(20));
    row(
        "Start to an open channel",
        &format!("{:.1} ms", time.as_secs_f64() * 1e3),
        "",
        "",
        Some(("20 ms", time <= limit)),
    );
    memory_row("Idle memory, after the start", median(sizes), 15.0);
    let mut rig = Rig::start_in(home, Vec::new(), |_| {});
    rig.usual_exchange();
    memory_row("The same, after 21 turns", rig.host.megabytes(), 15.0);
    drop(rig);

    let rig = Rig::start(|recipe| {
        let agent = recipe.as_object_mut().unwrap().remove("agent").unwrap();
        let named = |at| json!({"name": format!("agent{at}"), "baseUrl": agent["baseUrl"], "systemPrompt": LINE});
        recipe["agents"] = (0..AGENTS).map(named).collect();
    });
    idle_rows("1,000 idle agents", &rig);
    idle_rows("1,000 idle forks that have each had a turn", &forks(AGENTS).0);
}

/// A host with a fork for each of `count` channels, and the time that their first turns took, all at once.
pub fn forks(count: usize) -> (Rig, Duration) {
    let mut rig = Rig::start(|recipe| recipe["conversations"] = json!({}));
    let ids = Vec::from_iter((0..count).map(|at| format!("room{at}")));
    rig.server
        .request("channels/register", json!({"channels": Vec::from_iter(ids.iter().map(|id| channel(id, true)))}));
    ids.iter().for_each(|_| _ = rig.server.until("channels/open"));
    let mut messages: Vec<_> = ids.iter().map(|_| message(LINE)).collect();
    messages.iter_mut().zip(&ids).for_each(|(message, id)| message["channelId"] = json!(id));
    let began = rig.server.incoming(&messages);
    ids.iter().for_each(|_| _ = rig.model.request().say(LINE));
    let last = ids.iter().map(|_| rig.server.until("channels/publish").1).max().unwrap();
    (rig, last - began)
}

fn idle_rows(path: &str, Rig { host, .. }: &Rig) {
    sleep(Duration::from_secs(1));
    let before = host.processor_time();
    sleep(IDLE);
    assert!(!before.is_zero(), "this kernel keeps no scheduler statistics");
    let used = host.processor_time().checked_sub(before).expect("no thread ends while the host is idle");
    memory_row(path, host.megabytes(), 100.0);
    row("Their processor time in 5 s", &micros(used), "", "", Some(("none", used.is_zero())));
}

fn memory_row(path: &str, megabytes: f64, limit: f64) {
    row(path, &format!("{megabytes:.1} MB"), "", "", Some((&format!("{limit} MB"), megabytes <= limit)));
}
