//! From a model's fragment to its chunk, beside a hop through `cat`.

use std::sync::Barrier;
use std::thread::{self, sleep};
use std::time::Duration;

use serde_json::{Map, json};

use crate::rig::{Cat, Home, Host, Model, PACE, Rig, Server, message};
use crate::table::{excess, median, micros, percentile, row};

const FRAGMENT: &str = "sixteen bytes of";
const FRAGMENTS: usize = 50;
const SPEAKERS: usize = 100;
/// 50 fragments a second, as a hosted model writes.
const HOSTED_PACE: Duration = Duration::from_millis(20);

pub fn compare() {
    let (mut rig, mut cats, mut hops) = (Rig::start(|_| {}), [Cat::start(), Cat::behind_socket()], Vec::new());
    let mut between = || {
        hops.push(cats.each_mut().map(|cat| {
            sleep(PACE);
            cat.hop(FRAGMENT.as_bytes())
        }));
        sleep(PACE);
    };
    let calls: Vec<_> = (0..40).map(|_| speak(&mut rig.server, &rig.model, "chat", &mut between)).collect();
    let (all, first) = (median(calls.concat()), median(calls.iter().map(|call| call[0])));
    let [hop, from_socket] = [0, 1].map(|at| median(hops.iter().map(|hop| hop[at])));
    let beside = format!("`cat` {} (from a socket, {})", micros(hop), micros(from_socket));
    let limit = hop + Duration::from_micros(100);
    row("Fragment to chunk, median", &micros(all), &beside, &excess(all, hop), Some(("+100 µs", all <= limit)));
    row("The same, first of a stream", &micros(first), &beside, &excess(first, hop), Some(("+100 µs", first <= limit)));
    let cancel = median((0..40).map(|_| interrupt(&mut rig)));
    row("Interruption to cancel, median", &micros(cancel), &beside, &excess(cancel, hop), None);
    drop(rig);

    let rounds = [(); 3].map(|()| [many_agents(), many_cats()].map(|times| percentile(&times, 99)));
    let [ours, floor] = [0, 1].map(|at| median(rounds.map(|round| round[at])));
    let (beside, target) = (format!("100 `cat`s {}", micros(floor)), ("2,000 µs", ours < Duration::from_millis(2)));
    row("Fragment to chunk, 99%, 100 agents speaking", &micros(ours), &beside, &excess(ours, floor), Some(target));
}

/// One turn with one call. Gives the time of each of its fragments.
fn speak(server: &mut Server, model: &Model, id: &str, mut between: impl FnMut()) -> Vec<Duration> {
    server.incoming(&[message("Go")]);
    let mut request = model.request();
    request.begin_publish(id);
    request.flush();
    let time = |seq| {
        request.arguments(FRAGMENT);
        between();
        let began = request.flush();
        let (chunk, arrived) = server.until("channels/outgoing/chunk");
        assert!(chunk["seq"] == seq && chunk["content"] == FRAGMENT, "{chunk}");
        arrived - began
    };
    let times = (0..FRAGMENTS).map(time).collect();
    request.end_publish();
    server.until("channels/outgoing/complete");
    model.request().say("");
    sleep(PACE * 2);
    times
}

/// Speaks over a call that is being written, and gives the time until its cancel.
fn interrupt(Rig { server, model, .. }: &mut Rig) -> Duration {
    server.incoming(&[message("Go")]);
    let mut request = model.request();
    request.begin_publish("chat");
    request.arguments(FRAGMENT);
    request.flush();
    let mut interruption = message("Wait");
    let stream_id = server.until("channels/outgoing/chunk").0["streamId"].take();
    interruption["metadata"] = json!({"interrupts": {"streamId": stream_id, "heardChars": 7}});
    sleep(PACE);
    let began = server.incoming(&[interruption]);
    let (end, arrived) = server.until("channels/outgoing/complete");
    assert_eq!(end["cancelled"], true);
    model.request().say("");
    sleep(PACE * 2);
    arrived - began
}

/// Each has a server and takes turns without a pause, so some are always beginning or ending one.
fn many_agents() -> Vec<Duration> {
    let (home, ids) = (Home::new(), Vec::from_iter((0..SPEAKERS).map(|at| format!("voice{at}"))));
    let models: Vec<_> = ids.iter().map(|_| Model::listen()).collect();
    let mut agents: Vec<_> = ids.iter().zip(&models).map(|(id, model)| model.agent(id)).collect();
    agents.iter_mut().zip(&ids).for_each(|(agent, id)| agent["servers"] = json!([id]));
    let servers: Map<_, _> = ids.iter().map(|id| (id.clone(), home.server(id))).collect();
    let host = Host::start(home, &json!({"name": "bench", "agents": agents, "mcpServers": servers}));
    let speakers =
        ids.iter().zip(models).map(|(id, model)| (id, model, Server::greet(host.home.pipes(id), Vec::new())));
    at_once(speakers.collect(), |(id, model, server)| speak(server, model, id, || sleep(HOSTED_PACE)))
}

fn many_cats() -> Vec<Duration> {
    let hop = |cat: &mut Cat| {
        sleep(HOSTED_PACE);
        cat.hop(FRAGMENT.as_bytes())
    };
    at_once((0..SPEAKERS).map(|_| Cat::start()).collect(), |cat| (0..FRAGMENTS).map(|_| hop(cat)).collect())
}

/// Runs five turns of each speaker on a thread of its own. They start at even steps over one turn's length.
fn at_once<T: Send>(speakers: Vec<T>, turn: impl Fn(&mut T) -> Vec<Duration> + Sync) -> Vec<Duration> {
    let (turn, done) = (&turn, &Barrier::new(speakers.len()));
    thread::scope(|scope| {
        let start = |(at, mut speaker)| {
            scope.spawn(move || {
                sleep(HOSTED_PACE * FRAGMENTS as u32 * at / SPEAKERS as u32);
                let times: Vec<_> = (0..5).flat_map(|_| turn(&mut speaker)).collect();
                done.wait();
                times
            })
        };
        let threads: Vec<_> = (0..).zip(speakers).map(start).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}
