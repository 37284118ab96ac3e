//! A stage's closure at work on one item or batch.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use pin_project_lite::pin_project;

use crate::driver::Event;
use crate::driver::frame::Frame;
use crate::driver::root::poll_and_release;
use crate::fault::{Fault, StoredError};
use crate::run::Name;

/// What a batch's closure may give: a `Vec` with one result for each item, in the same order, or `()` for none.
#[diagnostic::on_unimplemented(
    message = "a batch cannot give `{Self}`",
    note = "give a `Vec` with one result for each item, or `()`"
)]
pub trait BatchOutput {
    /// What takes each item's place.
    type Item;

    #[doc(hidden)]
    fn into_results(self, items: usize) -> Vec<Self::Item>;
}

impl<T> BatchOutput for Vec<T> {
    type Item = T;

    fn into_results(self, _: usize) -> Self {
        self
    }
}

impl BatchOutput for () {
    type Item = ();

    fn into_results(self, items: usize) -> Vec<()> {
        vec![(); items]
    }
}

/// Checks a closure's output, and counts the items in it.
pub(super) trait Tally<Output, E> {
    type Checked;

    fn tally(&self, output: Output) -> Result<(Self::Checked, usize), E>;
}

/// The output is one item.
#[derive(Clone, Copy)]
pub(super) struct One;

impl<T, E> Tally<T, E> for One {
    type Checked = T;

    #[inline]
    fn tally(&self, output: T) -> Result<(T, usize), E> {
        Ok((output, 1))
    }
}

/// The output is one item or none.
#[derive(Clone, Copy)]
pub(super) struct Optional;

impl<T, E> Tally<Option<T>, E> for Optional {
    type Checked = Option<T>;

    #[inline]
    fn tally(&self, output: Option<T>) -> Result<(Option<T>, usize), E> {
        let count = usize::from(output.is_some());
        Ok((output, count))
    }
}

/// The output must have a result for each of a batch's items.
pub(super) struct PerItem {
    pub(super) stage: Name,
    pub(super) items: usize,
}

impl<Output: BatchOutput, E: StoredError> Tally<Output, E> for PerItem {
    type Checked = Vec<Output::Item>;

    fn tally(&self, output: Output) -> Result<(Self::Checked, usize), E> {
        let (Self { stage, items }, results) = (self, output.into_results(self.items));
        if results.len() == *items {
            return Ok((results, *items));
        }
        let message = format!(
            "the stage {stage:?} must give one result for each item, but gave {} for a batch of {items}",
            results.len()
        );
        Err(E::from_fault(Fault::new(message).with_code("batch_count")))
    }
}

pin_project! {
    /// Calls the closure at its first poll, so that all of the closure is within the item's scope.
    pub(super) struct Body<F, In, Fut, K> {
        #[pin]
        future: Option<Fut>,
        unstarted: Option<(F, In)>,
        tally: K,
        is_scope: bool,
    }
}

impl<F, In, Fut, K> Body<F, In, Fut, K> {
    #[inline]
    pub(super) fn new(work: F, input: In, tally: K, is_scope: bool) -> Self {
        Self { future: None, unstarted: Some((work, input)), tally, is_scope }
    }
}

impl<F, In, Fut, K, Output, E> Future for Body<F, In, Fut, K>
where
    F: FnOnce(In) -> Fut,
    Fut: Future<Output = Result<Output, E>>,
    K: Tally<Output, E>,
{
    type Output = Result<K::Checked, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        if let Some((work, input)) = this.unstarted.take() {
            this.future.set(Some(work(input)));
        }
        let (checked, items) = this.tally.tally(ready!(poll_and_release(this.future, cx))?)?;
        if *this.is_scope {
            report(items);
        }
        Poll::Ready(Ok(checked))
    }
}

fn report(items: usize) {
    if let Some((driver, step)) = Frame::current(|frame| frame.driver.clone().zip(frame.step)) {
        driver.notify(Event::Emitted(step, items));
    }
}
