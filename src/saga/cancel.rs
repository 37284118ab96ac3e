//! Asking sagas to stop.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use foldhash::HashMap;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use crate::driver::branch::Gate;
use crate::driver::codec::ResultCodec;
use crate::driver::seam::StepEnd;
use crate::run::Answer;
use crate::value::ValueError;

/// Asks sagas to stop. Clones share one state, and any number of sagas can [watch](super::Saga::cancelled_by) it.
///
/// A replay ignores the handle, and cancels the saga where it was cancelled live.
#[derive(Clone, Debug, Default)]
pub struct CancelHandle(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    is_cancelled: bool,
    sort: Cancellation,
    watchers: HashMap<u64, (Gate, Arc<AtomicWaker>)>,
    next: u64,
}

impl CancelHandle {
    /// A handle that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Stops every saga that watches this handle, now or later, before its next command.
    pub fn cancel(&self) {
        let mut state = self.0.lock();
        state.is_cancelled = true;
        let watchers = std::mem::take(&mut state.watchers);
        watchers.values().for_each(|(gate, _)| gate.close());
        drop(state);
        watchers.values().for_each(|(_, waker)| waker.wake());
    }

    /// **Unstable.** Like [`cancel`](Self::cancel), but a body that then gets to its end is undone too.
    #[cfg(feature = "resume")]
    pub fn revoke(&self) {
        self.0.lock().sort = Cancellation::Revoke;
        self.cancel();
    }

    /// Waits for `cancel`, which closes `gate` itself so that no command slips through before the saga is next polled.
    pub(super) async fn close_on_cancel(self, gate: Gate) -> Cancellation {
        struct Watching(CancelHandle, u64);
        impl Drop for Watching {
            fn drop(&mut self) {
                self.0.0.lock().watchers.remove(&self.1);
            }
        }

        let waker = Arc::new(AtomicWaker::new());
        let _watching = {
            let mut state = self.0.lock();
            if state.is_cancelled {
                gate.close();
                return state.sort;
            }
            let number = state.next;
            state.next += 1;
            state.watchers.insert(number, (gate.clone(), waker.clone()));
            Watching(self.clone(), number)
        };
        poll_fn(|cx| {
            waker.register(cx.waker());
            if gate.is_closed() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
        self.0.lock().sort
    }
}

/// What a cancellation does to a body that succeeds all the same. The step that waits for it records which.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Cancellation {
    /// The body keeps its output.
    #[default]
    Stop,
    /// The body is undone.
    Revoke,
}

impl ResultCodec<Self> for Cancellation {
    fn ending<'a>(sort: &Self, _: &'a mut Vec<u8>, _: usize) -> StepEnd<'a> {
        StepEnd::Other(if *sort == Self::Stop { Answer::Done } else { Answer::Failed })
    }

    fn restore(answer: Answer) -> Result<Self, ValueError> {
        Ok(if answer == Answer::Failed { Self::Revoke } else { Self::Stop })
    }
}
