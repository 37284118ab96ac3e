//! The wall clock. Monotonic clocks stay real but under a stopwatch, since timed waits hang or overshoot on a false
//! one.

use std::time::Duration;

use libc::{c_int, c_void, clockid_t, time_t, timespec, timeval};

use crate::marks::Marks;

#[cfg(target_os = "linux")]
const WALL_CLOCKS: &[clockid_t] = &[libc::CLOCK_REALTIME, libc::CLOCK_REALTIME_COARSE];
#[cfg(target_os = "macos")]
const WALL_CLOCKS: &[clockid_t] = &[libc::CLOCK_REALTIME];

/// The clock that `Instant` reads.
#[cfg(target_os = "linux")]
const INSTANT: clockid_t = libc::CLOCK_MONOTONIC;
#[cfg(target_os = "macos")]
const INSTANT: clockid_t = libc::CLOCK_UPTIME_RAW;

fn set_time() -> Option<Duration> {
    Marks::with(|marks| marks.seeded.as_ref()?.time())
}

stand_in!(fn clock_gettime(clock: clockid_t, out: *mut timespec) -> c_int, |real| {
    match (WALL_CLOCKS.contains(&clock) && !out.is_null()).then(set_time).flatten() {
        Some(time) => {
            // SAFETY: the caller gives a place for a `timespec`.
            unsafe { out.write(timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }) };
            0
        }
        None => {
            // SAFETY: the caller's own arguments.
            let result = unsafe { real(clock, out) };
            if result == 0 && clock == INSTANT {
                // SAFETY: libc has just written a `timespec` there.
                let now = unsafe { &mut *out };
                if let Some(second) = Marks::with(|marks| marks.stopwatch.as_ref()?.read(now.tv_sec)) {
                    (now.tv_sec, now.tv_nsec) = (second, 0);
                }
            }
            result
        }
    }
});

stand_in!(fn gettimeofday(out: *mut timeval, zone: *mut c_void) -> c_int, |real| {
    // SAFETY: the caller's own arguments. The real call also fills in the zone.
    let result = unsafe { real(out, zone) };
    if let Some(time) = (result == 0 && !out.is_null()).then(set_time).flatten() {
        // SAFETY: libc has just written a `timeval` there.
        unsafe { out.write(timeval { tv_sec: time.as_secs() as _, tv_usec: time.subsec_micros() as _ }) };
    }
    result
});

stand_in!(fn time(out: *mut time_t) -> time_t, |real| {
    // SAFETY: the caller's own argument.
    let Some(time) = set_time() else { return unsafe { real(out) } };
    let seconds = time.as_secs() as time_t;
    if !out.is_null() {
        // SAFETY: the caller gives null, or a place for a `time_t`.
        unsafe { out.write(seconds) };
    }
    seconds
});
