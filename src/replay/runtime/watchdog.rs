//! Runs a replay on a thread of its own, and gives up on it if it makes no progress in real time.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};
use std::{fs, panic, thread};

use futures_util::task::AtomicWaker;

use crate::schedule::{Divergence, DivergenceKind};

pub(crate) const PATIENCE: Duration = Duration::from_secs(20);

/// How often the test's thread looks whether the replay's has been abandoned.
const GLANCE: Duration = Duration::from_millis(50);

/// What a replay's thread and the test's share.
#[derive(Debug, Default)]
pub(crate) struct Heartbeat {
    beats: AtomicU64,
    is_stopped: AtomicBool,
    /// A divergence that stands whatever the tries come to.
    failure: OnceLock<Divergence>,
    /// Wakes the replay while it waits in its runtime.
    pub(crate) waker: AtomicWaker,
}

impl Heartbeat {
    pub(crate) fn beat(&self) {
        self.beats.fetch_add(1, SeqCst);
    }

    pub(crate) fn stop(&self) {
        self.is_stopped.store(true, SeqCst);
        self.waker.wake();
    }

    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped.load(SeqCst)
    }

    /// Fails the replay from outside any try.
    pub(crate) fn fail(&self, divergence: Divergence) {
        _ = self.failure.set(divergence);
        self.stop();
    }

    /// Fails the replay, and gives up the calling thread for good.
    pub(crate) fn abandon(&self, divergence: Divergence) -> ! {
        self.fail(divergence);
        loop {
            thread::park();
        }
    }

    /// Waits for a message from the replay's thread for as long as the replay makes progress.
    pub(crate) fn receive<T>(&self, messages: &Receiver<T>, patience: Duration) -> Result<T, Divergence> {
        let (mut beats, mut since) = (self.beats.load(SeqCst), Instant::now());
        loop {
            // Once told to stop, a replay that is not in a loop of the user's reports where it was.
            let limit = if self.is_stopped() { Duration::from_secs(2) } else { patience };
            let message = messages.recv_timeout(GLANCE);
            if let Some(failure) = self.failure.get() {
                return Err(failure.clone());
            }
            match message {
                Ok(message) => return Ok(message),
                Err(RecvTimeoutError::Timeout) if since.elapsed() < limit => continue,
                Err(RecvTimeoutError::Timeout) if self.beats.load(SeqCst) != beats || is_debugged() => {}
                Err(RecvTimeoutError::Timeout) if !self.is_stopped() => self.stop(),
                Err(_) => return Err(stalled().detail("It is blocked or spinning without an `.await`.")),
            }
            (beats, since) = (self.beats.load(SeqCst), Instant::now());
        }
    }
}

pub(crate) fn stalled() -> Divergence {
    Divergence::new(DivergenceKind::Stuck, "the flow has stopped making progress in real time")
        .detail("A task that spins, or blocking work that never ends, holds the paused clock still.")
        .detail("If the flow is only slow, give it more `.patience(..)`.")
}

fn is_debugged() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().filter_map(|line| line.strip_prefix("TracerPid:")).any(|pid| pid.trim() != "0")
}

/// Starts a thread for a replay. It is never joined, since flow code may never give it back.
pub(crate) fn start(work: impl FnOnce() + Send + 'static) -> Result<(), Divergence> {
    builder().spawn(work).map(drop).map_err(unstarted)
}

/// Gives the result of `work` from a new thread, or passes on its panic.
pub(crate) fn on_new_thread<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, Divergence> {
    thread::scope(|scope| {
        let thread = builder().spawn_scoped(scope, work).map_err(unstarted)?;
        Ok(thread.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
    })
}

fn builder() -> thread::Builder {
    // As large as a main thread's, which is where an unoptimized handler may have run live.
    thread::Builder::new().name("replay".to_owned()).stack_size(8 << 20)
}

fn unstarted(error: std::io::Error) -> Divergence {
    Divergence::new(DivergenceKind::Setup, format!("the replay's thread did not start: {error}"))
}

/// Gives the result of `work`, or passes on its panic.
pub(crate) fn supervise<T: Send + 'static>(
    patience: Duration,
    work: impl FnOnce(&Arc<Heartbeat>) -> T + Send + 'static,
) -> Result<T, Divergence> {
    let (heartbeat, (send, result)) = (Arc::new(Heartbeat::default()), mpsc::channel());
    let shared = heartbeat.clone();
    start(move || _ = send.send(panic::catch_unwind(panic::AssertUnwindSafe(|| work(&shared)))))?;
    heartbeat.receive(&result, patience).map(|result| result.unwrap_or_else(|payload| panic::resume_unwind(payload)))
}
