//! The replays that wait their turn, and the thread that makes them.

use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use tokio::sync::Notify;

const MOST_RUNS: usize = 256;
const MOST_BYTES: usize = 64 << 20;

type Work = Box<dyn FnOnce() + Send>;

#[derive(Default)]
pub(super) struct Backlog {
    state: Mutex<State>,
    emptied: Notify,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<(Work, usize)>,
    bytes: usize,
    /// The thread lives only while there is work, so there is nothing to shut down.
    has_thread: bool,
}

impl Backlog {
    /// Queues what `make` gives, which holds `bytes`. Returns `false`, without waiting, if there is no room.
    pub(super) fn offer(self: &Arc<Self>, bytes: usize, make: impl FnOnce() -> Work) -> bool {
        let mut state = self.state.lock();
        if state.waiting.len() >= MOST_RUNS || state.bytes >= MOST_BYTES {
            return false;
        }
        if !state.has_thread {
            let backlog = self.clone();
            if thread::Builder::new().name("replay-validate".to_owned()).spawn(move || backlog.work()).is_err() {
                return false;
            }
            state.has_thread = true;
        }
        state.waiting.push_back((make(), bytes));
        state.bytes += bytes;
        true
    }

    fn work(&self) {
        while let Some(work) = self.next() {
            // The panic hook has printed it, and later runs are still worth checking.
            _ = panic::catch_unwind(AssertUnwindSafe(work));
        }
        self.emptied.notify_waiters();
    }

    fn next(&self) -> Option<Work> {
        let mut state = self.state.lock();
        state.has_thread = !state.waiting.is_empty();
        let (work, bytes) = state.waiting.pop_front()?;
        state.bytes -= bytes;
        Some(work)
    }

    /// Waits until the backlog has been empty.
    pub(super) async fn emptied(&self) {
        loop {
            let emptied = self.emptied.notified();
            if !self.state.lock().has_thread {
                return;
            }
            emptied.await;
        }
    }
}
