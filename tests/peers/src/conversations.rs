//! Many conversations of one agent at once, beside the time that its model takes.

use std::collections::HashSet;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::footprint::memory_row;
use crate::rig::{Home, Host, LINE, Rig, Server, message};
use crate::table::{grouped, median, row};

const MODEL_TIME: Duration = Duration::from_secs(1);
/// The default of `limits.concurrentTurns`.
const BOUND: usize = 32;
const CROWD: usize = 1000;
const DIRECT_CONVERSATIONS: usize = 10_000;
/// 70,000 tokens, at the host's estimate of four bytes to a token.
const SHARED_HISTORY_BYTES: usize = 280_000;
const PRIVATE_WORDS: &str = "Between the two of us";

pub fn compare() {
    within_the_bound("32 conversations at once, the slowest", Rig::start(|_| {}));
    within_the_bound("The same, over 70,000 tokens of history", with_shared_history());
    crowd();
    direct_conversations();
}

/// A host that has answered `count` direct conversations, and the time that this took with all of them at once.
pub fn first_turns(count: usize) -> (Rig, Duration) {
    let mut rig = Rig::start(|_| {});
    let channels = rig.server.open_text_channels(count);
    let began = rig.server.incoming(&Vec::from_iter(channels.iter().map(|id| direct_message(id))));
    let Rig { server, model, .. } = &mut rig;
    let last = thread::scope(|scope| {
        let reading = scope.spawn(|| last_reply(server, &channels));
        channels.iter().for_each(|_| _ = model.request().say(LINE));
        reading.join().unwrap()
    });
    (rig, last - began)
}

fn within_the_bound(path: &str, Rig { mut server, model, host: _host }: Rig) {
    model.answer_after(MODEL_TIME, LINE);
    let channels = server.open_text_channels(BOUND);
    let slowest = median((0..5).map(|_| {
        sleep(Duration::from_millis(100));
        let began = mention_all(&mut server, &channels);
        last_reply(&mut server, &channels) - began
    }));
    let over = slowest - MODEL_TIME;
    let target = ("+50 ms", over <= Duration::from_millis(50));
    row(path, &millis(slowest), "the model 1,000 ms", &format!("+{}", millis(over)), Some(target));
}

/// A caller on a second server speaks while the host is idle, and then all through a crowd's turns.
fn crowd() {
    let home = Home::new();
    let voice = home.server("voice");
    let Rig { mut server, model, host } =
        Rig::start_in(home, Vec::new(), |recipe| recipe["mcpServers"]["voice"] = voice);
    let mut voice = Server::greet(host.home.pipes("voice"), Vec::new());
    model.answer_after(MODEL_TIME, LINE);
    let channels = server.open_text_channels(CROWD);
    let idle = median((0..9).map(|_| voice_turn(&mut voice)));

    let mut meanwhile = Vec::new();
    let began = mention_all(&mut server, &channels);
    let time = thread::scope(|scope| {
        let crowd = scope.spawn(|| last_reply(&mut server, &channels));
        // The first call comes while the host is still taking the crowd in.
        while !crowd.is_finished() {
            meanwhile.push(voice_turn(&mut voice));
        }
        crowd.join().unwrap() - began
    });

    let least = MODEL_TIME * CROWD.div_ceil(BOUND) as u32;
    let percent = (time.div_duration_f64(least) - 1.0) * 100.0;
    let beside = format!("32 at a time {}", millis(least));
    row("1,000 at once, the last", &millis(time), &beside, &format!("+{percent:.1}%"), Some(("+5%", percent <= 5.0)));
    memory_row("Their peak memory", host.peak_megabytes(), 100.0);
    let voice_row = |path, time: Duration, target| {
        let result = format!("{}{}", if time < idle { "−" } else { "+" }, millis(time.abs_diff(idle)));
        row(path, &millis(time), &format!("on an idle host {}", millis(idle)), &result, target);
    };
    let usual = median(meanwhile.iter().copied());
    voice_row("A voice turn meanwhile, median", usual, Some(("+1 ms", usual <= idle + Duration::from_millis(1))));
    voice_row("The same, as the 1,000 arrive", meanwhile[0], None);
    voice_row("The same, slowest of the others", *meanwhile[1..].iter().max().unwrap(), None);
}

