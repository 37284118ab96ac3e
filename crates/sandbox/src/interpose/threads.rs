//! Hands a thread's marks down to the threads that it starts.

use std::mem;
use std::sync::atomic::Ordering::SeqCst;

use libc::{c_int, c_void, pthread_attr_t, pthread_t};

use crate::guarded::Guarded;
use crate::kernel::thread_id;
use crate::marks::Marks;

type Main = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

struct Start {
    marks: Marks,
    main: Main,
    argument: *mut c_void,
}

stand_in!(
    fn pthread_create(thread: *mut pthread_t, attributes: *const pthread_attr_t, main: Main, argument: *mut c_void)
        -> c_int,
    |real| {
        // SAFETY: the caller's own arguments.
        let Some(marks) = Marks::with(Marks::child) else { return unsafe { real(thread, attributes, main, argument) } };
        let start = Box::into_raw(Box::new(Start { marks, main, argument }));
        // SAFETY: the caller's own arguments, and a function with the argument that it expects.
        let error = unsafe { real(thread, attributes, marked_main, start.cast()) };
        if error != 0 {
            // SAFETY: no thread was started, so the box is still ours.
            drop(unsafe { Box::from_raw(start) });
        }
        error
    }
);

/// Takes the marks away as the thread ends. Destructors of thread-locals run last to first, so the user's are covered.
struct Unmark;

impl Drop for Unmark {
    fn drop(&mut self) {
        Marks::with(|marks| Some(mem::replace(marks, Marks::NONE)));
    }
}

thread_local!(static UNMARK: Unmark = const { Unmark });

/// # Safety
///
/// `start` is a boxed [`Start`] that nothing else owns.
unsafe extern "C-unwind" fn marked_main(start: *mut c_void) -> *mut c_void {
    // SAFETY: the caller vouches for it.
    let (main, argument) = mark(*unsafe { Box::from_raw(start.cast()) });
    // SAFETY: this is the call that `pthread_create` was asked for. Nothing here is left to drop if it never returns.
    let result = unsafe { main(argument) };
    Marks::with(|marks| marks.guarded.as_ref().map(|guarded| guarded.thread.is_ending.store(true, SeqCst)));
    result
}

fn mark(Start { marks: Marks { seeded, guarded, is_forbidden, .. }, main, argument }: Start) -> (Main, *mut c_void) {
    UNMARK.with(|_| {});
    if let Some(Guarded { shared, thread }) = &guarded {
        thread.id.store(thread_id(), SeqCst);
        shared.watcher.clone().thread_started(thread.clone());
    }
    Marks::with(|marks| Some(mem::replace(marks, Marks { guarded, is_forbidden, ..Marks::NONE })));
    seeded.and_then(Marks::seed);
    (main, argument)
}
