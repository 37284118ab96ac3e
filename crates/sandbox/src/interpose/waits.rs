//! Notices when a guarded thread sleeps or waits. The calls stay as they are, except that a guard may cut a sleep
//! short.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use libc::{c_int, c_void, timespec};

use crate::marks::{Marks, outside};

pub(super) fn rest() {
    Marks::with(|marks| marks.guarded.as_ref().map(|guarded| guarded.rest()));
}

/// `None` for a time that libc refuses.
pub(super) fn length(time: &timespec) -> Option<Duration> {
    let nanos = u32::try_from(time.tv_nsec).ok().filter(|&nanos| nanos < 1_000_000_000)?;
    Some(Duration::new(time.tv_sec.try_into().ok()?, nanos))
}

/// Sleeps as `real` does, unless the guard hurries the thread. `time` is `None` for a sleep that is given by its end.
fn sleep(time: Option<&timespec>, real: impl FnOnce() -> c_int) -> c_int {
    let (length, followed) = (time.and_then(length), Marks::with(|marks| marks.guarded.as_ref()?.followed()));
    asleep(length.is_some_and(|length| length.as_secs() > 0), || {
        let Some((length, (shared, thread))) = length.zip(followed) else { return real() };
        // `outside` lifts the guard, which would otherwise take this wait to mean that the thread is waiting for work.
        thread.skipped.fetch_add(outside(|| shared.hurry.sleep(length)).into(), SeqCst);
        0
    })
}

/// Notes when a wait times out, for as long as it lasts.
#[cfg(target_os = "linux")]
pub(super) fn timed<R>(length: impl FnOnce() -> Option<Duration>, wait: impl FnOnce() -> R) -> R {
    let Some((shared, thread)) = Marks::with(|marks| marks.guarded.as_ref()?.followed()) else { return wait() };
    thread.times_out.store(length().map_or(0, |length| shared.after(length)), SeqCst);
    let result = wait();
    thread.times_out.store(0, SeqCst);
    result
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
    unsafe { sleep(time.as_ref(), || real(time, left)) }
});

#[cfg(target_os = "linux")]
stand_in!(fn clock_nanosleep(clock: c_int, flags: c_int, time: *const timespec, left: *mut timespec) -> c_int, |real| {
    let is_relative = flags & libc::TIMER_ABSTIME == 0;
    // SAFETY: the caller's own arguments.
    unsafe { sleep(time.as_ref().filter(|_| is_relative), || real(clock, flags, time, left)) }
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
