//! One branch of flow code for each item, side by side.

use std::convert::Infallible;
use std::future::poll_fn;
use std::panic::Location;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use futures_util::FutureExt;
use pin_project_lite::pin_project;

use crate::driver::branch::{Branch, Gate};
use crate::driver::branch_set::BranchSet;
use crate::driver::call::Scoped;
use crate::driver::codec::TryScope;
use crate::driver::frame::Frame;
use crate::driver::seam::Role;
use crate::driver::spec::{Relation, Spec};
use crate::run::{Name, Place, StepKind, Suffix};

/// Runs a branch of flow code for each item, side by side on the current task.
///
/// ```
/// # use tower_replay::{Fault, command, parallel};
/// # async fn price(sku: &str) -> Result<u64, Fault> { Ok(1) }
/// # async fn flow(skus: Vec<String>) -> Result<Vec<u64>, Fault> {
/// parallel(&skus).limit(8).run(|sku| command("price").arg("sku", sku).run(|| price(sku))).await
/// # }
/// ```
#[track_caller]
pub fn parallel<I: IntoIterator>(items: I) -> Parallel<I::IntoIter> {
    Parallel {
        items: items.into_iter(),
        limit: usize::MAX,
        spec: Spec::new(StepKind::Scope, "parallel", Role::Harmless),
    }
}

/// A [`parallel`] that has not been given its closure yet. By default all branches run at once.
#[derive(Debug)]
#[must_use = "a parallel does nothing until `run` or `settled` is called"]
pub struct Parallel<I> {
    items: I,
    limit: usize,
    spec: Spec,
}

impl<I: Iterator> Parallel<I> {
    /// Names its span.
    pub fn name(mut self, name: impl Into<Name>) -> Self {
        self.spec.name = name.into();
        self
    }

    /// Runs at most `limit` branches at a time.
    ///
    /// # Panics
    ///
    /// If `limit` is 0.
    #[track_caller]
    pub fn limit(mut self, limit: usize) -> Self {
        assert!(limit > 0, "a parallel's limit must be 1 or more, or no branch could ever run");
        self.limit = limit;
        self
    }

    /// Gives every branch's output in the order of the items, or the error of the branch that failed first.
    ///
    /// After a failure, no command is started in any branch, except synchronous ones, which cannot be held back.
    /// Commands in flight finish unless they are [`cancellable`](super::Command::cancellable). Each branch is dropped
    /// once it awaits none in flight, and the error is returned when all are gone. A command that the branch has put
    /// aside, as `buffered` does while its consumer is busy, is dropped with it.
    #[must_use = "futures do nothing unless awaited"]
    pub fn run<T, E, F, Fut>(self, branch: F) -> impl Future<Output = Result<Vec<T>, E>>
    where
        F: FnMut(I::Item) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        self.collect(branch, |result| result)
    }

    /// Lets every branch finish, and gives all their results in the order of the items.
    #[must_use = "futures do nothing unless awaited"]
    pub fn settled<T, E, F, Fut>(self, branch: F) -> impl Future<Output = Vec<Result<T, E>>>
    where
        F: FnMut(I::Item) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        self.collect(branch, Ok::<_, Infallible>).map(|Ok(results)| results)
    }

    /// `judge` says which results are kept, and which stop the others.
    fn collect<T, E, Kept, Stop, F, Fut>(
        self,
        mut make: F,
        judge: fn(Result<T, E>) -> Result<Kept, Stop>,
    ) -> impl Future<Output = Result<Vec<Kept>, Stop>>
    where
        F: FnMut(I::Item) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        let Self { items, limit, spec } = self;
        let (mut items, location, gate) = (items.fuse(), spec.location, Gate::default());
        let mut branches = BranchSet::new();
        let (mut results, mut failure, mut running) = (Vec::new(), None, 0);
        let all = poll_fn(move |cx| {
            loop {
                while running < limit && failure.is_none() {
                    let Some(item) = items.next() else { break };
                    branches.push(BranchFuture::new(results.len(), &gate, location, make(item)));
                    results.push(None);
                    running += 1;
                }
                if running == 0 {
                    return Poll::Ready(failure.take().map_or_else(|| Ok(results.drain(..).flatten().collect()), Err));
                }
                let (index, result) = ready!(branches.poll_next(cx));
                running -= 1;
                match result.map(judge) {
                    Some(Ok(kept)) => results[index] = Some(kept),
                    Some(Err(error)) if failure.is_none() => {
                        failure = Some(error);
                        gate.close();
                        running -= branches.iter_mut().filter_map(BranchFuture::drop_if_stopped).count();
                    }
                    Some(Err(_)) | None => {}
                }
            }
        });
        Scoped::<_, _, TryScope>::scoped(spec, all)
    }
}

pin_project! {
    struct BranchFuture<Fut, Out> {
        #[pin]
        call: Option<Scoped<Fut, Out, TryScope>>,
        branch: Arc<Branch>,
        index: usize,
    }
}

impl<Fut, T, E> BranchFuture<Fut, Result<T, E>> {
    fn new(index: usize, gate: &Gate, location: &'static Location<'static>, future: Fut) -> Self {
        let branch = Branch::new(gate.clone(), Frame::current(|frame| frame.branch.clone()));
        let mut spec = Spec::at(location, StepKind::Scope, "branch", Role::Harmless);
        spec.args.push("index", &index);
        spec.place = Some(Place { position: None, suffix: Suffix::Branch(index as u32) });
        spec.relation = Relation::Branch(branch.clone());
        Self { call: Some(Scoped::scoped(spec, future)), branch, index }
    }

    fn drop_if_stopped(self: Pin<&mut Self>) -> Option<()> {
        let mut this = self.project();
        this.branch.has_stopped().then(|| this.call.set(None))
    }
}

impl<Fut: Future<Output = Result<T, E>>, T, E> Future for BranchFuture<Fut, Result<T, E>> {
    /// The branch's index, and its result unless it was stopped.
    type Output = (usize, Option<Result<T, E>>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let index = self.index;
        // One that was dropped when the gate closed has been counted already.
        let Some(call) = self.as_mut().project().call.as_pin_mut() else { return Poll::Pending };
        match call.poll(cx) {
            Poll::Ready(result) => Poll::Ready((index, Some(result))),
            Poll::Pending => self.drop_if_stopped().map_or(Poll::Pending, |()| Poll::Ready((index, None))),
        }
    }
}
