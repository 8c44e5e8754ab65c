//! The rows of the two tables.

use std::time::{Duration, Instant};

pub const COMPARISON: &str = "| Path | mcpl-host | Beside | Result | Target | Met |\n|---|--:|---|--:|--:|---|";
pub const GROWTH: &str = "| Path | Sizes | Times, ms | Last step |\n|---|---|---|--:|";

pub fn row(path: &str, ours: &str, beside: &str, result: &str, target: Option<(&str, bool)>) {
    let (target, is_met) = target.map_or(("", ""), |(target, is_met)| (target, if is_met { "yes" } else { "**no**" }));
    println!("| {path} | {ours} | {beside} | {result} | {target} | {is_met} |");
}

/// A rate as a multiple of the best of `peers`. `floors` are only shown.
pub fn rate_row(path: &str, unit: &str, ours: f64, peers: &[(&str, f64)], floors: &[(&str, f64)], target: Option<f64>) {
    let ratio = ours / peers.iter().map(|(_, rate)| *rate).fold(0.0, f64::max);
    let beside: Vec<_> = peers.iter().chain(floors).map(|(name, rate)| format!("{name} {}", grouped(*rate))).collect();
    let target = target.map(|least| (format!("{least}×"), ratio >= least));
    let target = target.as_ref().map(|(text, is_met)| (text.as_str(), *is_met));
    row(path, &format!("{}{unit}", grouped(ours)), &beside.join("; "), &format!("{ratio:.2}×"), target);
}

/// Times `measure` at each size, and shows how much longer the last took than the one before.
pub fn growth_row(path: &str, sizes: [usize; 3], measure: impl FnMut(usize) -> Duration) {
    growth_times(path, sizes, sizes.map(measure));
}

pub fn growth_times(path: &str, sizes: [usize; 3], times: [Duration; 3]) {
    let shown = times.map(|time| match time.as_secs_f64() * 1e3 {
        ms @ ..100.0 => format!("{ms:.1}"),
        ms => grouped(ms),
    });
    let (sizes, step) = (sizes.map(|size| grouped(size as f64)), times[2].div_duration_f64(times[1]));
    println!("| {path} | {} | {} | {step:.1}× |", sizes.join("; "), shown.join("; "));
}

pub fn grouped(number: f64) -> String {
    match number.round() as u64 {
        ..10 if number.fract() != 0.0 => format!("{number:.1}"),
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", grouped((large / 1000) as f64), large % 1000),
    }
}

pub fn micros(time: Duration) -> String {
    format!("{} µs", grouped(time.as_secs_f64() * 1e6))
}

/// How much longer `time` is than `floor`.
pub fn excess(time: Duration, floor: Duration) -> String {
    format!("{}{}", if time < floor { "−" } else { "+" }, micros(time.abs_diff(floor)))
}

pub fn percentile<T: Copy + PartialOrd>(samples: &[T], percent: usize) -> T {
    let mut samples = samples.to_vec();
    samples.sort_by(|a, b| a.partial_cmp(b).unwrap());
    samples[samples.len() * percent / 100]
}

pub fn median<T: Copy + PartialOrd>(samples: impl IntoIterator<Item = T>) -> T {
    percentile(&Vec::from_iter(samples), 50)
}

pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    std::hint::black_box(work());
    began.elapsed()
}
