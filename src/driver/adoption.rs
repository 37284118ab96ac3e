//! Lets a replay be the driver of a whole thread, outside any run.

use std::cell::Cell;
use std::sync::Arc;

use super::seam::Driver;

/// Says whether a driver is the one that adopted this thread, and has let go of it since.
pub(crate) type HasLeft = fn(&Arc<dyn Driver>) -> bool;

thread_local!(pub(super) static HAS_LEFT: Cell<Option<HasLeft>> = const { Cell::new(None) });

/// A thread that outlives its replay is released from afar, so it finds that out when it next looks for its driver.
#[inline]
pub(super) fn end_if_over(driver: &mut Option<Arc<dyn Driver>>) {
    if let Some(has_left) = HAS_LEFT.get() {
        driver.take_if(|driver| has_left(driver));
    }
}
