//! Watches a replay's threads for what happens outside the run: stray commands, and network I/O.

use std::cell::RefCell;
use std::panic;
use std::sync::{Arc, Once};
use std::task::Poll;

use super::driver::ReplayDriver;
use crate::driver::{
    Begun, Decision, Driver, DriverInfo, Event, Role, StepEnd, StepId, StepRequest, adopt_thread, halt, panic_message,
};
use crate::run::Name;
use crate::schedule::{Asked, Divergence, DivergenceKind};

thread_local!(static WATCHED: RefCell<Option<Arc<Outside>>> = const { RefCell::new(None) });

/// The driver of whatever runs on a replay's threads and is not part of the run.
pub(crate) struct Outside {
    pub(crate) driver: Arc<ReplayDriver>,
    /// The commands that are left unanswered without failing the replay.
    pub(crate) allowed: Vec<Name>,
    pub(crate) prints_panics: bool,
}

impl Outside {
    /// Watches the current thread, until [`release_thread`].
    pub(crate) fn watch_thread(self: &Arc<Self>) {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            // A panic in a plain tokio task would otherwise go unseen. Other threads are left to the earlier hook.
            let earlier = panic::take_hook();
            panic::set_hook(Box::new(move |info| {
                let outside = WATCHED.try_with(|outside| outside.borrow().clone()).ok().flatten();
                match (outside, network_use(&panic_message(info.payload()))) {
                    (Some(outside), Some(divergence)) => outside.driver.fail(divergence),
                    (Some(outside), None) if !outside.prints_panics => {}
                    _ => earlier(info),
                }
            }));
        });
        WATCHED.set(Some(self.clone()));
        adopt_thread(Some(self.clone()));
    }
}

pub(crate) fn release_thread() {
    WATCHED.take();
    adopt_thread(None);
}

/// Ends the replay that this thread belongs to.
pub(crate) fn diverge(divergence: Divergence) {
    if let Some(outside) = WATCHED.with_borrow(Clone::clone) {
        outside.driver.fail(divergence);
    }
}

/// The divergence, if this is how tokio panics when its I/O driver is missing.
pub(crate) fn network_use(panic: &str) -> Option<Divergence> {
    panic.contains("IO is disabled").then(|| {
        Divergence::new(DivergenceKind::Network, "the code uses the network outside any command")
            .detail("A replay has no I/O driver, so the connection was not used.")
    })
}

impl Driver for Outside {
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
        let is_effect = matches!(request.role, Role::Effect | Role::Acquire);
        if is_effect && !self.allowed.contains(request.name) {
            let headline = format!("`{}` was made outside the run, and was not run", Asked::new(request, None));
            self.driver.fail(Divergence::new(DivergenceKind::OutsideRun, headline).located(request.location));
            // Left pending, it could park a blocking thread for ever.
            halt();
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
