//! Notices when a guarded thread sleeps or waits. The calls themselves are left as they are.

use std::sync::atomic::Ordering::SeqCst;

use libc::{c_int, timespec};

use crate::marks::Marks;

pub(super) fn rest() {
    Marks::with(|marks| marks.guarded.as_ref().map(|guarded| guarded.rest()));
}

fn asleep(sleep: impl FnOnce() -> c_int) -> c_int {
    let set = |is_asleep| Marks::with(|marks| marks.guarded.as_ref().map(|it| it.thread.is_asleep.store(is_asleep, SeqCst)));
    rest();
    set(true);
    let result = sleep();
    set(false);
    result
}

stand_in!(fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int, |real| {
    // SAFETY: the caller's own arguments.
    asleep(|| unsafe { real(time, left) })
});

#[cfg(target_os = "linux")]
stand_in!(fn clock_nanosleep(clock: libc::clockid_t, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int, |real| {
    // SAFETY: the caller's own arguments.
    asleep(|| unsafe { real(clock, flags, time, left) })
});

// On Linux, std and parking_lot wait through `syscall`.
#[cfg(target_os = "macos")]
stand_in!(fn pthread_cond_wait(condition: *mut libc::c_void, mutex: *mut libc::c_void) -> c_int, |real| {
    rest();
    // SAFETY: the caller's own arguments.
    unsafe { real(condition, mutex) }
});

#[cfg(target_os = "macos")]
stand_in!(fn dispatch_semaphore_wait(semaphore: *mut libc::c_void, timeout: u64) -> isize, |real| {
    rest();
    // SAFETY: the caller's own arguments.
    unsafe { real(semaphore, timeout) }
});
