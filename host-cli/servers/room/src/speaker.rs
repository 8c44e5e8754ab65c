//! Speaks through a local program, started once for each sentence so that its exit marks what has been heard.

use std::collections::VecDeque;
use std::process::Stdio;
use std::str::FromStr;

use anyhow::ensure;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::sync::watch;

use super::voice::{Heard, Sentence, Speech};
use host_ui::printable::printable;

/// Hours of speech. Later sentences are only shown.
const MAX_WAITING: usize = 4096;

/// A program and its arguments. It parses from a command line with a shell's quoting, but no shell runs.
#[derive(Clone, Debug)]
pub struct Synthesiser {
    program: String,
    args: Vec<String>,
}

/// The sentences that a [`Synthesiser`] has yet to say.
pub struct Speaker {
    synthesiser: Synthesiser,
    queue: watch::Sender<Queue>,
}

/// What [`Speaker::run`] is doing.
pub enum Progress<'a> {
    Saying(&'a str),
    Quiet,
    Failed(String),
}

#[derive(Default)]
struct Queue {
    /// The first is being said.
    sentences: VecDeque<Sentence>,
    /// The end of the latest sentence, while its utterance may have more.
    unfinished: Option<Heard>,
    latest: u64,
    /// Utterances up to this one were talked over.
    hushed: u64,
    /// Where the person cut in, until a message carries it.
    heard: Option<Heard>,
}

impl FromStr for Synthesiser {
    type Err = &'static str;

    fn from_str(command: &str) -> Result<Self, Self::Err> {
        let mut words = shlex::split(command).unwrap_or_default().into_iter();
        let program = words.next().ok_or("write a command with its quotes closed, such as 'espeak-ng -s 170'")?;
        Ok(Self { program, args: words.collect() })
    }
}

impl Speaker {
    pub fn new(synthesiser: Synthesiser) -> Self {
        Self { synthesiser, queue: watch::Sender::default() }
    }

    pub fn obey(&self, speech: &Speech) {
        self.queue.send_modify(|queue| match *speech {
            Speech::Sentence(ref sentence @ Sentence { utterance, start, ref text }) => {
                if utterance > queue.hushed && queue.sentences.len() < MAX_WAITING {
                    queue.latest = queue.latest.max(utterance);
                    queue.unfinished = Some(Heard { utterance, chars: start + text.chars().count() });
                    queue.sentences.push_back(sentence.clone());
                }
            }
            Speech::Finished { utterance } | Speech::Silence { utterance } => {
                queue.unfinished.take_if(|end| end.utterance == utterance);
                if let Speech::Silence { .. } = speech {
                    queue.sentences.retain(|sentence| sentence.utterance != utterance);
                }
            }
        });
    }

    /// Falls silent. A sentence that is cut short counts as not heard.
    pub fn hush(&self) {
        self.queue.send_modify(|queue| {
            let cut = queue.sentences.front().map(|cut| Heard { utterance: cut.utterance, chars: cut.start });
            queue.heard = cut.or(queue.unfinished.take()).or(queue.heard);
            queue.sentences.clear();
            queue.hushed = queue.latest;
        });
    }

    /// Falls silent, and gives the place where the person last cut in, once.
    pub fn interrupt(&self) -> Option<Heard> {
        self.hush();
        let mut heard = None;
        self.queue.send_modify(|queue| heard = queue.heard.take());
        heard
    }

    /// Says sentences for ever.
    pub async fn run(&self, report: impl Fn(Progress<'_>)) {
        let mut changes = self.queue.subscribe();
        let mut was_failing = false;
        loop {
            let next = changes.wait_for(|queue| !queue.sentences.is_empty()).await;
            let Some(sentence) = next.ok().and_then(|queue| queue.sentences.front().cloned()) else { return };
            report(Progress::Saying(&sentence.text));
            let outcome = tokio::select! {
                biased;
                _ = changes.wait_for(|queue| queue.sentences.front() != Some(&sentence)) => Ok(()),
                outcome = self.synthesiser.say(&sentence.text) => outcome,
            };
            self.queue.send_modify(|queue| drop(queue.sentences.pop_front_if(|first| *first == sentence)));
            report(Progress::Quiet);
            if let (Err(why), false) = (&outcome, was_failing) {
                report(Progress::Failed(format!(
                    "Cannot speak with {}: {why}. Check --say.",
                    self.synthesiser.program
                )));
            }
            was_failing = outcome.is_err();
        }
    }
}

impl Synthesiser {
    /// Dropping this silences the program and any player that it started.
    async fn say(&self, text: &str) -> anyhow::Result<()> {
        let mut command = Command::new(&self.program);
        // Our standard output may be the wire.
        command.args(&self.args).stdin(Stdio::piped()).stdout(Stdio::null()).process_group(0);
        let mut group = Group(command.spawn()?);
        if let Some(mut input) = group.0.stdin.take() {
            // A program that does not read is judged by its exit status.
            let _ = input.write_all(format!("{}\n", printable(text.trim())).as_bytes()).await;
        }
        let status = group.0.wait().await?;
        ensure!(status.success(), "it ended with {status}");
        Ok(())
    }
}

/// The leader of a process group, which is killed if the leader has not been waited for.
struct Group(Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}
