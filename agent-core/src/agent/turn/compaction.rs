//! Keeps every request within the budget, and mends a history that the provider rejects.

use std::collections::HashSet;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::response::Finished;
use super::{Cut, Turn};
use crate::agent::history::cut::{self, Cutter};
use crate::agent::history::summary::Summariser;
use crate::agent::history::transcript;
use crate::agent::history::{Row, Summary};
use crate::json::hex_digest;
use crate::model::{Entry, ErrorKind, Part, Usage};
use crate::store::StoreError;

/// How long a request that does not fit waits for a summary, before it goes ahead with a gap.
const PATIENCE: Duration = Duration::from_secs(60);
const REST_AFTER_FAILURE: Duration = Duration::from_secs(300);
/// The room for history even when the prompt and tools leave less.
const MIN_ROOM: usize = 1000;
/// How many times one request is shortened because the provider finds it too long.
const MAX_CUTS: u32 = 12;

/// What an agent has learnt of its model's limits, and the summary that is being written.
#[derive(Default)]
pub struct Compactor {
    /// The provider's latest count of a request, and our estimate of it.
    counted: Option<(u64, usize)>,
    /// An estimate below one that the provider found too long.
    ceiling: Option<usize>,
    job: Option<Job>,
    rests_until: Option<Instant>,
}

/// A summary of the rows before `place`. Dropping it aborts the request.
struct Job {
    window: u64,
    place: usize,
    task: JoinSet<Result<(Summary, Usage), String>>,
}

