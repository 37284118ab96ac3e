//! What decides a replay's answers: the strict [`Schedule`], or matching by name.

use std::time::Duration;

use crate::driver::StepId;
use crate::run::{Name, Step};
use crate::schedule::{Answering, Diagnosing, Divergence, Pacing, Schedule};
use crate::value::{Difference, ValueError};

/// What a test needs beyond what a durable run does.
pub(super) trait Matcher: Answering + Pacing + Diagnosing + Send {
    /// See [`Driver::rank`](crate::driver::Driver::rank).
    fn rank(&self, step: StepId) -> usize {
        step.0 as usize
    }

    /// The report for an answer that does not read as its type.
    fn unreadable(&self, step: StepId, error: &ValueError) -> Divergence {
        Divergence::unreadable(self.asked(step), error)
    }

    /// How far past its time, by the paused clock, the flow may be before it counts as stuck.
    fn slack(&self) -> Duration;

    /// Whether the recording ends before its tasks do.
    fn leaves_tasks(&self) -> bool;

    /// A divergence that shows only once the flow has ended.
    fn in_hindsight(&self) -> Option<Divergence> {
        None
    }

    fn changes(&mut self) -> Changes;

    /// The schedule, if the replay is strict. Only that knows of races.
    fn schedule(&self) -> Option<&Schedule> {
        None
    }
}

/// How a replay that got to its end compares with the recording.
#[derive(Debug)]
pub(super) struct Changes {
    /// The steps as they were replayed, if they are not the recorded ones.
    pub(super) steps: Option<Vec<Step>>,
    pub(super) skipped: Vec<Name>,
    pub(super) added: Vec<Name>,
    pub(super) args: Vec<(Name, Vec<Difference>)>,
    pub(super) notes: Vec<String>,
    /// The indexes of the recorded steps that answered a command which can fail.
    pub(super) fallible: Vec<usize>,
}

impl Changes {
    pub(super) const NONE: Self = Self {
        steps: None,
        skipped: Vec::new(),
        added: Vec::new(),
        args: Vec::new(),
        notes: Vec::new(),
        fallible: Vec::new(),
    };
}

impl Matcher for Schedule {
    fn rank(&self, step: StepId) -> usize {
        self.recorded(step).unwrap_or(usize::MAX)
    }

    fn slack(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn leaves_tasks(&self) -> bool {
        self.ends_before_its_tasks()
    }

    fn changes(&mut self) -> Changes {
        Changes::NONE
    }

    fn schedule(&self) -> Option<&Schedule> {
        Some(self)
    }
}