fn direct_conversations() {
    let stop = |Rig { server, host, .. }: Rig| {
        drop(server);
        Host::stop(host)
    };
    let home = stop(with_shared_history());
    let before = home.stored_bytes();
    let mut rig = Rig::start_in(home, Vec::new(), widen_budget);
    for channels in rig.server.open_text_channels(DIRECT_CONVERSATIONS).chunks(BOUND) {
        rig.server.incoming(&Vec::from_iter(channels.iter().map(|id| direct_message(id))));
        for _ in channels {
            let request = rig.model.request();
            assert!(request.body.len() >= SHARED_HISTORY_BYTES, "the shared history has been cut");
            assert_eq!(std::str::from_utf8(&request.body).unwrap().matches(PRIVATE_WORDS).count(), 1);
            request.say(LINE);
        }
        last_reply(&mut rig.server, channels);
    }
    let peak = rig.host.peak_megabytes();
    let each = (stop(rig).stored_bytes() - before) as f64 / DIRECT_CONVERSATIONS as f64 / 1000.0;
    let path = "10,000 direct conversations over 70,000 shared tokens, disk for each";
    row(path, &format!("{each:.1} KB"), "", "", Some(("10 KB", each < 10.0)));
    row("Their peak memory", &format!("{peak:.1} MB"), "", "", None);
}

fn with_shared_history() -> Rig {
    let mut rig = Rig::start(widen_budget);
    let mut empty = None;
    loop {
        rig.server.incoming(&Vec::from_iter((0..10).map(|_| message(LINE))));
        let request = rig.model.request();
        let size = request.body.len();
        request.say(LINE);
        rig.server.until("channels/publish");
        if size - *empty.get_or_insert(size) >= SHARED_HISTORY_BYTES {
            return rig;
        }
    }
}

/// By default, a history of 70,000 tokens is summarised.
fn widen_budget(recipe: &mut Value) {
    recipe["agent"]["contextBudgetTokens"] = 180_000.into();
}

/// Sends one frame with a mention in each channel, and gives the time when it began to write.
fn mention_all(server: &mut Server, channels: &[String]) -> Instant {
    let mentions = channels.iter().map(|id| {
        let mut mention = message(LINE);
        mention["channelId"] = json!(id);
        mention
    });
    server.incoming(&Vec::from_iter(mentions))
}

/// Waits for one reply in each channel.
fn last_reply(server: &mut Server, channels: &[String]) -> Instant {
    let mut unanswered: HashSet<&str> = channels.iter().map(String::as_str).collect();
    loop {
        let (post, arrived) = server.until("channels/publish");
        assert!(unanswered.remove(post["channelId"].as_str().unwrap()), "nobody waits for {post}");
        if unanswered.is_empty() {
            return arrived;
        }
    }
}

/// From a question to the publish of its reply, less the model's time. The caller then listens for a moment.
fn voice_turn(voice: &mut Server) -> Duration {
    let asked = voice.incoming(&[message(LINE)]);
    let time = voice.until("channels/publish").1 - asked - MODEL_TIME;
    sleep(Duration::from_millis(37));
    time
}

fn direct_message(channel: &str) -> Value {
    let mut direct = message(&format!("{PRIVATE_WORDS}: {LINE}"));
    direct["channelId"] = json!(channel);
    direct["tags"] = json!(["chat:dm", "chat:from-human"]);
    direct
}

fn millis(time: Duration) -> String {
    match time.as_secs_f64() * 1e3 {
        short @ ..100.0 => format!("{short:.1} ms"),
        long => format!("{} ms", grouped(long)),
    }
}
