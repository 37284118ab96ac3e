//! The future behind every awaited step: commands, timers, scopes and tasks.
//!
//! It asks the [`Driver`] what to do, and then either runs the user's future or waits for an answer in its place:
//!
//! ```text
//! New -> Waiting -> Starting -> Live -> Ending -> Over     it runs
//!                -> Promised -> Answered       -> Over     it is answered
//!                -> Halted                                 the flow must stop here
//! ```
//!
//! Most steps skip most phases: while recording, a command goes from `New` to `Live` to `Over`.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use super::branch::Branch;
use super::codec::ResultCodec;
use super::frame::Frame;
use super::open_step::OpenStep;
use super::root::poll_and_release;
use super::seam::{Decision, Driver, StepId};
use super::spec::{Relation, Spec};
use crate::run::{Answer, StepKind};

pin_project! {
    pub(crate) struct Call<F, Fut, Out, Codec> {
        #[pin]
        future: Option<Fut>,
        closure: Option<F>,
        // The result, while the driver makes the flow wait for it.
        held: Option<Out>,
        progress: Progress,
        codec: PhantomData<fn() -> Codec>,
    }

    impl<F, Fut, Out, Codec> PinnedDrop for Call<F, Fut, Out, Codec> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            // What the future does as it is dropped is part of this step.
            if let (Some(open), true) = (&mut this.progress.open, this.future.is_some()) {
                open.ambient.enter(|| this.future.set(None));
            }
        }
    }
}

/// A [`Call`] of a future that is already made.
pub(crate) type Scoped<Fut, Out, Codec> = Call<fn() -> Fut, Fut, Out, Codec>;

/// The part of a [`Call`] that does not depend on its types.
pub(crate) struct Progress {
    spec: Spec,
    pub(crate) open: Option<OpenStep>,
    pub(crate) vetoed: bool,
    phase: Phase,
}

enum Phase {
    /// The driver has not heard of it.
    New,
    /// The driver has not decided yet.
    Waiting,
    /// It will run, once the driver lets it start.
    Starting,
    /// Its own future runs. `first` is set until that has been polled.
    Live {
        first: bool,
    },
    /// It will not run, and its answer is to come.
    Promised,
    Answered(Answer),
    /// It has finished, and the driver keeps the result from the flow for now, for example until it is stored.
    Ending,
    /// It stays pending for good.
    Halted,
    Over,
}

impl<F, Fut, Out, Codec: ResultCodec<Out>> Call<F, Fut, Out, Codec> {
    #[inline]
    pub(crate) fn new(spec: Spec, closure: F) -> Self {
        Self::of(spec, Some(closure), None)
    }

    #[inline]
    fn of(spec: Spec, closure: Option<F>, future: Option<Fut>) -> Self {
        let progress = Progress { spec, open: None, vetoed: false, phase: Phase::New };
        Self { future, closure, held: None, progress, codec: PhantomData }
    }

    /// Asks for the step now, under the current frame, rather than at the first poll.
    pub(crate) fn begin(&mut self) {
        self.progress.begin(Codec::FALLIBLE);
    }

    /// Asks for a task as for a command: it is not begun in a branch that is stopping, and can be dropped while the
    /// driver makes it wait. Ready when it may be spawned.
    pub(crate) fn poll_granted(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let progress = &mut self.progress;
        while !matches!(progress.phase, Phase::Starting) {
            match progress.phase {
                _ if progress.is_stopped(cx) => return Poll::Pending,
                Phase::New => progress.begin(Codec::FALLIBLE),
                Phase::Waiting => match ready!(progress.ask(Decision::Live, |driver, id| driver.poll_begin(id, cx))) {
                    Decision::Wait => return Poll::Pending,
                    decision => progress.decide(decision),
                },
                _ => return Poll::Pending,
            }
            if let Some(open) = &mut progress.open {
                let is_waiting = matches!(progress.phase, Phase::Waiting);
                open.set_branch(Frame::current(|frame| frame.branch.clone()).filter(|_| is_waiting));
            }
        }
        Poll::Ready(())
    }

    /// The step's own future, while it runs.
    #[inline]
    pub(crate) fn future(self: Pin<&mut Self>) -> Option<Pin<&mut Fut>> {
        self.project().future.as_pin_mut()
    }

    pub(crate) fn progress(&self) -> &Progress {
        &self.progress
    }
}

impl<Fut, Out, Codec: ResultCodec<Out>> Scoped<Fut, Out, Codec> {
    pub(crate) fn scoped(spec: Spec, future: Fut) -> Self {
        Self::of(spec, None, Some(future))
    }
}

impl Progress {
    /// Whether the driver has answered the step, so that its code is not to run.
    pub(crate) fn is_answered(&self) -> bool {
        matches!(self.phase, Phase::Answered(_))
    }

    #[inline]
    fn begin(&mut self, fallible: bool) {
        let (open, decision) = OpenStep::begin(&self.spec, fallible);
        self.open = Some(open);
        self.decide(decision);
    }

