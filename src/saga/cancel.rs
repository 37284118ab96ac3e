//! Asking sagas to stop.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use foldhash::HashMap;
use futures_util::task::AtomicWaker;
use parking_lot::Mutex;

use crate::driver::branch::Gate;

/// Asks sagas to stop. Clones share one state, and any number of sagas can [watch](super::Saga::cancelled_by) it.
///
/// A replay ignores the handle, and cancels the saga where it was cancelled live.
#[derive(Clone, Debug, Default)]
pub struct CancelHandle(Arc<Mutex<State>>);

#[derive(Debug, Default)]
struct State {
    is_cancelled: bool,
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

    /// Waits for `cancel`, which closes `gate` itself so that no command slips through before the saga is next polled.
    pub(super) async fn close_on_cancel(self, gate: Gate) {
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
                return gate.close();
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
    }
}
