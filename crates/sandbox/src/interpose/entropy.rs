//! The system's entropy.

use std::slice;

use libc::{c_int, c_void, size_t};

use crate::marks::Marks;

/// Fills the buffer if this thread is seeded. An empty request only asks whether the call exists, and is left to libc.
///
/// # Safety
///
/// `buffer` is null, or valid for writes of `length` bytes.
pub(super) unsafe fn fill(buffer: *mut c_void, length: size_t) -> bool {
    let fill = |marks: &mut Marks| {
        // SAFETY: it is not null, the caller vouches for the rest, and the bytes are taken as uninitialized.
        Some(marks.seeded.as_mut()?.fill(unsafe { slice::from_raw_parts_mut(buffer.cast(), length) }))
    };
    length > 0 && !buffer.is_null() && Marks::with(fill) == Some(true)
}

stand_in!(fn getentropy(buffer: *mut c_void, length: size_t) -> c_int, |real| {
    // SAFETY: the caller gives `length` bytes to fill. libc refuses more than 256.
    unsafe { if length <= 256 && fill(buffer, length) { 0 } else { real(buffer, length) } }
});

#[cfg(target_os = "linux")]
stand_in!(fn getrandom(buffer: *mut c_void, length: size_t, flags: libc::c_uint) -> libc::ssize_t, |real| {
    // SAFETY: the caller gives `length` bytes to fill.
    unsafe { if fill(buffer, length) { length as _ } else { real(buffer, length, flags) } }
});

#[cfg(target_os = "macos")]
stand_in!(fn CCRandomGenerateBytes(buffer: *mut c_void, length: size_t) -> c_int, |real| {
    // SAFETY: the caller gives `length` bytes to fill.
    unsafe { if fill(buffer, length) { 0 } else { real(buffer, length) } }
});

/// Asks for entropy in each way that the getrandom crate does, and gives how many ways that is.
#[cfg(target_os = "linux")]
pub(crate) fn draw_as_crates_do() -> u64 {
    type GetRandom = unsafe extern "C" fn(*mut u8, size_t, libc::c_uint) -> libc::ssize_t;
    let mut bytes = [0_u8; 8];
    // SAFETY: each call gets a buffer with its true length. The symbol is null or a function of that signature.
    unsafe {
        // Version 0.2 makes the system call. Later ones look the function up, so the program must export ours.
        libc::syscall(libc::SYS_getrandom, bytes.as_mut_ptr(), bytes.len(), 0);
        let found = libc::dlsym(libc::RTLD_DEFAULT, c"getrandom".as_ptr());
        if let Some(getrandom) = std::mem::transmute::<*mut c_void, Option<GetRandom>>(found) {
            getrandom(bytes.as_mut_ptr(), bytes.len(), 0);
        }
    }
    2
}

/// Asks for entropy in each way that the getrandom crate does, and gives how many ways that is.
#[cfg(target_os = "macos")]
pub(crate) fn draw_as_crates_do() -> u64 {
    let mut bytes = [0_u8; 8];
    // SAFETY: a buffer with its true length.
    unsafe { libc::getentropy(bytes.as_mut_ptr().cast(), bytes.len()) };
    1
}
