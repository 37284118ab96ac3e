//! Socket addresses, as text.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::{mem, ptr};

use libc::{c_int, sockaddr, sockaddr_in, sockaddr_in6, sockaddr_storage, sockaddr_un, socklen_t};

use crate::call::Target;

/// # Safety
///
/// `address` is null, or valid for reads of `length` bytes.
pub(super) unsafe fn named(address: *const sockaddr, length: socklen_t) -> Option<Target> {
    // SAFETY: the struct is all integers. No more is copied than it holds, or than the caller vouches for.
    (!address.is_null()).then(|| unsafe {
        let mut storage: sockaddr_storage = mem::zeroed();
        let length = size_of_val(&storage).min(length as usize);
        ptr::copy_nonoverlapping(address.cast::<u8>(), (&raw mut storage).cast(), length);
        Target::Network(display(&storage))
    })
}

/// The other end of a socket. A `socketpair` gives nothing: it is how threads wake each other, and leads nowhere.
pub(super) fn peer(socket: c_int) -> Option<Target> {
    let [own, peer] = [libc::getsockname, libc::getpeername].map(|ask| {
        // SAFETY: the struct is all integers, and its true size is given. It stays empty if the call fails.
        unsafe {
            let (mut storage, mut length) = (mem::zeroed::<sockaddr_storage>(), size_of::<sockaddr_storage>() as _);
            ask(socket, (&raw mut storage).cast(), &mut length);
            storage
        }
    });
    let is_pair = c_int::from(own.ss_family) == libc::AF_UNIX && display(&own).is_empty() && display(&peer).is_empty();
    (!is_pair).then(|| Target::Network(display(&peer)))
}

fn display(storage: &sockaddr_storage) -> String {
    let address = ptr::from_ref(storage);
    match c_int::from(storage.ss_family) {
        libc::AF_INET => {
            // SAFETY: the storage is large and aligned enough for every family's address, which is all integers.
            let address = unsafe { *address.cast::<sockaddr_in>() };
            SocketAddr::from((Ipv4Addr::from(u32::from_be(address.sin_addr.s_addr)), u16::from_be(address.sin_port)))
                .to_string()
        }
        libc::AF_INET6 => {
            // SAFETY: as above.
            let address = unsafe { *address.cast::<sockaddr_in6>() };
            SocketAddr::from((Ipv6Addr::from(address.sin6_addr.s6_addr), u16::from_be(address.sin6_port))).to_string()
        }
        libc::AF_UNIX => {
            // SAFETY: as above.
            let path = unsafe { *address.cast::<sockaddr_un>() }.sun_path.map(|byte| byte.to_ne_bytes()[0]);
            String::from_utf8_lossy(&path).trim_matches('\0').to_owned()
        }
        _ => String::new(),
    }
}
