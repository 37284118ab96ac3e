//! The clock and timers, recorded.

use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use futures_util::future::maybe_done;

use crate::driver::call::Call;
use crate::driver::codec::{AsIs, Infallible, Unit};
use crate::driver::frame::Frame;
use crate::driver::open_step::call_sync;
use crate::driver::seam::Role;
use crate::driver::spec::Spec;
use crate::fault::Fault;
use crate::run::{Builtin, StepKind};

/// The time of day. A replay gets the time that was recorded.
#[track_caller]
pub fn now() -> SystemTime {
    call_sync::<_, Infallible<AsIs>>(Spec::new(StepKind::Sync, "now", Role::Clock), SystemTime::now)
}

/// Waits for `duration` from its first poll. A replay does not wait, and wakes the flow at the same point.
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn sleep(duration: Duration) -> impl Future<Output = ()> + Send + Sync {
    named_timer(Spec::new(StepKind::Timer, Builtin::Sleep.name(), Role::Wait(duration)), duration)
}

/// Drops `future` if it is not ready within `duration` of the first poll. A replay has the same winner.
///
/// ```
/// # use std::time::Duration;
/// # use tower_replay::{command, timeout};
/// # async fn flow() {
/// let quote = command("quote").run_infallible(|| async { 1200 });
/// let price = timeout(Duration::from_millis(200), quote).await.unwrap_or(1500);
/// # }
/// ```
#[track_caller]
#[must_use = "futures do nothing unless awaited"]
pub fn timeout<F: Future>(duration: Duration, future: F) -> impl Future<Output = Result<F::Output, Elapsed>> {
    let spec = Spec::new(StepKind::Timer, Builtin::Timeout.name(), Role::Wait(duration));
    async move {
        let (mut timer, mut future) = (pin!(maybe_done(named_timer(spec, duration))), pin!(future));
        let mut started = false;
        poll_fn(|cx| {
            // The timer starts first, and the future wins a tie.
            if !std::mem::replace(&mut started, true) {
                _ = timer.as_mut().poll(cx);
            }
            match future.as_mut().poll(cx) {
                Poll::Ready(output) => Poll::Ready(Ok(output)),
                Poll::Pending => timer.as_mut().poll(cx).map(|()| Err(Elapsed::new())),
            }
        })
        .await
    }
}

/// The error of a [`timeout`] that ran out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the deadline has passed")]
pub struct Elapsed(());

impl Elapsed {
    /// To a retried block, a call that timed out has broken.
    fn new() -> Self {
        if let Some(retry_state) = Frame::current(|frame| frame.retry_state.clone()) {
            retry_state.note_broken(&Self(()).into());
        }
        Self(())
    }
}

impl From<Elapsed> for Fault {
    fn from(elapsed: Elapsed) -> Self {
        Self::of(elapsed)
    }
}

impl From<Elapsed> for io::Error {
    fn from(elapsed: Elapsed) -> Self {
        Self::new(io::ErrorKind::TimedOut, elapsed)
    }
}

/// A timer whose duration is its argument.
async fn named_timer(mut spec: Spec, duration: Duration) {
    spec.args.push("seconds", &duration.as_secs_f64());
    timer(spec, duration).await;
}

pub(crate) fn timer(spec: Spec, duration: Duration) -> impl Future<Output = ()> + Send + Sync {
    Call::<_, _, (), Unit>::new(spec, move || tokio::time::sleep(duration))
}
