//! The futures that one stage is running.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::future::Either;
use pin_project_lite::pin_project;

use super::control::{Control, within};
use super::stage::Stage;
use crate::driver::branch::Branch;
use crate::driver::branch_set::BranchSet;
use crate::driver::call::Scoped;
use crate::driver::codec::TryScope;

/// Boxed, so that a job which has no scope is small.
type BoxedScope<B, R> = Pin<Box<Scoped<B, R, TryScope>>>;

type Place<F> = Pin<Box<Option<F>>>;

pub(super) struct Pool<B, Out, E> {
    pub(super) stage: Stage,
    /// The job that started while no other was running. Its place is used again, so it costs no allocation.
    lone: Place<Job<B, Result<Out, E>>>,
    others: BranchSet<Job<B, Result<Out, E>>>,
    running: usize,
    /// How many jobs it has started.
    pub(super) started: u64,
    /// The branches of finished jobs, to use again.
    spare: Vec<Arc<Branch>>,
    /// The last round in which all of its jobs were pending.
    quiet_round: u64,
}

impl<B: Future<Output = Result<Out, E>>, Out, E> Pool<B, Out, E> {
    pub(super) fn new(stage: Stage) -> Self {
        let (lone, others) = (Box::pin(None), BranchSet::new());
        Self { stage, lone, others, running: 0, started: 0, spare: Vec::new(), quiet_round: 0 }
    }

    #[inline]
    pub(super) fn has_room(&self) -> bool {
        self.running < self.stage.limit
    }

    /// Adds the work on `items` items, the first of which has the number `first`.
    #[inline]
    pub(super) fn start(&mut self, control: &mut Control<E>, first: u64, items: usize, body: B) {
        let body = if control.has_scopes { Either::Right(self.scoped(items, body)) } else { Either::Left(body) };
        let branch = Some(self.spare.pop().unwrap_or_else(|| control.branch()));
        let job = Job { body: Some(body), branch, first };
        if self.running == 0 {
            self.lone.set(Some(job));
        } else {
            self.others.push(job);
        }
        self.quiet_round = 0;
        self.started += 1;
        self.running += 1;
        control.running += 1;
    }

    #[inline(never)]
    fn scoped(&self, items: usize, body: B) -> BoxedScope<B, Result<Out, E>> {
        Box::pin(Scoped::scoped(self.stage.scope(self.started, items), body))
    }

    /// Ready when one job is over: with the number of its first item and its output, unless it failed or was stopped.
    #[inline]
    pub(super) fn poll_next(&mut self, cx: &mut Context<'_>, control: &mut Control<E>) -> Poll<Option<(u64, Out)>> {
        if self.running == 0 || self.quiet_round == control.round {
            return Poll::Pending;
        }
        self.quiet_round = control.round;
        let (first, result, branch) = match self.lone.as_mut().as_pin_mut().map(|job| job.poll(cx)) {
            Some(Poll::Ready(ending)) => {
                self.lone.set(None);
                ending
            }
            Some(Poll::Pending) if self.running == 1 => return Poll::Pending,
            _ => ready!(self.others.poll_next(cx)),
        };
        self.quiet_round = 0;
        self.running -= 1;
        control.running -= 1;
        if let Some(branch) = branch.filter(|branch| !branch.is_held()) {
            self.spare.push(branch);
        }
        Poll::Ready(result.and_then(|result| result.map_err(|error| control.fail(error)).ok()).map(|out| (first, out)))
    }

    pub(super) fn stop(&mut self, control: &mut Control<E>) {
        let lone = self.lone.as_mut().as_pin_mut().and_then(Job::drop_if_stopped).inspect(|()| self.lone.set(None));
        let others = self.others.iter_mut().filter_map(Job::drop_if_stopped);
        let stopped = others.chain(lone).count();
        self.running -= stopped;
        control.running -= stopped;
    }
}

pin_project! {
    struct Job<B, R> {
        #[pin]
        body: Option<Either<B, BoxedScope<B, R>>>,
        branch: Option<Arc<Branch>>,
        first: u64,
    }
}

impl<B, R> Job<B, R> {
    #[inline]
    fn drop_if_stopped(self: Pin<&mut Self>) -> Option<()> {
        let mut this = self.project();
        this.branch.as_deref().is_some_and(Branch::has_stopped).then(|| this.body.set(None))
    }
}

impl<B: Future<Output = Result<Out, E>>, Out, E> Future for Job<B, Result<Out, E>> {
    type Output = (u64, Option<Result<Out, E>>, Option<Arc<Branch>>);

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.as_mut().project();
        // One that was dropped when the gate closed has been counted already.
        let Some(body) = this.body.as_pin_mut() else { return Poll::Pending };
        let first = *this.first;
        match within(this.branch, || body.poll(cx)) {
            Poll::Ready(result) => Poll::Ready((first, Some(result), this.branch.take())),
            Poll::Pending => self.drop_if_stopped().map_or(Poll::Pending, |()| Poll::Ready((first, None, None))),
        }
    }
}
