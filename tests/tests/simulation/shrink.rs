//! Makes a failing run shorter.

/// Leaves out ever smaller stretches of steps while the run still fails, until no single step can go.
pub fn shrink(mut steps: Vec<u64>, mut fails: impl FnMut(&[u64]) -> bool) -> Vec<u64> {
    let mut stretch = steps.len().div_ceil(2).max(1);
    loop {
        let before = steps.len();
        let mut end = before;
        while end > 0 {
            let start = end.saturating_sub(stretch);
            let shorter = [&steps[..start], &steps[end..]].concat();
            if fails(&shorter) {
                steps = shorter;
            }
            end = start;
        }
        if stretch == 1 && steps.len() == before {
            return steps;
        }
        stretch = stretch.div_ceil(2);
    }
}

#[test]
fn only_the_steps_that_a_failure_needs_are_left() {
    let needed = [3, 41, 42, 150];
    assert_eq!(shrink((0..160).collect(), |steps| needed.iter().all(|step| steps.contains(step))), needed);
}
