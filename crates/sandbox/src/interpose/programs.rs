//! Calls that start a program.

use std::ptr;

use libc::{FILE, c_char, c_int, c_void, pid_t};

use super::refuse::text;
use crate::call::Target;

type Name = *const c_char;
type Names = *const *const c_char;

/// # Safety
///
/// `name` is null or a C string.
unsafe fn program(name: Name) -> [Target; 1] {
    // SAFETY: the caller vouches for it.
    [Target::Program(unsafe { text(name) }.to_owned())]
}

guarded! {
    fn posix_spawn(id: *mut pid_t, name: Name, actions: *const c_void, options: *const c_void, args: Names, env: Names)
        -> c_int, libc::EPERM, program(name);
    fn posix_spawnp(id: *mut pid_t, name: Name, actions: *const c_void, options: *const c_void, args: Names, env: Names)
        -> c_int, libc::EPERM, program(name);
    fn fork() -> pid_t, -1, program(ptr::null());
    fn execv(name: Name, args: Names) -> c_int, -1, program(name);
    fn execvp(name: Name, args: Names) -> c_int, -1, program(name);
    fn execve(name: Name, args: Names, env: Names) -> c_int, -1, program(name);
    fn system(line: Name) -> c_int, -1, program(line);
    fn popen(line: Name, mode: Name) -> *mut FILE, ptr::null_mut(), program(line);
}
