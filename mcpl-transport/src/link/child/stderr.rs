//! Copies a child's standard error to the log, at a bounded rate.

use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, sleep, sleep_until};

use crate::Secrets;
use crate::link::printable;

/// In each window, lines are logged until they reach either limit.
const WINDOW: Duration = Duration::from_secs(10);
const MAX_WINDOW_LINES: usize = 500;
const MAX_WINDOW_BYTES: usize = 64 << 10;
/// The end of what went over the limit is logged after all, since a crash explains itself last.
const TAIL_BYTES: usize = 4 << 10;
/// A longer line is logged in pieces.
const MAX_LINE_BYTES: usize = 8 << 10;
/// While output is being left out, it is read in large pieces with a pause after each, so that it takes little time.
const FLOOD_READ_BYTES: usize = 64 << 10;
const FLOOD_PAUSE: Duration = Duration::from_millis(1);
const ORDINARY_READ_BYTES: usize = 4 << 10;

/// Logs until the stream ends.
pub(super) async fn log(server: String, stderr: impl AsyncRead + Unpin, secrets: Secrets) {
    let write = |entry: Entry<'_>| match entry {
        Entry::Line(line) => tracing::info!(server, "{}", loggable(line, &secrets)),
        Entry::LeftOut { bytes } => {
            tracing::warn!(server, "it writes too much to standard error, so {bytes} bytes were left out of this log");
        }
    };
    copy(stderr, write).await;
}

enum Entry<'a> {
    Line(&'a [u8]),
    LeftOut { bytes: usize },
}

