//! From a message to the publish of its reply, beside the two commits and two pipe hops that no host can do without.

use std::thread::sleep;
use std::time::Duration;

use crate::rig::{Cat, Commits, LINE, PACE, Rig, message};
use crate::table::{excess, median, micros, row};

pub fn compare() {
    let start = || Rig::start(|recipe| recipe["agent"]["contextBudgetTokens"] = 150_000.into());
    let (mut fresh, mut seasoned, mut cat, commits) = (start(), start(), Cat::start(), Commits::open());
    for _ in 0..100 {
        seasoned.server.incoming(&Vec::from_iter((0..10).map(|_| message(LINE))));
        seasoned.model.request().say(LINE);
        seasoned.server.until("channels/publish");
    }
    let mut sample = || {
        let floor = cat.hop(LINE.as_bytes()) + commits.one() + cat.hop(LINE.as_bytes()) + commits.one();
        sleep(PACE * 2);
        [floor, fresh.exchange(message(LINE), LINE), seasoned.exchange(message(LINE), LINE)]
    };
    let samples: Vec<_> = (0..201).map(|_| sample()).collect();
    let [floor, short, long] = [0, 1, 2].map(|at| median(samples.iter().map(|sample| sample[at])));
    seasoned.server.incoming(&[message(LINE)]);
    assert!(seasoned.model.request().body.len() > 1000 * LINE.len(), "the history has not been summarised");

    let (beside, target) = (format!("two commits and two hops {}", micros(floor)), floor + Duration::from_micros(1500));
    row("Message to publish", &micros(short), &beside, &excess(short, floor), Some(("+1,500 µs", short <= target)));
    let target = Some(("+1,000 µs", long <= short + Duration::from_millis(1)));
    row("The same, with 1,000 messages of history", &micros(long), "the row above", &excess(long, short), target);
}
