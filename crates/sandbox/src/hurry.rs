//! Cuts the sleeps of threads short, so that a watcher hears of what they do next.

use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

/// A switch that wakes the threads which sleep on it.
#[derive(Default)]
pub(crate) struct Hurry {
    is_on: Mutex<bool>,
    switched: Condvar,
}

impl Hurry {
    pub(crate) fn is_on(&self) -> bool {
        *self.is_on.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn switch(&self, on: bool) {
        *self.is_on.lock().unwrap_or_else(PoisonError::into_inner) = on;
        self.switched.notify_all();
    }

    /// Sleeps for `length`, or until the switch is on. Gives whether it was.
    pub(crate) fn sleep(&self, length: Duration) -> bool {
        let is_on = self.is_on.lock().unwrap_or_else(PoisonError::into_inner);
        *self.switched.wait_timeout_while(is_on, length, |is_on| !*is_on).unwrap_or_else(PoisonError::into_inner).0
    }
}
