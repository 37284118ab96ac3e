//! Flush and shutdown: the side that waits for the worker.

use std::thread;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::backlog::{Backlog, Phase};
use super::error::{ExportError, Shortfall};
use super::status::Topic;

/// How often shutdown looks for runs in flight. Looking spares each run from having to announce its end.
const LOOK_EVERY: Duration = Duration::from_millis(2);

/// The runs in flight, which the queue can have ended early and submitted as far as they have got.
pub(crate) trait Unfinished: Send + Sync {
    /// Ends those that are out of time.
    fn end_overdue(&self);

    fn end_all(&self);

    /// Has them free about `bytes` for a failure that is being exported, and says whether it then `has_room`.
    fn give_way(&self, bytes: usize, has_room: &dyn Fn() -> bool) -> bool;
}

/// Runs `wait` on a thread of its own, so that its timeout needs neither the caller's clock nor a live worker.
pub(super) async fn unblock(
    wait: impl FnOnce() -> Result<(), ExportError> + Send + 'static,
) -> Result<(), ExportError> {
    let (sender, receiver) = oneshot::channel();
    let thread = thread::Builder::new().name("replay-flush".to_owned()).spawn(|| drop(sender.send(wait())));
    let problem = match (thread, receiver.await) {
        (_, Ok(result)) => return result,
        (Err(error), _) => format!("cannot start a thread to wait for export: {error}"),
        (Ok(_), Err(_)) => "the thread that waited for export panicked".to_owned(),
    };
    Shortfall { unfinished: Some(problem), ..Shortfall::default() }.into_result()
}

pub(super) fn flush<T>(backlog: &Backlog<T>, timeout: Duration) -> Result<(), ExportError> {
    backlog.status.hurry(|| {
        let mut state = backlog.state.lock();
        let wanted = state.arrivals;
        state.flush_wanted = wanted;
        backlog.work.notify_one();
        let timed_out = (backlog.progress)
            .wait_while_for(&mut state, |state| state.flushed < wanted && state.phase != Phase::Closed, timeout)
            .timed_out();
        let dropped = state.dropped.since(&state.dropped_by_last_flush);
        state.dropped_by_last_flush = state.dropped;
        Shortfall {
            dropped,
            timed_out: timed_out.then_some(timeout),
            unfinished: state.unfinished.clone(),
            last_trouble: backlog.status.last_trouble(),
        }
        .into_result()
    })
}

/// Waits for the runs in flight for `patience`, and for the export until `timeout`.
pub(super) fn shutdown<T>(
    backlog: &Backlog<T>,
    in_flight: &dyn Unfinished,
    patience: Duration,
    timeout: Duration,
) -> Result<(), ExportError> {
    backlog.status.hurry(|| {
        let began = Instant::now();
        backlog.work.notify_one();
        while backlog.stats().in_flight > 0 && began.elapsed() < patience && backlog.state.lock().phase == Phase::Open {
            thread::sleep(LOOK_EVERY);
        }
        in_flight.end_all();
        let finished = close(backlog, timeout.saturating_sub(began.elapsed()));
        let (stats, state) = (backlog.stats(), backlog.state.lock());
        // An exporter that does not close may still have held what it was given.
        if stats.failures_lost == 0 && !(state.unfinished.is_some() && state.has_exported_failure) {
            return Ok(());
        }
        Shortfall {
            dropped: stats.dropped,
            timed_out: (!finished).then_some(timeout),
            unfinished: state.unfinished.clone(),
            last_trouble: backlog.status.last_trouble(),
        }
        .into_result()
    })
}

/// Closes the queue when nobody is left to be given an error.
pub(super) fn close_unattended<T>(backlog: &Backlog<T>, timeout: Duration) {
    backlog.status.hurry(|| close(backlog, timeout));
}

/// Tells the worker to send what is queued and stop.
pub(super) fn begin_closing<T>(backlog: &Backlog<T>) {
    let mut state = backlog.state.lock();
    if state.phase == Phase::Open {
        state.phase = Phase::Draining;
        backlog.work.notify_one();
    }
}

/// Waits for the worker to stop, and says whether it did. If not, what is left is dropped.
fn close<T>(backlog: &Backlog<T>, timeout: Duration) -> bool {
    begin_closing(backlog);
    let mut state = backlog.state.lock();
    backlog.progress.wait_while_for(&mut state, |state| state.phase != Phase::Closed, timeout);
    if state.phase == Phase::Closed {
        return true;
    }
    let (left, lost) = (state.abandon(), state.dropped.shutdown);
    drop(state);
    backlog.release(left.iter().map(|entry| entry.ticket.bytes).sum());
    backlog.status.warn(Topic::Closed, format_args!("the recorder has stopped, and {lost} runs were not out in time"));
    backlog.status.abandon();
    backlog.progress.notify_all();
    false
}
