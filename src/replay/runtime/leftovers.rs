//! Lets the tasks that a flow started with `tokio::spawn`, and left behind, show what they would do.
//!
//! Such a task is no part of the run, so a command in it is a divergence. But it may sleep first, and a replay that
//! stopped with the flow would never see the command.

use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::task::{self, Id, JoinHandle};
use tokio::time;

use super::driver::ReplayDriver;

/// The clock jumps by 1 ms, then by twice as much each time. So many jumps take it more than a year on.
const JUMPS: u32 = 35;

/// What there was of tasks before the flow.
pub(crate) struct Leftovers {
    /// An empty task, for its id.
    first: JoinHandle<()>,
    alive: usize,
}

impl Leftovers {
    /// Call it between the builder and the flow.
    pub(crate) fn from_now(runtime: &Runtime) -> Self {
        Self { alive: runtime.metrics().num_alive_tasks(), first: runtime.spawn(async {}) }
    }

    /// Runs them on, until they are over or one has made a command.
    pub(crate) fn run(self, runtime: &Runtime, driver: &ReplayDriver) {
        if runtime.metrics().num_alive_tasks() == usize::from(!self.first.is_finished()) {
            return;
        }
        let last = next_id(runtime);
        settle(runtime);
        // If the flow has left no task, then any that starts from now on is started by one of the builder's.
        let after = (self.alive > 0 && runtime.metrics().num_alive_tasks() <= self.alive).then_some(last);
        driver.state(|state| (state.background.before, state.background.after) = (Some(self.first.id()), after));
        for jump in 0..JUMPS {
            if runtime.metrics().num_alive_tasks() == 0 || driver.state(|state| state.has_failed()) {
                break;
            }
            runtime.block_on(time::advance(Duration::from_millis(1 << jump)));
            settle(runtime);
        }
    }
}

/// An id that is above those of all tasks so far.
pub(crate) fn next_id(runtime: &Runtime) -> Id {
    runtime.spawn(async {}).id()
}

/// Gives the tasks that are ready a few turns.
pub(crate) fn settle(runtime: &Runtime) {
    (0..3).for_each(|_| runtime.block_on(task::yield_now()));
}
