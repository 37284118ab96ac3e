//! The library's one door to tower-replay-sandbox, which hides whether that crate is there and works.

#[cfg(not(feature = "replay"))]
mod missing;

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

#[cfg(feature = "replay")]
use tower_replay_sandbox as inner;

#[cfg(feature = "validate")]
pub(crate) use self::inner::forbid;
pub(crate) use self::inner::{Call, Clock, Guard, Seeds, Stopwatch, Target, Thread, Watcher};
#[cfg(not(feature = "replay"))]
use self::missing as inner;

/// Why a replay has the real clock, real entropy and no guard. It displays as a sentence for a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Absent {
    /// Only `replay-core` is on.
    #[cfg(not(feature = "replay"))]
    Feature,
    /// The crate does not work in this program.
    SelfTest(inner::Broken),
    /// The replay is one of validation's, in a live server that links the crate.
    Validation,
}

impl fmt::Display for Absent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("This replay has the real clock and real entropy, because ")?;
        match self {
            #[cfg(not(feature = "replay"))]
            Self::Feature => f.write_str("the feature `replay` is off")?,
            Self::SelfTest(broken) => write!(f, "its sandbox does not work here ({broken})")?,
            Self::Validation => f.write_str("it runs in a live server")?,
        }
        f.write_str(". Read them with `now()`, `uuid()` and `random()`.")
    }
}

/// Whether a replay that this thread starts gets the sandbox.
#[cfg(feature = "replay")]
pub(crate) fn check() -> Result<(), Absent> {
    inner::self_test().map_err(|broken| match broken {
        inner::Broken::Forbidden => Absent::Validation,
        broken => Absent::SelfTest(broken),
    })
}

/// Whether a replay that this thread starts gets the sandbox.
#[cfg(not(feature = "replay"))]
pub(crate) fn check() -> Result<(), Absent> {
    Err(Absent::Feature)
}

/// Guards this thread and those that it starts, where there is a sandbox.
pub(crate) fn guard(watcher: Arc<dyn Watcher>) -> Option<Guard> {
    check().ok().and_then(|()| Guard::enter(watcher))
}

/// Runs `body` outside a replay's sandbox: with the real clock and entropy, and free to change the machine.
///
/// It is for a test's own work on a replay's thread, such as opening a log or starting a stand-in database. A command
/// in `body` still does not run. But a thread that `body` starts is an ordinary one for good, and runs its commands.
///
/// ```
/// use tower_replay::{Answers, replay::unguarded};
///
/// let folder = tempfile::tempdir()?;
/// let log = folder.path().join("test.log");
/// Answers::new().run(async move || unguarded(|| std::fs::write(log, "started")))?.into_output()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn unguarded<R>(body: impl FnOnce() -> R) -> R {
    inner::outside(body)
}

/// A set clock and seeded entropy for this thread and those that it starts, until it is dropped.
#[derive(Debug)]
pub(crate) struct World(inner::World, Seeds);

impl World {
    /// Call it first on a new thread: std's hash keys and rand's generator are drawn only once for each thread.
    pub(crate) fn enter(seeds: Seeds, time: SystemTime) -> Result<Self, Absent> {
        check()?;
        let world = inner::World::enter(seeds, time).ok_or(Absent::Validation)?;
        // fastrand never asks the system for entropy, so the sandbox cannot seed it.
        fastrand::seed(seeds.entropy);
        Ok(Self(world, seeds))
    }

    pub(crate) fn clock(&self) -> Clock {
        self.0.clock()
    }

    pub(crate) fn clock_reads(&self) -> u64 {
        self.0.clock_reads()
    }

    /// Whether the code has drawn entropy, other than std's hash keys. Call it on the thread that entered.
    pub(crate) fn has_drawn(&self) -> bool {
        self.0.entropy_draws() > 0 || fastrand::get_seed() != self.1.entropy
    }
}
