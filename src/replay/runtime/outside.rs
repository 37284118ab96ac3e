//! Catches the commands that are made on a replay's threads but are no part of its run.
//!
//! A command with no driver runs for real. So each of a replay's threads gets [`Outside`] as the driver of last resort,
//! and keeps it to its end. The exception is a thread of the user's that outlives the replay, such as a pool's: it
//! loses the driver when the sandbox releases it.

use std::cell::RefCell;
use std::sync::Arc;
use std::task::Poll;
use std::thread::ThreadId;
use std::{ptr, thread};

use parking_lot::Mutex;
use tokio::task;

use super::driver::ReplayDriver;
use super::watchdog::Heartbeat;
use crate::driver::{Begun, Decision, Driver, DriverInfo, Event, StepEnd, StepId, StepRequest, adopt_thread, halt};
use crate::replay::sandbox::Thread;
use crate::run::{Name, StepKind};
use crate::schedule::{Asked, Divergence, DivergenceKind};

const UNRECORDED_STARTUP: &str = "The builder made it, and the run names no start-up. Record the constructor in `main`:\n  \
                                  + let app = recorder.startup(app()).await?;\n\
                                  An earlier recording can use that start-up too, with `.startup(&run)`.";

// Destructors of thread-locals run last to first, so those of the user's code are still watched.
thread_local!(static WATCHED: RefCell<Option<Watched>> = const { RefCell::new(None) });

struct Watched {
    outside: Arc<Outside>,
    /// What the sandbox knows of the thread, if it saw it start.
    thread: Option<Arc<Thread>>,
}

impl Drop for Watched {
    fn drop(&mut self) {
        adopt_thread(None, None);
    }
}

fn watched<R>(access: impl FnOnce(&Watched) -> Option<R>) -> Option<R> {
    WATCHED.try_with(|watched| access(watched.borrow().as_ref()?)).ok().flatten()
}

/// The driver of whatever runs on a replay's threads and is not part of the run.
pub(crate) struct Outside {
    heartbeat: Arc<Heartbeat>,
    /// The try that is under way.
    driver: Mutex<Option<Arc<ReplayDriver>>>,
    /// The commands that are left unanswered without failing the replay.
    allowed: Vec<Name>,
    /// The thread that polls the flow and tokio's tasks.
    own_thread: ThreadId,
}

impl Outside {
    /// With no `driver`, a stray command ends the whole replay, and not one try.
    pub(crate) fn new(heartbeat: &Arc<Heartbeat>, driver: Option<Arc<ReplayDriver>>, allowed: &[Name]) -> Arc<Self> {
        let (driver, own_thread) = (Mutex::new(driver), thread::current().id());
        Arc::new(Self { heartbeat: heartbeat.clone(), driver, allowed: allowed.to_vec(), own_thread })
    }

    /// Watches the current thread, which is the replay's own, until it ends.
    pub(crate) fn watch_thread(self: &Arc<Self>) {
        WATCHED.set(Some(Watched { outside: self.clone(), thread: watched(|watched| watched.thread.clone()) }));
        adopt_thread(Some(self.clone()), None);
    }

    /// Watches the current thread, which the user's code has started, until the sandbox releases it.
    pub(crate) fn watch_child(self: &Arc<Self>, thread: Arc<Thread>) {
        fn has_left(driver: &Arc<dyn Driver>) -> bool {
            let is_ours = |watched: &Watched| ptr::addr_eq(Arc::as_ptr(driver), Arc::as_ptr(&watched.outside));
            watched(|watched| Some(watched.thread.as_ref()?.is_released() && is_ours(watched))) == Some(true)
        }
        WATCHED.set(Some(Watched { outside: self.clone(), thread: Some(thread) }));
        adopt_thread(Some(self.clone()), Some(has_left));
    }

    /// The try is over, so it can be failed no more.
    pub(crate) fn end_try(&self) {
        let _driver = self.driver.lock().take();
    }

    fn driver(&self) -> Option<Arc<ReplayDriver>> {
        self.driver.lock().clone()
    }

    fn fail(&self, divergence: Divergence) {
        match self.driver() {
            Some(driver) => driver.fail(divergence),
            None => self.heartbeat.fail(divergence),
        }
    }

    /// The line that would bring the caller's command into the run.
    fn advice(&self) -> String {
        let is_building = self.driver().is_some_and(|driver| driver.state(|state| state.is_building));
        let (old, new) = match task::try_id() {
            None if is_building && thread::current().id() == self.own_thread => return UNRECORDED_STARTUP.to_owned(),
            Some(_) if thread::current().id() == self.own_thread => ("tokio::spawn", "tower_replay::spawn"),
            Some(_) => ("tokio::task::spawn_blocking", "tower_replay::spawn_blocking"),
            None => ("std::thread::spawn", "tower_replay::spawn_blocking"),
        };
        format!(
            "Make the task part of the run, and record again:\n  - {old}(..)\n  + {new}(..)\n\
             If it is background work that has nothing to do with the run, replay with `.allow_outside(name)`."
        )
    }

    /// Whether a panic here would abort the process, as in a second `Drop` or in the destructor of a thread-local.
    fn would_abort(&self) -> bool {
        let is_ending = watched(|watched| Some(watched.thread.as_ref()?.is_ending()));
        thread::panicking() || is_ending.unwrap_or_else(|| self.driver().is_none())
    }
}

/// Ends the replay that this thread belongs to.
pub(crate) fn diverge(divergence: Divergence) {
    if let Some(outside) = watched(|watched| Some(watched.outside.clone())) {
        outside.fail(divergence);
    }
}

impl Driver for Outside {
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
        let is_effect = request.role.needs_answer();
        // A synchronous command cannot be left unanswered but by a panic.
        let may_wait = || request.kind != StepKind::Sync || !self.would_abort();
        let is_background =
            || self.driver().is_some_and(|driver| driver.state(|state| state.background.holds(request)));
        if is_effect && !(may_wait() && (self.allowed.contains(request.name) || is_background())) {
            let headline = format!("`{}` was made outside the run, and was not run", Asked::new(request, None));
            let divergence = Divergence::new(DivergenceKind::OutsideRun, headline).located(request.location);
            let divergence = divergence.advise(self.advice());
            self.fail(divergence.clone());
            match (self.would_abort(), self.driver()) {
                // Left pending, it could park a blocking thread for ever.
                (false, _) => halt(),
                (true, Some(driver)) => driver.abandon(),
                (true, None) => self.heartbeat.abandon(divergence),
            }
        }
        Begun { step: StepId(0), decision: if is_effect { Decision::Halt } else { Decision::Live }, span: None }
    }

    fn end(&self, _: StepId, _: StepEnd<'_>, _: bool) -> Poll<()> {
        Poll::Ready(())
    }

    fn notify(&self, _: Event<'_>) {}

    fn info(&self) -> DriverInfo {
        DriverInfo { is_replay: true, ..DriverInfo::default() }
    }

    fn next_poll(&self) -> u32 {
        u32::MAX
    }
}
