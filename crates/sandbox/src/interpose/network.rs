//! Calls that connect, listen, send or resolve a name.

use std::ptr;

use libc::{addrinfo, c_char, c_int, c_void, hostent, msghdr, size_t, sockaddr, socklen_t, ssize_t};

use super::address::named;
use super::descriptors::behind;
use super::refuse::text;
use crate::call::Target;

/// # Safety
///
/// `name` is null or a C string.
unsafe fn host(name: *const c_char) -> [Target; 1] {
    // SAFETY: the caller vouches for it.
    [Target::Network(unsafe { text(name) }.to_string_lossy().into_owned())]
}

guarded! {
    fn connect(socket: c_int, address: *const sockaddr, size: socklen_t) -> c_int, -1, named(address, size);
    fn bind(socket: c_int, address: *const sockaddr, size: socklen_t) -> c_int, -1, named(address, size);
    fn send(socket: c_int, bytes: *const c_void, length: size_t, flags: c_int) -> ssize_t, -1, behind(socket);
    fn sendto(
        socket: c_int, bytes: *const c_void, length: size_t, flags: c_int, address: *const sockaddr, size: socklen_t
    ) -> ssize_t, -1, named(address, size).or_else(|| behind(socket));
    fn sendmsg(socket: c_int, message: *const msghdr, flags: c_int) -> ssize_t,
        -1, message.as_ref().and_then(|it| named(it.msg_name.cast(), it.msg_namelen)).or_else(|| behind(socket));
    fn getaddrinfo(name: *const c_char, service: *const c_char, hints: *const addrinfo, out: *mut *mut addrinfo)
        -> c_int, libc::EAI_SYSTEM, host(name);
    fn gethostbyname(name: *const c_char) -> *mut hostent, ptr::null_mut(), host(name);
    fn getnameinfo(
        address: *const sockaddr, size: socklen_t, name: *mut c_char, name_size: socklen_t,
        service: *mut c_char, service_size: socklen_t, flags: c_int
    ) -> c_int, libc::EAI_SYSTEM, named(address, size);
}

#[cfg(target_os = "linux")]
guarded! {
    fn sendmmsg(socket: c_int, messages: *mut libc::mmsghdr, count: u32, flags: c_int) -> c_int, -1, behind(socket);
}
