//! What a recorder does for runs that another [`Driver`] keeps, such as durable ones.

use std::sync::Arc;

use super::buffer::{Finished, group_of, size_of_run, spans_size};
use super::lasting_failure::has_lasting_failure;
use super::recorder::Recorder;
use crate::driver::Driver;
use crate::export::{Discard, Queued, Worth};
use crate::hook::{RunInfo, Summary, hooked};
use crate::run::{Run, TraceId};

/// **Unstable**, like [`resume`](crate::resume): for a [`Driver`] that keeps its run itself.
impl Recorder {
    /// The head sampler's decision for a run in this trace, given that of its parent span if it has one.
    pub fn samples(&self, trace_id: TraceId, parent_sampled: Option<bool>) -> bool {
        self.shared.sampler.samples(trace_id.0, parent_sampled)
    }

    /// `driver`, with this recorder's hooks applied to the steps of `run`.
    pub fn apply_hooks(&self, driver: Arc<dyn Driver>, run: &Run) -> Arc<dyn Driver> {
        if self.hooks.is_empty() { driver } else { hooked(driver, &self.hooks, Arc::new(info(run))) }
    }

    /// Takes a run that has ended. Hooks hear of it, and it is redacted and exported if it was
    /// [`sampled`](Self::samples) or the keep rule says so.
    ///
    /// Of the [limits](super::Limits), only those on the whole recorder apply. If the queue has no room for a run, it
    /// is dropped and counted or, if it failed, exported without its values.
    pub fn submit(&self, run: Run, sampled: bool) {
        let (flow, outcome, duration) = (&*run.flow, run.outcome, run.duration);
        let step_failed =
            has_lasting_failure(run.steps.iter().map(|step| (step.parent, step.place, Some(&step.answer))));
        let summary = Summary { flow, outcome, status: None, duration, step_failed, interrupted: run.cut.is_some() };
        self.hooks.each(|hook| hook.run_ended(&info(&run), &summary));
        let (queue, bytes) = (&self.shared.queue, size_of::<Run>() + spans_size(run.steps.len()) + size_of_run(&run));
        queue.open();
        match self.shared.choose(&summary, sampled, || group_of(&run)) {
            Ok(worth) if self.shared.reserve(bytes, bytes, 0) => {
                queue.submit(Finished::Run(Box::new(run)), bytes, bytes, worth)
            }
            Ok(worth) if worth > Worth::Success && bytes <= queue.capacity() / 4 => {
                queue.submit(Finished::Run(Box::new(run)), bytes, 0, worth);
            }
            Ok(Worth::Failed) => {
                let (stub, bytes) = Finished::Run(Box::new(run)).stub();
                queue.submit(stub, bytes, 0, Worth::Failed);
            }
            choice => queue.discard(0, choice.map_or_else(|why| why, Discard::Memory)),
        }
    }
}

fn info(run: &Run) -> RunInfo {
    RunInfo { id: run.id, trace_id: run.trace_id, flow: run.flow.clone() }
}
