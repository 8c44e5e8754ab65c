//! Messages stored and acknowledged a second, beside a commit for each.

use std::io::{BufRead, BufWriter, Write};
use std::time::Duration;

use serde_json::json;

use crate::rig::{Commits, LINE, Rig, Server, message};
use crate::table::{grouped, row, timed};

const MESSAGES: usize = 200_000;

pub fn compare() {
    let commits = Commits::open();
    let floor = 1000.0 / (0..1000).map(|_| commits.one()).sum::<Duration>().as_secs_f64();
    let counted: fn(usize) -> String = |number| number.to_string();
    for (kind, id) in [("rising", counted), ("random", |_| format!("{:032x}", fastrand::u128(..)))] {
        let mut rig = Rig::start(|recipe| recipe["modules"] = json!({"wake": {"default": "defer"}}));
        let rate = MESSAGES as f64 / flood(&mut rig.server, MESSAGES, 1, id).as_secs_f64();
        let (ours, beside) = (format!("{}/s", grouped(rate)), format!("a commit for each {}", grouped(floor)));
        let (path, target) = (format!("Messages stored and acknowledged, {kind} ids"), ("30,000/s", rate >= 30_000.0));
        row(&path, &ours, &beside, &format!("{:.0}×", rate / floor), Some(target));
    }
}

/// Sends as fast as the host reads, and stops the clock at the last acknowledgement.
pub fn flood(server: &mut Server, messages: usize, per_frame: usize, id: fn(usize) -> String) -> Duration {
    let mut sample = message(LINE);
    sample["messageId"] = "ID".into();
    let (sample, from_host, to_host) = (sample.to_string(), &mut server.pipes.from_host, &server.pipes.to_host);
    let send = || {
        let mut to_host = BufWriter::with_capacity(1 << 16, to_host);
        for first in (0..messages).step_by(per_frame) {
            let batch: Vec<_> =
                (first..first + per_frame).map(|number| sample.replacen("ID", &id(number), 1)).collect();
            let params = format!(r#"{{"messages":[{}]}}"#, batch.join(","));
            writeln!(to_host, r#"{{"jsonrpc":"2.0","id":{first},"method":"channels/incoming","params":{params}}}"#)
                .unwrap();
        }
    };
    timed(|| {
        std::thread::scope(|scope| {
            scope.spawn(send);
            let (mut lines, mut accepted) = (from_host.lines(), 0);
            while accepted < messages {
                accepted += lines.next().unwrap().unwrap().matches(r#""accepted":true"#).count();
            }
        })
    })
}
