//! The ambient run: what is installed on the thread while a piece of a flow is polled.

use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;

use opentelemetry::Context;
use opentelemetry::trace::{SpanContext, TraceContextExt};

use super::branch::Branch;
use super::context_values::Values;
use super::retry_state::RetryState;
use super::seam::{Driver, StepId};

thread_local! {
    // Whoever installs a frame takes it out again, so there is nothing to drop at thread exit.
    static FRAME: RefCell<ManuallyDrop<Frame>> = const { RefCell::new(ManuallyDrop::new(Frame::EMPTY)) };
    static POLL: Cell<u32> = const { Cell::new(0) };
}

/// The state of the run, a scope or a command. Each has one, which is swapped in for its polls.
#[derive(Clone)]
pub(crate) struct Frame {
    /// `None` outside any run.
    pub(crate) driver: Option<Arc<dyn Driver>>,
    pub(crate) step: Option<StepId>,
    pub(crate) task: Option<StepId>,
    /// The position of the next step inside this one.
    pub(crate) next: u32,
    /// Whether this is a command, or inside one. Steps in there are only detail for the trace: a replay skips them.
    pub(crate) detail: bool,
    /// What the idempotency keys of this step and those inside it come from. See [`Self::key`].
    pub(crate) key: Option<u128>,
    pub(crate) values: Values,
    pub(crate) branch: Option<Arc<Branch>>,
    pub(crate) retry_state: Option<Arc<RetryState>>,
}

impl Frame {
    pub(crate) const EMPTY: Self = Self {
        driver: None,
        step: None,
        task: None,
        next: 0,
        detail: false,
        key: None,
        values: Values::NONE,
        branch: None,
        retry_state: None,
    };

    /// Gives access to the current frame. `access` must run no code of the user's.
    #[inline]
    pub(crate) fn current<R>(access: impl FnOnce(&mut Self) -> R) -> R {
        FRAME.with_borrow_mut(|frame| {
            #[cfg(feature = "replay")]
            super::adoption::end_if_over(&mut frame.driver);
            access(frame)
        })
    }

    /// Makes this the current frame while `body` runs.
    #[inline]
    pub(crate) fn install<R>(&mut self, body: impl FnOnce() -> R) -> R {
        Self::install_part(|frame| frame, self, body)
    }

    /// Puts `value` in one part of the current frame while `body` runs, and takes it back afterwards, also on a panic.
    #[inline]
    pub(crate) fn install_part<T, R>(
        part: impl Fn(&mut Self) -> &mut T + Copy,
        value: &mut T,
        body: impl FnOnce() -> R,
    ) -> R {
        swapped(|| Self::current(|frame| mem::swap(part(frame), value)), body)
    }

    #[inline]
    pub(crate) fn take_position(&mut self) -> u32 {
        let position = self.next;
        self.next = position.wrapping_add(1);
        position
    }

    /// This step's key, which is only made if it is needed.
    pub(crate) fn key(&mut self) -> u128 {
        *self.key.get_or_insert_with(|| match (&self.driver, self.step) {
            (Some(driver), Some(step)) => driver.key(step),
            _ => rand::random(),
        })
    }

    /// The driver, if this is flow code in a run: not outside one, and not inside a command.
    pub(crate) fn flow_driver(&self) -> Option<&Arc<dyn Driver>> {
        self.driver.as_ref().filter(|_| !self.detail)
    }
}

/// A frame, with the OpenTelemetry context that goes with it.
pub(crate) struct Ambient {
    pub(crate) frame: Frame,
    context: Option<Context>,
}

impl Ambient {
    #[inline]
    pub(crate) fn new(frame: Frame, span: Option<SpanContext>) -> Self {
        // Derived from the current context, to keep its baggage.
        let context = span.map(|span| Context::map_current(|current| current.with_remote_span_context(span)));
        Self { frame, context }
    }

    #[inline]
    pub(crate) fn enter<R>(&mut self, body: impl FnOnce() -> R) -> R {
        let _attached = self.context.clone().map(Context::attach);
        self.frame.install(body)
    }
}

/// The [number](Driver::next_poll) of the poll that this thread is in, or 0 outside the polls of any run.
pub fn current_poll() -> u32 {
    POLL.get()
}

/// Runs `body` as one poll of one of the driver's tasks.
#[inline]
pub(crate) fn as_poll<R>(driver: Option<&dyn Driver>, body: impl FnOnce() -> R) -> R {
    let mut poll = driver.map_or(0, Driver::next_poll);
    swapped(|| poll = POLL.replace(poll), body)
}

/// Calls `swap` before `body` and again after it, however that ends.
#[inline]
fn swapped<R>(mut swap: impl FnMut(), body: impl FnOnce() -> R) -> R {
    struct SwapBack<F: FnMut()>(F);
    impl<F: FnMut()> Drop for SwapBack<F> {
        #[inline]
        fn drop(&mut self) {
            (self.0)();
        }
    }
    swap();
    let _swap_back = SwapBack(swap);
    body()
}
