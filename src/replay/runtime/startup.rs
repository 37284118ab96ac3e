//! The driver of a service's constructor, which answers it from a recorded start-up.
//!
//! The start-up is not under test. It only has to leave the service in the state that it had live, although the test
//! has other settings, another clock and other random numbers. So order does not count, and a command takes the unused
//! answer whose arguments are nearest to its own. Only the name and the arguments that are part of the program, such as
//! a query's SQL, must be the same.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Poll;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::driver::ReplayDriver;
use crate::driver::{Begun, Decision, Driver, DriverInfo, Event, Role, StepEnd, StepId, StepRequest};
use crate::run::narration::Brief;
use crate::run::{Answer, Name, Run, Startup, StepKind, printable};
use crate::schedule::{Asked, Divergence, DivergenceKind, details};
use crate::value::Likeness;

/// How many answers are looked at for each command, so that a long start-up takes linear time.
const WINDOW: usize = 1000;

const RECORD_AGAIN: &str = "If the constructor has changed, record a new start-up, and give it to the replay with \
                            `.startup(&run)`. The recorded requests can stay.";

/// A command's name and labels, and whether a spawned task makes it.
type Key = (Name, Vec<String>, bool);

pub(crate) struct StartupDriver {
    replay: Arc<ReplayDriver>,
    startup: Startup,
    /// The steps whose answers have not been given, in their order.
    unused: Mutex<HashMap<Key, VecDeque<(usize, Likeness)>>>,
}

impl StartupDriver {
    pub(crate) fn new(replay: Arc<ReplayDriver>, startup: Startup) -> Result<Self, Divergence> {
        let mut unused = HashMap::<Key, VecDeque<_>>::default();
        if let Some(run) = &startup.run {
            if !run.is_startup() {
                let headline =
                    format!("`.startup(..)` was given a run of `{}`, which is no start-up", Brief(&run.flow));
                return Err(Divergence::new(DivergenceKind::Setup, headline));
            }
            let mut in_task = Vec::with_capacity(run.steps.len());
            for ((index, step), is_detail) in run.steps.iter().enumerate().zip(details(&run.steps)) {
                in_task.push(step.kind == StepKind::Task || step.parent.is_some_and(|parent| in_task[parent]));
                if step.kind.is_command() && !is_detail {
                    let args = Likeness::of(step.args.as_ref());
                    let key = (step.name.clone(), args.labels.clone(), in_task[index]);
                    unused.entry(key).or_default().push_back((index, args));
                }
            }
        }
        Ok(Self { replay, startup, unused: Mutex::new(unused) })
    }

    fn take(&self, request: &StepRequest<'_>) -> Option<(usize, &Run)> {
        let (args, mut unused) = (Likeness::of(request.args_value().as_ref()), self.unused.lock());
        let steps = unused.get_mut(&(request.name.clone(), args.labels.clone(), request.task.is_some()))?;
        let distances = || steps.iter().take(WINDOW).map(|(_, recorded)| recorded.distance(&args));
        let equal = distances().position(|distance| distance == 0);
        let nearest = equal.or_else(|| Some(distances().enumerate().min_by_key(|(_, distance)| *distance)?.0))?;
        Some((steps.remove(nearest)?.0, self.startup.run.as_deref()?))
    }

    fn unanswered(&self, request: &StepRequest<'_>) -> Divergence {
        let (asked, Startup { id, trace_id, run }) = (Asked::new(request, None), &self.startup);
        let report = |headline| Divergence::new(DivergenceKind::Setup, headline).located(request.location);
        let Some(run) = run else {
            return report(format!("the builder asks for `{asked}`, and the run's start-up is not loaded"))
                .detail(format!("That is run {id}, in trace {trace_id}."))
                .advise(
                    "Fetch the recording with `tower-replay pull`, which brings both.\n\
                     Or give the replay any start-up of this service, with `.startup(&run)`.",
                );
        };
        let report = report(format!("the builder asks for `{asked}`, which start-up {id} does not have"));
        let omitted = run.omitted.iter().map(|it| format!("It leaves out the {}: {}.", it.place, it.reason));
        omitted.fold(report, |report, line| report.detail(printable(&line))).advise(RECORD_AGAIN)
    }
}

impl Driver for StartupDriver {
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
        let begun = |index: usize, decision| Begun { step: StepId(index as u32), decision, span: None };
        if !request.kind.is_command() {
            return begun(0, Decision::Live);
        }
        match self.take(request) {
            Some((index, run)) => {
                self.replay.heartbeat.beat();
                match &run.steps[index].answer {
                    // It lost a race, or its task was still in it when the start-up ended.
                    Answer::Dropped => begun(index, Decision::Halt),
                    answer => begun(index, Decision::Answer(answer.clone())),
                }
            }
            None if !matches!(request.role, Role::Effect | Role::Acquire) => begun(0, Decision::Live),
            None => {
                match request.task {
                    Some(_) => self.replay.state(|state| state.background.leave_waiting(request)),
                    None => self.replay.fail(self.unanswered(request)),
                }
                begun(0, Decision::Halt)
            }
        }
    }

    fn end(&self, _: StepId, _: StepEnd<'_>, _: bool) -> Poll<()> {
        Poll::Ready(())
    }

    fn notify(&self, event: Event<'_>) {
        if let (Event::Unreadable(step, error), Some(run)) = (event, &self.startup.run) {
            let name = run.steps.get(step.0 as usize).map_or("", |step| &step.name);
            let headline = format!("the start-up's answer to `{}` does not read as its type", Brief(name));
            let divergence = Divergence::new(DivergenceKind::Setup, headline).detail(printable(&error.to_string()));
            self.replay.fail(divergence.advise(RECORD_AGAIN));
        }
    }

    fn info(&self) -> DriverInfo {
        DriverInfo { is_replay: true, is_startup: true, ..DriverInfo::default() }
    }

    fn next_poll(&self) -> u32 {
        u32::MAX
    }
}
