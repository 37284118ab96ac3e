//! Asks a thread's watcher about a call.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

use libc::c_char;

use crate::call::{Call, Target};
use crate::kernel::set_errno;
use crate::marks::{Marks, outside};

/// Whether the call must fail, in which case `errno` is set. `targets` runs only on a guarded thread.
pub(super) fn is_refused<T: IntoIterator<Item = Target>>(function: &'static str, targets: impl FnOnce() -> T) -> bool {
    let Some(watcher) = Marks::with(|marks| marks.guarded.as_ref()?.watcher()) else { return false };
    // glibc has a second name for each function that takes a file offset.
    let function = function.trim_end_matches("64");
    let is_refused = outside(move || targets().into_iter().any(|target| !watcher.allows(&Call { function, target })));
    if is_refused {
        set_errno(libc::EPERM);
    }
    is_refused
}

/// # Safety
///
/// `text` is null, or a C string that lives for `'a`.
pub(super) unsafe fn text<'a>(text: *const c_char) -> &'a OsStr {
    // SAFETY: it is not null, and the caller vouches for the rest.
    OsStr::from_bytes(if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() })
}
