//! Calls that change a file or a folder, given its name.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr;

use libc::{AT_FDCWD, FILE, c_char, c_int, c_uint, gid_t, mode_t, off_t, timespec, uid_t};

use super::refuse::{is_refused, text};
use crate::call::Target;
use crate::kernel::path_of;

type Name = *const c_char;

/// Writing to these changes no file.
const HARMLESS: [&str; 4] = ["/dev/null", "/dev/stderr", "/dev/stdout", "/dev/tty"];

/// # Safety
///
/// `name` is null or a C string. So it is for the other functions here.
unsafe fn path(folder: c_int, name: Name) -> PathBuf {
    let folder = (folder != AT_FDCWD).then(|| path_of(folder)).flatten();
    // SAFETY: the caller vouches for it.
    folder.unwrap_or_default().join(unsafe { text(name) })
}

unsafe fn file(folder: c_int, name: Name) -> Target {
    // SAFETY: the caller vouches for it.
    Target::File(unsafe { path(folder, name) })
}

/// Services make sure of their folders as they start. Where one is there, the real call changes nothing.
unsafe fn new_folder(folder: c_int, name: Name) -> Option<Target> {
    // SAFETY: the caller vouches for it.
    Some(unsafe { path(folder, name) }).filter(|path| !path.exists()).map(Target::File)
}

unsafe fn opened(folder: c_int, name: Name, flags: c_int) -> Option<Target> {
    let is_for_change = flags & (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC) != 0;
    // SAFETY: the caller vouches for it.
    let path = is_for_change.then(|| unsafe { path(folder, name) })?;
    (!HARMLESS.iter().any(|harmless| path == Path::new(harmless))).then_some(Target::File(path))
}

unsafe fn streamed(name: Name, mode: Name) -> Option<Target> {
    // SAFETY: the caller vouches for both.
    unsafe {
        let is_for_change = text(mode).as_bytes().iter().any(|letter| b"wa+".contains(letter));
        opened(AT_FDCWD, name, if is_for_change { libc::O_WRONLY } else { libc::O_RDONLY })
    }
}

/// Defines `open` or one of its kin. Their last argument is variadic, which Rust can call but not define. So the
/// stand-in names it as a plain argument in the place where it is passed, and libc reads it only if it was given.
macro_rules! open {
    ($name:ident($($folder:ident)?), $base:expr, [$($unused:ident)*]) => {
        // Apple's processors pass variadic arguments on the stack, which plain ones reach after eight registers.
        #[cfg(all(target_os = "macos", target_arch = "aarch64"))]
        open!(@ $name($($folder)?), $base, [$($unused)*]);
        #[cfg(not(all(target_os = "macos", target_arch = "aarch64")))]
        open!(@ $name($($folder)?), $base, []);
    };
    (@ $name:ident($($folder:ident)?), $base:expr, [$($unused:ident)*]) => {
        stand_in!(
            fn $name($($folder: c_int,)? name: Name, flags: c_int, $($unused: usize,)* mode: c_uint) -> c_int
                as unsafe extern "C-unwind" fn($(open!(@type $folder),)? Name, c_int, ...) -> c_int,
            // SAFETY: the caller's own arguments.
            |real| unsafe {
                let is_refused = is_refused(stringify!($name), || opened($base, name, flags));
                if is_refused { -1 } else { real($($folder,)? name, flags, mode) }
            }
        );
    };
    (@type $folder:ident) => { c_int };
}

open!(open(), AT_FDCWD, [_2 _3 _4 _5 _6 _7]);
open!(openat(folder), folder, [_3 _4 _5 _6 _7]);
#[cfg(target_os = "linux")]
open!(open64(), AT_FDCWD, []);
#[cfg(target_os = "linux")]
open!(openat64(folder), folder, []);

guarded! {
    fn creat(name: Name, mode: mode_t) -> c_int, -1, opened(AT_FDCWD, name, libc::O_CREAT);
    fn fopen(name: Name, mode: Name) -> *mut FILE, ptr::null_mut(), streamed(name, mode);
    fn mkstemp(name: *mut c_char) -> c_int, -1, [file(AT_FDCWD, name)];
    fn mkdtemp(name: *mut c_char) -> *mut c_char, ptr::null_mut(), [file(AT_FDCWD, name)];
    fn mkfifo(name: Name, mode: mode_t) -> c_int, -1, [file(AT_FDCWD, name)];
    fn mkdir(name: Name, mode: mode_t) -> c_int, -1, new_folder(AT_FDCWD, name);
    fn mkdirat(folder: c_int, name: Name, mode: mode_t) -> c_int, -1, new_folder(folder, name);
    fn remove(name: Name) -> c_int, -1, [file(AT_FDCWD, name)];
    fn rmdir(name: Name) -> c_int, -1, [file(AT_FDCWD, name)];
    fn unlink(name: Name) -> c_int, -1, [file(AT_FDCWD, name)];
    fn unlinkat(folder: c_int, name: Name, flags: c_int) -> c_int, -1, [file(folder, name)];
    fn rename(old: Name, new: Name) -> c_int, -1, [file(AT_FDCWD, old), file(AT_FDCWD, new)];
    fn renameat(from: c_int, old: Name, to: c_int, new: Name) -> c_int, -1, [file(from, old), file(to, new)];
    fn link(old: Name, new: Name) -> c_int, -1, [file(AT_FDCWD, new), file(AT_FDCWD, old)];
    fn linkat(from: c_int, old: Name, to: c_int, new: Name, flags: c_int) -> c_int,
        -1, [file(to, new), file(from, old)];
    fn symlink(old: Name, new: Name) -> c_int, -1, [file(AT_FDCWD, new)];
    fn symlinkat(old: Name, to: c_int, new: Name) -> c_int, -1, [file(to, new)];
    fn truncate(name: Name, length: off_t) -> c_int, -1, [file(AT_FDCWD, name)];
    fn chmod(name: Name, mode: mode_t) -> c_int, -1, [file(AT_FDCWD, name)];
    fn fchmodat(folder: c_int, name: Name, mode: mode_t, flags: c_int) -> c_int, -1, [file(folder, name)];
    fn chown(name: Name, user: uid_t, group: gid_t) -> c_int, -1, [file(AT_FDCWD, name)];
    fn lchown(name: Name, user: uid_t, group: gid_t) -> c_int, -1, [file(AT_FDCWD, name)];
    fn utimensat(folder: c_int, name: Name, times: *const timespec, flags: c_int) -> c_int, -1, [file(folder, name)];
}

#[cfg(target_os = "linux")]
guarded! {
    fn creat64(name: Name, mode: mode_t) -> c_int, -1, opened(AT_FDCWD, name, libc::O_CREAT);
    fn fopen64(name: Name, mode: Name) -> *mut FILE, ptr::null_mut(), streamed(name, mode);
    fn mkstemp64(name: *mut c_char) -> c_int, -1, [file(AT_FDCWD, name)];
    fn truncate64(name: Name, length: off_t) -> c_int, -1, [file(AT_FDCWD, name)];
    fn renameat2(from: c_int, old: Name, to: c_int, new: Name, flags: c_uint) -> c_int,
        -1, [file(from, old), file(to, new)];
}

// `fs::copy` clones where it can.
#[cfg(target_os = "macos")]
guarded! {
    fn clonefile(old: Name, new: Name, flags: u32) -> c_int, -1, [file(AT_FDCWD, new)];
    fn fclonefileat(old: c_int, to: c_int, new: Name, flags: u32) -> c_int, -1, [file(to, new)];
}