impl Turn<'_> {
    /// Gets a response. If the provider rejects the request, it tries a shorter history or one without images, and
    /// keeps that only if it works: the fault may lie in the recipe.
    pub async fn respond_within_budget(&mut self) -> Result<Finished, Cut> {
        let ceiling = self.agent.compactor.ceiling;
        let result = self.respond_or_mend().await;
        self.agent.journal.end_trial(result.is_ok());
        if result.is_err() {
            self.agent.compactor.ceiling = ceiling;
        }
        result
    }

    /// Starts a summary once the history nears its limit, so that it is ready before it is needed.
    pub async fn summarise_ahead(&mut self) {
        let is_last_request = self.agent.port.is_ephemeral() && self.state.end.is_some();
        if self.agent.journal.size().1 > self.room() * 4 / 5
            && !is_last_request
            && let Err(error) = self.start_summary().await
        {
            tracing::error!(agent = %self.agent.port.name(), "cannot read the history to summarise it: {error}");
        }
    }

    async fn respond_or_mend(&mut self) -> Result<Finished, Cut> {
        let (deadline, mut cuts) = (Instant::now() + PATIENCE, 0);
        loop {
            self.fit(deadline).await?;
            let ((prompt, history), before) = (self.agent.journal.size(), self.state.usage.input_tokens);
            let error = match self.respond().await {
                Ok(response) => {
                    let counted = self.state.usage.input_tokens.saturating_sub(before);
                    self.agent.compactor.counted = Some((counted, prompt + history));
                    return Ok(response);
                }
                Err(Cut::Model(error)) => error,
                Err(cut) => return Err(cut),
            };
            match error.kind {
                ErrorKind::TooLong if history > MIN_ROOM && cuts < MAX_CUTS => {
                    cuts += 1;
                    self.agent.journal.begin_trial().await?;
                    self.agent.compactor.ceiling = Some(prompt + history * 3 / 4);
                }
                ErrorKind::Rejected if self.drop_images().await? => {}
                _ => return Err(error.into()),
            }
            tracing::warn!(agent = %self.agent.port.name(), error = ?error.message, "asking again with less history");
            self.flush_notices();
        }
    }

    /// Takes up a summary that is ready. Waits for one only if the request would not fit otherwise.
    async fn fit(&mut self, deadline: Instant) -> Result<(), Cut> {
        self.take_summary(None).await?;
        // The first may be one that was started before the history outgrew its room.
        for _ in 0..2 {
            if self.overflows() && Instant::now() < deadline {
                self.start_summary().await?;
                self.take_summary(Some(deadline)).await?;
            }
        }
        if self.overflows() {
            tracing::warn!(agent = %self.agent.port.name(), "old history is cut without a summary");
            let rows = self.agent.journal.window().await?;
            let (place, gap) = (self.cutter().place(&rows), cut::gap(&rows));
            self.cut(rows, place, gap).await?;
        }
        Ok(())
    }

    async fn start_summary(&mut self) -> Result<(), StoreError> {
        let (Compactor { job, rests_until, .. }, window) = (&self.agent.compactor, self.agent.journal.windows());
        if job.as_ref().is_some_and(|job| job.window == window) || rests_until.is_some_and(|end| Instant::now() < end) {
            return Ok(());
        }
        let mut rows = self.agent.journal.window().await?;
        let place = self.cutter().place(&rows);
        rows.truncate(place);
        let port = &self.agent.port;
        let model = port.config.context.summariser.as_ref().unwrap_or(&port.config.model).clone();
        let summariser = Summariser {
            hub: self.agent.hub.clone(),
            payer: port.clone(),
            model,
            limit: self.limit(),
            allowance: self.room() / 8,
        };
        let (mut task, store) = (JoinSet::new(), port.store.clone());
        task.spawn(async move {
            let summary = summariser.run(rows).await;
            // What leaves the window is what will be looked up. A search indexes whatever this leaves.
            drop(store.index(transcript::words));
            summary
        });
        self.agent.compactor.job = Some(Job { window, place, task });
        Ok(())
    }

    /// With no deadline, it does not wait.
    async fn take_summary(&mut self, deadline: Option<Instant>) -> Result<(), Cut> {
        let (compactor, window) = (&mut self.agent.compactor, self.agent.journal.windows());
        // A summary of an earlier window may hold what a rewind has since hidden.
        compactor.job.take_if(|job| job.window != window);
        let Some(Job { place, task, .. }) = &mut compactor.job else { return Ok(()) };
        let ended = match deadline {
            None => task.try_join_next(),
            Some(deadline) => tokio::select! {
                () = self.agent.gate.halted() => return Err(Cut::Halted),
                ended = timeout_at(deadline, task.join_next()) => ended.ok().flatten(),
            },
        };
        let (Some(ended), place) = (ended, *place) else { return Ok(()) };
        compactor.job = None;
        match ended.map_err(|error| error.to_string()).flatten() {
            Ok((summary, usage)) => {
                self.state.usage += usage;
                let rows = self.agent.journal.window().await?;
                self.cut(rows, place, summary).await?;
            }
            Err(error) => {
                tracing::warn!(agent = %self.agent.port.name(), ?error, "a summary failed");
                compactor.rests_until = Some(Instant::now() + REST_AFTER_FAILURE);
            }
        }
        Ok(())
    }

    /// Starts a window, and tells the agent again what went with the old one.
    async fn cut(&mut self, rows: Vec<Row>, place: usize, summary: Summary) -> Result<(), StoreError> {
        let rows = self.cutter().window(rows, place, summary);
        let shown: HashSet<String> = rows.iter().filter_map(injection_digest).collect();
        self.agent.memory.injected.values_mut().for_each(|given| given.retain(|digest| shown.contains(digest)));
        self.agent.memory.told_live.clear();
        self.route(|routing| routing.forget_told());
        self.agent.journal.start_window(rows);
        self.agent.toolset().await?;
        self.announce();
        Ok(())
    }

    /// Says whether there were any.
    async fn drop_images(&mut self) -> Result<bool, StoreError> {
        let (mut rows, mut has_any) = (self.agent.journal.window().await?, false);
        for part in rows.iter_mut().filter_map(Row::parts_mut).flatten() {
            if let Part::Image { .. } = part {
                (*part, has_any) = (Part::Text("(image: not shown, since the provider rejected one)".into()), true);
            }
        }
        if has_any {
            self.agent.journal.begin_trial().await?;
            self.agent.journal.start_window(rows);
            self.agent.toolset().await?;
        }
        Ok(has_any)
    }

    /// Keeps the messages that are still owed an answer, and what the hooks last gave.
    fn cutter(&self) -> Cutter<impl Fn(&Row) -> bool> {
        let (inbox, injected) = (&self.agent.inbox, &self.agent.memory.injected);
        Cutter {
            room: self.room(),
            recent_tokens: self.agent.port.config.context.recent_tokens as usize,
            is_mid_turn: self.state.rounds > 0,
            is_needed: move |row: &Row| match row {
                Row::Message(id, _) => inbox.get(id).is_some(),
                _ => injection_digest(row).is_some_and(|row| injected.values().any(|given| given.contains(&row))),
            },
        }
    }

    fn overflows(&self) -> bool {
        self.agent.journal.size().1 > self.room()
    }

    /// How much of the limit is left for history.
    fn room(&self) -> usize {
        self.limit().saturating_sub(self.agent.journal.size().0).max(MIN_ROOM)
    }

    /// The budget in estimated tokens. It shrinks if the provider counts more than that, though never to less than a
    /// token for each byte.
    fn limit(&self) -> usize {
        let (Compactor { counted, ceiling, .. }, budget) =
            (&self.agent.compactor, self.agent.port.config.context.tokens);
        let density = counted.map_or(1.0, |(counted, estimate)| counted as f64 / estimate.max(1) as f64);
        ((f64::from(budget) / density.clamp(1.0, 4.0)) as usize).min(ceiling.unwrap_or(usize::MAX))
    }
}

fn injection_digest(row: &Row) -> Option<String> {
    if let Row::Entry(entry @ Entry::User(_)) = row { Some(hex_digest(entry)) } else { None }
}
