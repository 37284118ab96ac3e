//! Lets the tasks that a flow started with `tokio::spawn`, and left behind, show what they would do.
//!
//! Such a task is no part of the run, so a command in it is a divergence. But it may sleep first, and a replay that
//! stopped with the flow would never see the command.

use std::time::Duration;

use tokio::runtime::Runtime;
use tokio::task::{self, Id};
use tokio::time;

use super::driver::ReplayDriver;

/// The clock jumps by 1 ms, then by twice as much each time. So many jumps take it more than a year on.
const JUMPS: u32 = 35;

/// Tells the flow's tasks from those of its builder, by tokio's ids, which only grow.
pub(crate) struct Leftovers(Id);

impl Leftovers {
    /// Call it between the builder and the flow.
    pub(crate) fn from_now(runtime: &Runtime) -> Self {
        Self(runtime.spawn(async {}).id())
    }

    /// Runs them on, until they are over or one has made a command.
    pub(crate) fn run(self, runtime: &Runtime, driver: &ReplayDriver) {
        let settle = || (0..3).for_each(|_| runtime.block_on(task::yield_now()));
        settle();
        // What the builder's own loops do later on, such as an hourly clean-up, has nothing to do with this run.
        driver.state(|state| state.deaf_before = Some(self.0));
        for jump in 0..JUMPS {
            if runtime.metrics().num_alive_tasks() == 0 || driver.state(|state| state.has_failed()) {
                break;
            }
            runtime.block_on(time::advance(Duration::from_millis(1 << jump)));
            settle();
        }
    }
}
