//! Calls that change a file, or send on a socket, that was opened before the guard began.

use std::mem;

use libc::{c_int, c_void, gid_t, iovec, mode_t, off_t, size_t, ssize_t, timespec, uid_t};

use super::address::peer;
use crate::call::Target;
use crate::kernel::path_of;

/// What is behind a descriptor. Standard output and error, pipes, terminals and the like give nothing.
pub(super) fn behind(descriptor: c_int) -> Option<Target> {
    let own = status(descriptor)?;
    let is_own = |other: libc::stat| (other.st_dev, other.st_ino) == (own.st_dev, own.st_ino);
    if [libc::STDOUT_FILENO, libc::STDERR_FILENO].into_iter().filter_map(status).any(is_own) {
        return None;
    }
    match own.st_mode & libc::S_IFMT {
        libc::S_IFREG | libc::S_IFDIR | libc::S_IFBLK => Some(Target::File(path_of(descriptor).unwrap_or_default())),
        libc::S_IFSOCK => peer(descriptor),
        _ => None,
    }
}

fn status(descriptor: c_int) -> Option<libc::stat> {
    // SAFETY: the struct is all integers, and a descriptor that is not open only gives an error.
    unsafe {
        let mut status = mem::zeroed();
        (libc::fstat(descriptor, &mut status) == 0).then_some(status)
    }
}

guarded! {
    fn write(to: c_int, bytes: *const c_void, length: size_t) -> ssize_t, -1, behind(to);
    fn writev(to: c_int, parts: *const iovec, count: c_int) -> ssize_t, -1, behind(to);
    fn pwrite(to: c_int, bytes: *const c_void, length: size_t, offset: off_t) -> ssize_t, -1, behind(to);
    fn ftruncate(file: c_int, length: off_t) -> c_int, -1, behind(file);
    fn fchmod(file: c_int, mode: mode_t) -> c_int, -1, behind(file);
    fn fchown(file: c_int, user: uid_t, group: gid_t) -> c_int, -1, behind(file);
    fn futimens(file: c_int, times: *const timespec) -> c_int, -1, behind(file);
}

// The last three are how `io::copy` writes.
#[cfg(target_os = "linux")]
guarded! {
    fn pwrite64(to: c_int, bytes: *const c_void, length: size_t, offset: off_t) -> ssize_t, -1, behind(to);
    fn pwritev(to: c_int, parts: *const iovec, count: c_int, offset: off_t) -> ssize_t, -1, behind(to);
    fn ftruncate64(file: c_int, length: off_t) -> c_int, -1, behind(file);
    fn sendfile64(to: c_int, from: c_int, offset: *mut off_t, length: size_t) -> ssize_t, -1, behind(to);
    fn splice(from: c_int, start: *mut off_t, to: c_int, offset: *mut off_t, length: size_t, flags: u32) -> ssize_t,
        -1, behind(to);
    fn copy_file_range(from: c_int, start: *mut off_t, to: c_int, offset: *mut off_t, length: size_t, flags: u32)
        -> ssize_t, -1, behind(to);
}

// `File::set_times` uses this.
#[cfg(target_os = "macos")]
guarded! {
    fn fsetattrlist(file: c_int, list: *mut c_void, values: *mut c_void, length: size_t, options: u32) -> c_int,
        -1, behind(file);
}
