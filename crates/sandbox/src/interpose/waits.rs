//! Notices when a guarded thread sleeps or waits. The calls themselves are left as they are.

use std::sync::atomic::Ordering::SeqCst;

use libc::{c_int, c_void, timespec};

use crate::marks::Marks;

pub(super) fn rest() {
    Marks::with(|marks| marks.guarded.as_ref().map(|guarded| guarded.rest()));
}

/// Whether a sleep lasts a second or more. `length` is `None` for one that is given by its end.
fn is_long(length: Option<&timespec>) -> bool {
    length.is_some_and(|length| length.tv_sec > 0)
}

pub(super) fn asleep<R>(is_long: bool, sleep: impl FnOnce() -> R) -> R {
    let Some(thread) = Marks::with(|marks| Some(marks.guarded.as_ref()?.thread.clone())) else { return sleep() };
    thread.sleeps_long.store(is_long, SeqCst);
    thread.is_asleep.store(true, SeqCst);
    let result = sleep();
    thread.is_asleep.store(false, SeqCst);
    result
}

stand_in!(fn nanosleep(time: *const timespec, left: *mut timespec) -> c_int, |real| {
    // SAFETY: the caller's own arguments.
    unsafe { asleep(is_long(time.as_ref()), || real(time, left)) }
});

#[cfg(target_os = "linux")]
stand_in!(fn clock_nanosleep(clock: c_int, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int, |real| {
    let is_relative = flags & libc::TIMER_ABSTIME == 0;
    // SAFETY: the caller's own arguments.
    unsafe { asleep(is_relative && is_long(time.as_ref()), || real(clock, flags, time, left)) }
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
    fn kevent(
        queue: c_int, changes: *const c_void, count: c_int, events: *mut c_void, room: c_int, timeout: *const timespec
    ) -> c_int;
}
