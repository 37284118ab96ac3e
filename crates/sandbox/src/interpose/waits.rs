//! Notices when a guarded thread sleeps or waits. The calls themselves are left as they are.

use std::sync::atomic::Ordering::SeqCst;

use libc::{c_int, c_void, timespec};

use crate::marks::Marks;

pub(super) fn rest() {
    Marks::with(|marks| marks.guarded.as_ref().map(|guarded| guarded.rest()));
}

fn asleep(sleep: impl FnOnce() -> c_int) -> c_int {
    let set =
        |is_asleep| Marks::with(|marks| marks.guarded.as_ref().map(|it| it.thread.is_asleep.store(is_asleep, SeqCst)));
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

/// Defines stand-ins for calls in which a thread waits for work.
macro_rules! waits {
    ($(fn $name:ident($($arg:ident: $type:ty),*) -> $output:ty;)*) => {$(
        stand_in!(fn $name($($arg: $type),*) -> $output, |real| {
            rest();
            // SAFETY: the caller's own arguments.
            unsafe { real($($arg),*) }
        });
    )*};
}

// Locks, channels and parked threads wait through `syscall` here.
#[cfg(target_os = "linux")]
waits! {
    fn epoll_wait(queue: c_int, events: *mut c_void, room: c_int, timeout: c_int) -> c_int;
}

#[cfg(target_os = "macos")]
waits! {
    fn pthread_cond_wait(condition: *mut c_void, mutex: *mut c_void) -> c_int;
    fn dispatch_semaphore_wait(semaphore: *mut c_void, timeout: u64) -> isize;
    fn kevent(queue: c_int, changes: *const c_void, count: c_int, events: *mut c_void, room: c_int, timeout: *const timespec) -> c_int;
}
