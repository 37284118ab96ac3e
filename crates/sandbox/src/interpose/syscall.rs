//! Linux's `syscall`, through which rand 0.8 and ring ask for entropy, and std waits.

use std::time::Duration;

use libc::{c_int, c_long, timespec};

use super::entropy::fill;
use super::waits::{asleep, length, rest, timed};

/// How long a futex waits, given its operation and its timeout. `None` for a wait by the wall clock.
fn wait_of(operation: c_int, timeout: &timespec) -> Option<Duration> {
    if operation & libc::FUTEX_CMD_MASK == libc::FUTEX_WAIT {
        return length(timeout);
    }
    let mut now = *timeout;
    // SAFETY: `now` is a place for a `timespec`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &raw mut now) };
    (operation & libc::FUTEX_CLOCK_REALTIME == 0).then_some(length(timeout)?.saturating_sub(length(&now)?))
}

// Rust cannot define a variadic function. On the supported targets integers are passed alike either way, and like
// libc's own `syscall` this hands on six of them, however many the caller meant.
stand_in!(
    fn syscall(number: c_long, a: c_long, b: c_long, c: c_long, d: c_long, e: c_long, f: c_long) -> c_long
        as unsafe extern "C-unwind" fn(c_long, ...) -> c_long,
    |real| {
        // SAFETY: the first two arguments of `getrandom` are a buffer and its length.
        if number == libc::SYS_getrandom && unsafe { fill(a as _, b as _) } {
            return b;
        }
        let operation = b as c_int & libc::FUTEX_CMD_MASK;
        // SAFETY: the caller's own arguments.
        let call = || unsafe { real(number, a, b, c, d, e, f) };
        if number != libc::SYS_futex || !matches!(operation, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) {
            return call();
        } else if d == 0 {
            rest();
            return call();
        }
        // A wait with a timeout is a sleep, as in a debounce, unless somebody ends it by handing the thread work.
        // SAFETY: the fourth argument of such a wait is its timeout, and it is not null.
        let wait = || wait_of(b as c_int, unsafe { &*(d as *const timespec) });
        let result = timed(wait, || asleep(true, call));
        if result == 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN) {
            rest();
        }
        result
    }
);
