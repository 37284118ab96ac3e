//! The result of a replay.

use std::fmt;
use std::sync::Arc;

use super::matcher::Changes;
use super::subject::FlowEnd;
use crate::run::{Name, Outcome, Run};
use crate::schedule::details;
use crate::value::Difference;

/// A replay that got to its end. It displays as the story of the run.
pub struct Replayed<T> {
    run: Arc<Run>,
    value: Option<T>,
    pub(super) differences: Vec<Difference>,
    pub(super) changes: Changes,
}

impl<T> Replayed<T> {
    pub(super) fn new(
        recorded: Arc<Run>,
        ending: FlowEnd<T>,
        mut changes: Changes,
        differences: Vec<Difference>,
    ) -> Self {
        let run = match changes.steps.take() {
            Some(steps) => Arc::new(Run {
                steps,
                outcome: ending.outcome,
                output: ending.output,
                ..Arc::unwrap_or_clone(recorded)
            }),
            None => recorded,
        };
        Self { run, value: ending.value, differences, changes }
    }

    /// What the flow gave: a job's result, or a service's response.
    ///
    /// # Panics
    ///
    /// If it gave nothing, because it panicked or was cancelled as it had been live. See [`outcome`](Self::outcome).
    #[track_caller]
    pub fn output(&self) -> &T {
        let Some(value) = &self.value else { self.no_output() };
        value
    }

    /// Like [`output`](Self::output), by value.
    #[track_caller]
    pub fn into_output(mut self) -> T {
        let Some(value) = self.value.take() else { self.no_output() };
        value
    }

    #[track_caller]
    fn no_output(&self) -> ! {
        panic!("the replayed flow has no output, since it ended as {}: {}", self.run.outcome, self.run.output)
    }

    /// How the flow ended.
    pub fn outcome(&self) -> Outcome {
        self.run.outcome
    }

    /// The run as it was replayed, with each command's arguments and answer.
    pub fn run(&self) -> &Run {
        &self.run
    }

    /// The names of the commands that the flow made, in order.
    pub fn commands(&self) -> Vec<&str> {
        let steps = self.run.steps.iter().zip(details(&self.run.steps));
        steps.filter(|(step, is_detail)| step.kind.is_command() && !is_detail).map(|(step, _)| &*step.name).collect()
    }

    /// The names of the recorded commands that the flow no longer makes, each once.
    pub fn skipped(&self) -> Vec<&str> {
        distinct(&self.changes.skipped)
    }

    /// The names of the commands that the recording does not have, each once.
    pub fn added(&self) -> Vec<&str> {
        distinct(&self.changes.added)
    }

    /// The commands whose arguments changed, as [allowed](super::Replay::allow_args), and how.
    pub fn changed_args(&self) -> Vec<(&str, &[Difference])> {
        self.changes.args.iter().map(|(name, differences)| (&**name, &**differences)).collect()
    }

    /// How the response or result differs from the recorded one. Always empty after a strict replay.
    pub fn differences(&self) -> &[Difference] {
        &self.differences
    }

    /// The warnings, such as that the recording is of another [build](super::Replay::build).
    pub fn notes(&self) -> &[String] {
        &self.changes.notes
    }
}

fn distinct(names: &[Name]) -> Vec<&str> {
    let mut seen = foldhash::HashSet::default();
    names.iter().map(|name| &**name).filter(|name| seen.insert(*name)).collect()
}

impl<T> fmt::Display for Replayed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use crate::run::printable;
        self.run.fmt(f)?;
        self.skipped().into_iter().try_for_each(|name| write!(f, "\n  skipped  {}", printable(name)))?;
        self.notes().iter().try_for_each(|note| write!(f, "\n  note     {}", printable(note)))
    }
}

impl<T> fmt::Debug for Replayed<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
