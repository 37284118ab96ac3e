//! Keeps one try from changing the machine, and reports the call that would have.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::driver::ReplayDriver;
use super::outside::Outside;
use crate::replay::sandbox::{self, Call, Guard, Target, Thread, Watcher};
use crate::run::{Name, printable};
use crate::schedule::{Divergence, DivergenceKind};

/// How long the end of a try waits for work on other threads that may never end, in case it is nearly done.
pub(crate) const LAST_CALL: Duration = Duration::from_millis(200);

/// What a test lets its replay do.
#[derive(Clone, Debug, Default)]
pub(crate) struct Permits {
    pub(crate) folders: Vec<PathBuf>,
    pub(crate) everything: bool,
}

impl Permits {
    fn cover(&self, target: &Target) -> bool {
        let is_in_a_folder = |file: &Path| {
            resolve(file)
                .is_some_and(|file| self.folders.iter().filter_map(|it| resolve(it)).any(|it| file.starts_with(it)))
        };
        self.everything || matches!(target, Target::File(file) if is_in_a_folder(file))
    }
}

/// Where a path leads, through links and `..`, even if its last parts are not there yet.
fn resolve(path: &Path) -> Option<PathBuf> {
    let path = path::absolute(path).ok()?;
    // A link that leads nowhere yet counts as there, and so gives no answer.
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok())?;
    Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
}

/// Confines the current thread, and those that it starts, for one try.
pub(crate) struct Confinement {
    warden: Arc<Warden>,
    /// `None` where there is no sandbox.
    guard: Option<Guard>,
}

impl Confinement {
    pub(crate) fn begin(driver: &Arc<ReplayDriver>, commands: &[Name], permits: &Permits) -> Self {
        let outside = Outside::new(&driver.heartbeat, Some(driver.clone()), commands);
        outside.watch_thread();
        let warden = Arc::new(Warden {
            outside,
            driver: driver.clone(),
            permits: permits.clone(),
            unreported: Mutex::default(),
        });
        Self { guard: sandbox::guard(warden.clone()), warden }
    }

    /// For the runtime to call on each of its blocking threads. Those are watched even where there is no sandbox.
    pub(crate) fn on_thread_start(&self) -> impl Fn() + Send + Sync + 'static {
        let outside = self.warden.outside.clone();
        move || outside.watch_thread()
    }

    /// Call it between the builder and the flow. What the builder's threads do later on has nothing to do with this
    /// run.
    pub(crate) fn flow_begins(&self) {
        self.guard.iter().for_each(Guard::follow);
    }

    /// Wakes the threads that the flow has left asleep, so that they show what they would do.
    pub(crate) fn flow_ended(&self) {
        self.guard.iter().for_each(Guard::hurry);
    }

    /// Call it once the try has been taken down. It waits for threads that are still computing for at most `patience`.
    pub(crate) fn end(self, patience: Duration) {
        let Self { warden, guard } = self;
        guard.into_iter().for_each(|guard| guard.settle(patience.max(LAST_CALL), LAST_CALL));
        warden.outside.end_try();
        let unreported = warden.unreported.lock().take();
        if let Some(divergence) = unreported {
            warden.driver.state(|state| state.failure = Some(divergence));
        }
    }
}

struct Warden {
    outside: Arc<Outside>,
    driver: Arc<ReplayDriver>,
    permits: Permits,
    /// The first refusal that found the driver locked, as it is while a test's resolver runs.
    unreported: Mutex<Option<Divergence>>,
}

impl Watcher for Warden {
    fn allows(&self, call: &Call) -> bool {
        let is_allowed = self.permits.cover(&call.target);
        if !is_allowed && let Err(divergence) = self.driver.try_fail(refusal(call)) {
            self.unreported.lock().get_or_insert(divergence);
        }
        is_allowed
    }

    fn thread_started(self: Arc<Self>, thread: Arc<Thread>) {
        self.outside.watch_child(thread);
    }
}

const NETWORK: &str = "the code uses the network outside any command";

fn refusal(Call { function, target, .. }: &Call) -> Divergence {
    let (divergence, name) = match target {
        Target::File(path) => (
            Divergence::new(DivergenceKind::SideEffect, "the code changes a file outside any command"),
            path.to_string_lossy(),
        ),
        Target::Program(name) => {
            let divergence =
                Divergence::new(DivergenceKind::SideEffect, "the code starts a program outside any command");
            (divergence.advise("Wrap the call in `command(name).run(..)`."), name.to_string_lossy())
        }
        Target::Network(address) => (Divergence::new(DivergenceKind::Network, NETWORK), address.into()),
    };
    divergence.detail(format!("`{function}({})` was refused.", printable(&name)))
}

/// The divergence, if this is how tokio panics when its I/O driver is missing.
///
/// A guard refuses most such calls before tokio gets that far.
pub(crate) fn network_use(panic: &str) -> Option<Divergence> {
    panic.contains("IO is disabled").then(|| {
        Divergence::new(DivergenceKind::Network, NETWORK)
            .detail("A replay has no I/O driver, so the connection was not used.")
    })
}