async fn copy(mut stderr: impl AsyncRead + Unpin, mut write: impl FnMut(Entry<'_>)) {
    let mut unlogged = Vec::new();
    let mut window = Window::starting_now();
    loop {
        unlogged.reserve(ORDINARY_READ_BYTES);
        let mut is_open = matches!(stderr.read_buf(&mut unlogged).await, Ok(1..));
        if Instant::now() >= window.end {
            window = Window::starting_now();
        }
        take_lines(&mut unlogged, |line| {
            let has_room = window.admit(line);
            if has_room {
                write(Entry::Line(line));
            }
            has_room
        });
        if window.is_full {
            let mut left_out = 0;
            tokio::select! {
                biased;
                () = sleep_until(window.end) => {}
                () = keep_only_the_tail(&mut stderr, &mut unlogged, &mut left_out) => is_open = false,
            }
            if left_out > 0 {
                // The tail may start in the middle of a secret, which would not be recognised.
                let broken_line = unlogged.iter().position(|&byte| byte == b'\n').map_or(unlogged.len(), |end| end + 1);
                unlogged.drain(..broken_line);
                write(Entry::LeftOut { bytes: left_out + broken_line });
            }
            take_lines(&mut unlogged, |line| {
                write(Entry::Line(line));
                true
            });
            unlogged.shrink_to(ORDINARY_READ_BYTES);
            window = Window::starting_now();
        }
        if !is_open {
            if !unlogged.is_empty() {
                write(Entry::Line(&unlogged));
            }
            return;
        }
    }
}

/// Reads to the end of the stream, and counts what it does not keep. Cancelling this loses nothing.
async fn keep_only_the_tail(stderr: &mut (impl AsyncRead + Unpin), tail: &mut Vec<u8>, left_out: &mut usize) {
    loop {
        let excess = tail.len().saturating_sub(TAIL_BYTES);
        tail.drain(..excess);
        *left_out += excess;
        sleep(FLOOD_PAUSE).await;
        tail.reserve(FLOOD_READ_BYTES);
        if !matches!(stderr.read_buf(tail).await, Ok(1..)) {
            return;
        }
    }
}

/// Removes whole lines from the front of `bytes`, for as long as `take` accepts them.
fn take_lines(bytes: &mut Vec<u8>, mut take: impl FnMut(&[u8]) -> bool) {
    let mut taken = 0;
    while let Some(line) = first_line(&bytes[taken..])
        && take(line)
    {
        taken += line.len();
    }
    bytes.drain(..taken);
}

/// A line that is too long is split between words if possible, which keeps a secret in one piece.
fn first_line(bytes: &[u8]) -> Option<&[u8]> {
    let start = &bytes[..bytes.len().min(MAX_LINE_BYTES)];
    if let Some(end) = start.iter().position(|&byte| byte == b'\n') {
        return Some(&start[..=end]);
    }
    if start.len() < MAX_LINE_BYTES {
        return None;
    }
    let last_gap = start.iter().rposition(|&byte| byte.is_ascii_whitespace() || byte == b'"');
    Some(last_gap.map_or(start, |gap| &start[..=gap]))
}

/// The line without the secrets that the host gave the child, and unable to steer a terminal.
fn loggable(line: &[u8], secrets: &Secrets) -> String {
    printable(&secrets.scrub(&String::from_utf8_lossy(line.trim_ascii_end())))
}

struct Window {
    end: Instant,
    lines: usize,
    bytes: usize,
    is_full: bool,
}

impl Window {
    fn starting_now() -> Self {
        Self { end: Instant::now() + WINDOW, lines: 0, bytes: 0, is_full: false }
    }

    /// Counts a line, and says whether it is within the limits.
    fn admit(&mut self, line: &[u8]) -> bool {
        self.lines += 1;
        self.bytes += line.len();
        self.is_full = self.lines > MAX_WINDOW_LINES || self.bytes > MAX_WINDOW_BYTES;
        !self.is_full
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncWriteExt, DuplexStream};

    use super::*;

    /// The lines that are logged of what `child` writes, and how many bytes are said to be left out.
    async fn logged(child: impl AsyncFnOnce(&mut DuplexStream)) -> (Vec<String>, usize) {
        let (mut writer, reader) = tokio::io::duplex(64 << 10);
        let secrets = Secrets::from_iter(["hunter22"]);
        let mut lines = Vec::new();
        let mut left_out = 0;
        let write = |entry: Entry<'_>| match entry {
            Entry::Line(line) => lines.push(loggable(line, &secrets)),
            Entry::LeftOut { bytes } => left_out += bytes,
        };
        tokio::join!(async move { child(&mut writer).await }, copy(reader, write));
        (lines, left_out)
    }

    #[tokio::test(start_paused = true)]
    async fn logged_output_has_no_secrets_or_control_characters() {
        let (lines, _) = logged(async |out| out.write_all(b"\x1b[2Jlogin hunter22\rok\nbye").await.unwrap()).await;
        assert_eq!(lines, [r"\u{1b}[2Jlogin [secret]\rok", "bye"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_long_line_is_not_split_inside_a_secret() {
        let padding = "x".repeat(MAX_LINE_BYTES - 5);
        let line = format!("{padding} hunter22\n");
        let (lines, _) = logged(async |out| out.write_all(line.as_bytes()).await.unwrap()).await;
        assert_eq!(lines, [padding.as_str(), "[secret]"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_is_counted_and_its_start_and_end_are_logged() {
        let flood = format!("first\n{}last words\n", "noise hunter22\n".repeat(200_000));
        let (lines, left_out) = logged(async |out| out.write_all(flood.as_bytes()).await.unwrap()).await;
        let noise = &lines[1..lines.len() - 1];
        assert_eq!([&lines[0], &lines[lines.len() - 1]], ["first", "last words"]);
        assert!(noise.len() < 1000 && noise.iter().all(|line| line == "noise [secret]"), "{noise:?}");
        assert_eq!(left_out, (200_000 - noise.len()) * "noise hunter22\n".len());
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_without_line_ends_is_limited_too() {
        let (lines, left_out) = logged(async |out| out.write_all(&[b'x'; 1 << 20]).await.unwrap()).await;
        assert_eq!(lines.concat().len(), MAX_WINDOW_BYTES);
        assert_eq!(left_out, (1 << 20) - MAX_WINDOW_BYTES);
    }

    #[tokio::test(start_paused = true)]
    async fn output_within_the_limit_of_each_window_is_all_logged() {
        let (lines, left_out) = logged(async |out| {
            for _ in 0..3 {
                out.write_all("a line of ordinary length\n".repeat(MAX_WINDOW_LINES).as_bytes()).await.unwrap();
                sleep(WINDOW).await;
            }
        })
        .await;
        assert_eq!((lines.len(), left_out), (3 * MAX_WINDOW_LINES, 0));
    }
}
