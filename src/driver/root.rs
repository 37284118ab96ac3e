//! Puts flow code under a driver.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use opentelemetry::trace::SpanContext;
use pin_project_lite::pin_project;

use super::frame::{Ambient, Frame, as_poll};
use super::seam::Driver;
use crate::run::{RunId, TraceId};

/// The top of a run. Whatever polls or drops the run's own code does so inside [`Root::enter`].
pub(crate) struct Root {
    driver: Arc<dyn Driver>,
    ambient: Ambient,
}

impl Root {
    /// The run keeps the context values that are set around this call.
    pub(crate) fn new(driver: Arc<dyn Driver>, span: Option<SpanContext>) -> Self {
        let values = Frame::current(|outer| outer.values.clone());
        values.announce_all(&*driver);
        let frame = Frame { driver: Some(driver.clone()), values, ..Frame::EMPTY };
        Self { driver, ambient: Ambient::new(frame, span) }
    }

    /// Takes on the context values that are set around this call, if they were not set when the run began.
    #[inline]
    pub(crate) fn inherit_values(&mut self) {
        let held = &mut self.ambient.frame.values;
        if let Some(values) = Frame::current(|outer| outer.values.supersede(held).then(|| outer.values.clone())) {
            values.announce_all(&*self.driver);
            *held = values;
        }
    }

    #[inline]
    pub(crate) fn enter<R>(&mut self, body: impl FnOnce() -> R) -> R {
        as_poll(Some(&*self.driver), || self.ambient.enter(body))
    }
}

/// Whether the caller is part of a run's flow, or anywhere under a test's driver. Neither starts a run of its own.
///
/// A start-up's tasks do not count, since they are mostly loops that go on after it.
pub(crate) fn is_driven() -> bool {
    Frame::current(|frame| {
        let Some(info) = frame.driver.as_ref().map(|driver| driver.info()) else { return false };
        info.is_replay || !(frame.detail || info.is_startup && frame.task.is_some())
    })
}

/// The recorded run that the caller is in.
pub(crate) fn current_run() -> Option<(TraceId, RunId)> {
    Frame::current(|frame| frame.driver.clone())?.info().run
}

/// Whether the caller is under a test's driver.
#[cfg(feature = "replay-core")]
pub(crate) fn is_under_test() -> bool {
    Frame::current(|frame| frame.driver.as_ref().is_some_and(|driver| driver.info().is_replay))
}

/// Sets the driver of whatever this thread runs outside a run. Take it away again before the thread ends.
#[cfg(feature = "replay-core")]
pub(crate) fn adopt_thread(driver: Option<Arc<dyn Driver>>, has_left: Option<super::adoption::HasLeft>) {
    super::adoption::HAS_LEFT.set(has_left);
    let _earlier = Frame::current(|frame| std::mem::replace(&mut frame.driver, driver));
}

/// Runs `body` outside any run, though with the same context values.
pub(crate) fn detached<R>(body: impl FnOnce() -> R) -> R {
    Frame { values: Frame::current(|frame| frame.values.clone()), ..Frame::EMPTY }.install(body)
}

/// Runs `flow` as a run of `driver`, with `span` as the current OpenTelemetry span.
///
/// Make any commands inside the future, not ahead of it: arguments are only stored within a run.
pub fn drive<F: Future>(driver: Arc<dyn Driver>, span: Option<SpanContext>, flow: F) -> Driven<F> {
    Driven { flow: Some(flow), root: Root::new(driver, span) }
}

pin_project! {
    /// The future that [`drive`] returns.
    #[must_use = "futures do nothing unless awaited"]
    pub struct Driven<F> {
        #[pin]
        flow: Option<F>,
        root: Root,
    }

    impl<F> PinnedDrop for Driven<F> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if this.flow.is_some() {
                this.root.enter(|| this.flow.set(None));
            }
        }
    }
}

impl<F: Future> Future for Driven<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        this.root.enter(|| poll_and_release(this.flow, cx))
    }
}

impl<F> fmt::Debug for Driven<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driven").finish_non_exhaustive()
    }
}

/// Polls a future and drops it as soon as it is ready, so that steps which it still holds end within it.
#[inline]
pub(crate) fn poll_and_release<F: Future>(mut slot: Pin<&mut Option<F>>, cx: &mut Context<'_>) -> Poll<F::Output> {
    let poll = slot.as_mut().as_pin_mut().expect("polled after completion").poll(cx);
    if poll.is_ready() {
        slot.set(None);
    }
    poll
}
