//! Runs whose tasks outlived the recording.
//!
//! A failed request is exported within seconds, though a task of its may go on for hours. Its recording is then whole
//! up to one moment: it has the flow's ending, and all that the tasks had done by then. A replay repeats that much, and
//! leaves the steps that were in flight waiting, as they were live. What it has in flight at that point is
//! [described](Schedule::still_going), so that a pin can hold it.

use std::sync::Arc;

use super::pool::Keys;
use super::state::Schedule;
use super::tie_break::TieBreak;
use crate::run::http::BodyEnd;
use crate::run::{Output, Part, Run, Step, StepKind};

impl Schedule {
    /// The schedule for a test: it keeps notes for its doubts, and ends where the recording left its tasks if it did.
    pub(crate) fn for_test(keys: &Keys, run: Arc<Run>, tie_break: TieBreak) -> Self {
        let open = left_in_flight(&run);
        let mut schedule = Self::with_keys(keys, run, tie_break, |step| open.as_ref().is_some_and(|open| open[step]));
        schedule.leaves_tasks = open.is_some();
        schedule.leniency.excuses = Some(Vec::new());
        schedule
    }

    pub(crate) fn ends_before_its_tasks(&self) -> bool {
        self.leaves_tasks
    }

    /// If the recording ends before its tasks do, names the requests that have not ended, in an order that no race
    /// changes.
    pub(crate) fn still_going(&self) -> Option<String> {
        self.leaves_tasks.then(|| {
            let going = self.waiters.iter().filter(|waiter| !waiter.gone && !waiter.arrived);
            let mut names: Vec<_> = going.map(|waiter| &*waiter.asked.name).collect();
            names.sort_unstable();
            if names.is_empty() { "nothing".to_owned() } else { names.join(", ") }
        })
    }
}

/// For each step, whether it was in flight as the recording ended. `None` unless a task was, and the flow's ending is
/// there to compare with.
pub(crate) fn left_in_flight(run: &Run) -> Option<Vec<bool>> {
    run.omitted.iter().find(|omission| omission.place == Part::LaterSteps)?;
    // The recorder ends them all at one time, outside any poll, and records no step after that.
    let last = run.steps.iter().map(|step| step.end.at).max()?;
    let is_open = |step: &Step| step.end.poll == 0 && step.end.at == last;
    let task = run.steps.iter().find(|step| step.kind == StepKind::Task && is_open(step))?;
    let has_ending = match (&run.output, run.cut) {
        (_, Some(cut)) => cut.order < task.end.order,
        (Output::Response(response), None) => matches!(response.body.end, BodyEnd::Finished | BodyEnd::Failed(_)),
        (output, None) => *output != Output::None,
    };
    has_ending.then(|| run.steps.iter().map(is_open).collect())
}
