//! Starts the runs of a schedule.
//!
//! The journal keeps a mark for each schedule, and moves it to a tick in the write that queues the tick's run. Every
//! worker goes through the ticks after the mark, and the first to get to one has it. So no worker leads, and none is
//! missed.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use tokio::time::sleep;

use super::builder::WorkerBuilder;
use crate::error::{Error, encode};
use crate::flow::Flow;
use crate::history::new_run;
use crate::journal::{Journal, Tick};
use crate::notify::Notifier;
use crate::retry::until_available;
use crate::schedule::{Overlap, Schedule};
use crate::terms::Terms;

/// A long wait looks at the time of day this often, since that may be set, and the machine may be suspended.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

impl WorkerBuilder {
    /// Starts a run of `flow` for each tick of `schedule`, exactly once among all the workers that have a schedule of
    /// that name. `input` gets the tick's time, and the run's key is the name and that time:
    /// `nightly 2027-01-31T01:30:00Z`.
    ///
    /// This worker need not have the flow's code.
    ///
    /// # Panics
    ///
    /// If it has a schedule of that name already.
    #[track_caller]
    pub fn schedule<I, T>(
        mut self,
        schedule: Schedule,
        flow: Flow<I, T>,
        input: impl Fn(SystemTime) -> I + Send + Sync + 'static,
    ) -> Self
    where
        I: Serialize + 'static,
        T: 'static,
    {
        let is_new = self.schedules.insert(schedule.name.clone());
        assert!(is_new, "the worker has a schedule called {:?} already", schedule.name);
        let (journal, notifier) = (self.setup.journal.clone(), self.setup.notifier.clone());
        let keep = move || async move {
            if let Err(error) = keep(&schedule, flow, input, journal, notifier).await {
                // The error stays out of the log, which nothing redacts. The tick is left for another worker.
                tracing::error!(schedule = schedule.name, kind = ?error.kind(), "a schedule has stopped on this worker");
            }
        };
        self.intake.chores.push(Box::new(move || Box::pin(keep())));
        self
    }
}

fn since_1970(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

async fn keep<I: Serialize, T>(
    schedule: &Schedule,
    flow: Flow<I, T>,
    input: impl Fn(SystemTime) -> I,
    journal: Arc<dyn Journal>,
    notifier: Arc<Notifier>,
) -> Result<(), Error> {
    let (name, from) = (&schedule.name, since_1970(schedule.since.unwrap_or_else(SystemTime::now)).as_secs());
    let mut mark = until_available(|| journal.join_schedule(name, &schedule.rule, from)).await?;
    loop {
        let now = since_1970(SystemTime::now());
        let Some(at) = schedule.next(mark, now.as_secs()) else { return Ok(()) };
        if at > now.as_secs() {
            sleep((Duration::from_secs(at) - now).min(LONGEST_SLEEP)).await;
            continue;
        }
        let input = encode("the run's input", &input(SystemTime::UNIX_EPOCH + Duration::from_secs(at)))?;
        let concurrency = (schedule.overlap != Overlap::Allow).then(|| (format!("schedule {name}"), 1));
        let terms = Terms { key: Some(schedule.key(at)), concurrency, deadline: None };
        let run = terms.apply(new_run(flow, input, None, false, |_| Vec::new())?, false)?;
        let tick = Tick { schedule: name.clone(), at, run, unless_busy: schedule.overlap == Overlap::Skip };
        if until_available(|| journal.tick(&tick)).await? {
            notifier.changed([]);
        }
        mark = at;
        tokio::task::yield_now().await;
    }
}