    #[inline]
    fn decide(&mut self, decision: Decision) {
        self.phase = match decision {
            Decision::Wait => Phase::Waiting,
            Decision::Halt => Phase::Halted,
            Decision::Live if self.spec.kind == StepKind::Task => Phase::Starting,
            Decision::Hold => Phase::Starting,
            Decision::Live => Phase::Live { first: true },
            Decision::Promise => Phase::Promised,
            Decision::Pledge => {
                self.spec.cancellable = false;
                Phase::Promised
            }
            Decision::Answer(answer) => Phase::Answered(answer),
        };
        if let (Some(open), false) = (&mut self.open, matches!(self.phase, Phase::Waiting | Phase::Halted)) {
            open.grant(&self.spec);
        }
    }

    /// Whether a stopping branch drops the step at any point before the flow has its result. That includes the wait for
    /// a driver to store the result, since a step that is answered from that store has no such wait to tell apart.
    #[inline]
    fn may_be_dropped(&self) -> bool {
        self.spec.cancellable && !self.spec.kind.is_scope()
    }

    /// Whether a failed parallel wants the step to go no further. The parallel then drops it.
    #[inline]
    fn is_stopped(&self, cx: &Context<'_>) -> bool {
        let stopping = |branch: Option<&Arc<Branch>>| branch.filter(|branch| branch.is_stopping()).cloned();
        let branch = match (&self.open, &self.phase, &self.spec.relation) {
            (None, _, Relation::Branch(branch)) => stopping(Some(branch)),
            (None, ..) => Frame::current(|frame| stopping(frame.branch.as_ref())),
            (Some(open), Phase::Waiting, _) => stopping(open.branch()),
            (Some(open), Phase::Starting | Phase::Live { .. } | Phase::Promised | Phase::Ending, _)
                if self.may_be_dropped() =>
            {
                stopping(open.branch())
            }
            _ => None,
        };
        branch.inspect(|branch| branch.refuse(cx.waker())).is_some()
    }

    fn ask<T>(&self, otherwise: T, ask: impl FnOnce(&dyn Driver, StepId) -> Poll<T>) -> Poll<T> {
        self.open.as_ref().and_then(OpenStep::driven).map_or(Poll::Ready(otherwise), |(driver, step)| ask(driver, step))
    }

    /// Gets through the phases in which only the driver is involved.
    #[inline]
    fn poll_driver(&mut self, fallible: bool, cx: &mut Context<'_>) -> Poll<()> {
        if self.is_stopped(cx) {
            return Poll::Pending;
        }
        loop {
            match self.phase {
                Phase::New => self.begin(fallible),
                Phase::Waiting => match ready!(self.ask(Decision::Live, |driver, step| driver.poll_begin(step, cx))) {
                    Decision::Wait => return Poll::Pending,
                    decision => self.decide(decision),
                },
                Phase::Starting => {
                    ready!(self.ask((), |driver, step| driver.poll_start(step, cx)));
                    self.phase = Phase::Live { first: true };
                }
                Phase::Promised => {
                    let answer = ready!(self.ask(Answer::Dropped, |driver, step| driver.poll_answer(step, cx)));
                    self.phase = Phase::Answered(answer);
                }
                Phase::Ending => return self.ask((), |driver, step| driver.poll_end(step, cx)),
                Phase::Halted => return Poll::Pending,
                Phase::Live { .. } | Phase::Answered(_) | Phase::Over => return Poll::Ready(()),
            }
        }
    }
}

impl<F, Fut, Out, Codec> Future for Call<F, Fut, Out, Codec>
where
    F: FnOnce() -> Fut,
    Fut: Future<Output = Out>,
    Codec: ResultCodec<Out>,
{
    type Output = Out;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Out> {
        let mut this = self.project();
        loop {
            if this.progress.poll_driver(Codec::FALLIBLE, cx).is_pending() {
                this.progress.open.iter_mut().for_each(|open| open.wait(cx.waker()));
                return Poll::Pending;
            }
            let may_be_dropped = this.progress.may_be_dropped();
            let Progress { open: Some(open), phase, vetoed, .. } = this.progress else { unreachable!("it has begun") };
            let result = match std::mem::replace(phase, Phase::Over) {
                Phase::Live { first } => {
                    let poll = open.run(first, || {
                        if let Some(closure) = this.closure.take() {
                            this.future.set(Some(closure()));
                        }
                        poll_and_release(this.future.as_mut(), cx)
                    });
                    let Poll::Ready(result) = poll else {
                        *phase = Phase::Live { first: false };
                        open.wait(cx.waker());
                        return Poll::Pending;
                    };
                    if open.end::<Out, Codec>(&result, first).is_pending() {
                        if !may_be_dropped {
                            open.hold_branch();
                        }
                        (*this.held, *phase) = (Some(result), Phase::Ending);
                        continue;
                    }
                    Some(result)
                }
                Phase::Answered(answer) => {
                    *vetoed = matches!(answer, Answer::Veto(_));
                    open.restore::<Out, Codec>(answer)
                }
                Phase::Ending => this.held.take(),
                _ => panic!("a step was polled after completion"),
            };
            open.settle();
            let Some(result) = result else {
                *phase = Phase::Halted;
                return Poll::Pending;
            };
            return Poll::Ready(result);
        }
    }
}
