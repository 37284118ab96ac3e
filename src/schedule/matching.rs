//! What the owner of a flow asks of whatever matches its requests with a recording.
//!
//! A [`Schedule`](super::Schedule) does that strictly. A test that replays after a change does it by name.

use std::task::{Context, Poll};
use std::time::Duration;

use super::asked::Asked;
use super::divergence::Divergence;
use crate::driver::{Decision, StepId, StepRequest};
use crate::run::Answer;

/// Takes the calls that a [`Driver`](crate::driver::Driver) gets from the flow. Each method means what the driver's
/// does.
pub trait Answering {
    /// Takes in a request that is not [detail](StepRequest::detail). Steps are numbered from 0 as they are asked for.
    fn begin(&mut self, request: &StepRequest<'_>) -> (StepId, Decision);

    /// Asks again about a request that was told to wait.
    fn poll_begin(&mut self, step: StepId, cx: &Context<'_>) -> Poll<Decision>;

    /// A task is about to be polled for the first time.
    fn poll_start(&mut self, step: StepId, cx: &Context<'_>) -> Poll<()>;

    /// Gives the answer that was promised.
    fn poll_answer(&mut self, step: StepId, cx: &Context<'_>) -> Poll<Answer>;

    /// A scope has come to its end.
    fn end(&mut self, step: StepId, panicked: bool) -> Poll<()>;

    /// Lets the flow go on from a scope whose end was pending.
    fn poll_end(&mut self, step: StepId, cx: &Context<'_>) -> Poll<()>;

    /// See [`Event::Dropped`](crate::driver::Event::Dropped).
    fn dropped(&mut self, step: StepId, withdrawn: bool);

    /// What the flow asked for under this number.
    fn asked(&self, step: StepId) -> &Asked;

    /// The index of the recorded step that a request holds.
    fn recorded(&self, step: StepId) -> Option<usize>;
}

/// What is wanted once the flow is quiet. Times are recorded offsets from the start of the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// It has moved on, so poll whatever it woke and ask again.
    Poll,
    /// An answer is due: [`release`](Pacing::release) it.
    Answer(Duration),
    /// The caller dropped the flow here: tell of the [`cut`](Pacing::cut), then drop it.
    Cut(Duration),
    /// The flow has yet to do what it did at this time. Only timers and tasks that are not the run's can help.
    Blocked(Duration),
    /// No events are left.
    UsedUp,
}

/// Tells the loop that polls the flow what to do between polls.
pub trait Pacing {
    /// Moves on as far as it can, given that the flow has nothing left to do.
    fn next(&mut self) -> Next;

    /// Hands out the answer that is [due](Next::Answer).
    fn release(&mut self);

    /// The flow is about to be dropped, as it was [live](Next::Cut), or has ended before that point.
    fn cut(&mut self);

    /// The recorded time since the run began, as far as the flow has come.
    fn now(&self) -> Duration;

    /// A count that grows whenever the flow gets further.
    fn progress(&self) -> u64;

    /// The owner is about to let timers run, because the flow is [blocked](Next::Blocked).
    fn before_timers(&mut self) {}

    /// One of tokio's timers has woken the flow ahead of an answer that was due, which another try may order otherwise.
    fn timer_came_first(&mut self) {}

    /// If the flow is to be polled as often as it was live: the time of the answer that is due, and how many more polls
    /// come before it. `polls` is how many the flow has had here.
    fn paced_answer(&self, _polls: u32) -> Option<(Duration, u32)> {
        None
    }
}

/// Says whether the flow has left the recording, and where.
pub trait Diagnosing {
    /// Whether the flow has left the recording for certain.
    fn has_diverged(&self) -> bool;

    /// Whether the run may end here, with no recorded step left that the flow still owes.
    fn may_end(&self) -> bool;

    /// Whether another try, or another [`TieBreak`](super::TieBreak), could end differently.
    fn may_vary(&self) -> bool;

    /// The report for a flow that [has diverged](Self::has_diverged), or that stays blocked.
    ///
    /// `has_ended` says whether all of its tasks are over.
    fn divergence(&self, has_ended: bool) -> Divergence;

    /// Adds the recording's name, the steps that matched, and those never reached.
    fn in_context(&self, divergence: Divergence) -> Divergence;
}
