//! What decides a replay's answers: the strict [`Schedule`], or matching by name.

use std::task::{Context, Poll};
use std::time::Duration;

use crate::driver::{Decision, StepId, StepRequest};
use crate::run::{Answer, Name, Step};
use crate::schedule::{Asked, Divergence, Doubts, Next, Schedule};
use crate::value::{Difference, ValueError};

/// The methods mean what those of [`Schedule`] do.
pub(super) trait Matcher: Send {
    fn begin(&mut self, request: &StepRequest<'_>) -> (StepId, Decision);
    fn poll_begin(&mut self, step: StepId, cx: &Context<'_>) -> Poll<Decision>;
    fn poll_start(&mut self, step: StepId, cx: &Context<'_>) -> Poll<()>;
    fn poll_answer(&mut self, step: StepId, cx: &Context<'_>) -> Poll<Answer>;
    fn end(&mut self, step: StepId, panicked: bool) -> Poll<()>;
    fn poll_end(&mut self, step: StepId, cx: &Context<'_>) -> Poll<()>;
    fn dropped(&mut self, step: StepId, withdrawn: bool);
    fn asked(&self, step: StepId) -> &Asked;
    fn recorded(&self, step: StepId) -> Option<usize>;
    /// See [`Driver::rank`](crate::driver::Driver::rank).
    fn rank(&self, step: StepId) -> usize {
        step.0 as usize
    }
    /// The report for an answer that does not read as its type.
    fn unreadable(&self, step: StepId, error: &ValueError) -> Divergence {
        Divergence::unreadable(self.asked(step), error)
    }

    fn next(&mut self) -> Next;
    fn paced_answer(&self, _polls: u32) -> Option<(Duration, u32)> {
        None
    }
    fn release(&mut self);
    fn cut(&mut self);
    fn before_timers(&mut self);
    fn timer_came_first(&mut self) {}
    fn now(&self) -> Duration;
    fn progress(&self) -> u64;
    /// How far past its time, by the paused clock, the flow may be before it counts as stuck.
    fn slack(&self) -> Duration;

    fn has_diverged(&self) -> bool;
    /// Whether the run may end here, with no recorded step left that the flow still owes.
    fn may_end(&self) -> bool;
    fn leaves_tasks(&self) -> bool {
        false
    }
    fn still_going(&self) -> Option<String> {
        None
    }
    fn may_vary(&self) -> bool;
    fn divergence(&self, has_ended: bool) -> Divergence;
    fn in_context(&self, divergence: Divergence) -> Divergence;
    fn race_hints(&self) -> Vec<&'static str> {
        Vec::new()
    }
    fn doubts(&self) -> Doubts {
        Doubts::none()
    }
    fn changes(&mut self) -> Changes;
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

macro_rules! forward {
    ($(fn $name:ident($self:ident: $receiver:ty $(, $arg:ident: $type:ty)*) $(-> $output:ty)?;)*) => {$(
        fn $name($self: $receiver $(, $arg: $type)*) $(-> $output)? {
            Schedule::$name($self $(, $arg)*)
        }
    )*};
}

impl Matcher for Schedule {
    forward! {
        fn begin(self: &mut Self, request: &StepRequest<'_>) -> (StepId, Decision);
        fn poll_begin(self: &mut Self, step: StepId, cx: &Context<'_>) -> Poll<Decision>;
        fn poll_start(self: &mut Self, step: StepId, cx: &Context<'_>) -> Poll<()>;
        fn poll_answer(self: &mut Self, step: StepId, cx: &Context<'_>) -> Poll<Answer>;
        fn end(self: &mut Self, step: StepId, panicked: bool) -> Poll<()>;
        fn poll_end(self: &mut Self, step: StepId, cx: &Context<'_>) -> Poll<()>;
        fn dropped(self: &mut Self, step: StepId, withdrawn: bool);
        fn asked(self: &Self, step: StepId) -> &Asked;
        fn recorded(self: &Self, step: StepId) -> Option<usize>;
        fn next(self: &mut Self) -> Next;
        fn paced_answer(self: &Self, polls: u32) -> Option<(Duration, u32)>;
        fn race_hints(self: &Self) -> Vec<&'static str>;
        fn doubts(self: &Self) -> Doubts;
        fn release(self: &mut Self);
        fn cut(self: &mut Self);
        fn before_timers(self: &mut Self);
        fn timer_came_first(self: &mut Self);
        fn now(self: &Self) -> Duration;
        fn progress(self: &Self) -> u64;
        fn has_diverged(self: &Self) -> bool;
        fn leaves_tasks(self: &Self) -> bool;
        fn still_going(self: &Self) -> Option<String>;
        fn may_vary(self: &Self) -> bool;
        fn divergence(self: &Self, has_ended: bool) -> Divergence;
        fn in_context(self: &Self, divergence: Divergence) -> Divergence;
    }

    fn rank(&self, step: StepId) -> usize {
        self.recorded(step).unwrap_or(usize::MAX)
    }

    fn slack(&self) -> Duration {
        Duration::from_secs(1)
    }

    fn may_end(&self) -> bool {
        self.has_only_drops()
    }

    fn changes(&mut self) -> Changes {
        Changes::NONE
    }
}
