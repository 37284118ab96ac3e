//! Finds libc's own functions.

use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{process, ptr};

use libc::c_void;

/// The function that a stand-in hides.
pub(super) struct Real {
    name: &'static str,
    address: AtomicPtr<c_void>,
}

impl Real {
    pub(super) const fn named(name: &'static str) -> Self {
        assert!(matches!(name.as_bytes(), [.., 0]), "the name is a C string");
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    /// Gives null if libc has no such function.
    pub(super) fn find(&self) -> *mut c_void {
        let mut address = self.address.load(Relaxed);
        if address.is_null() {
            // SAFETY: `named` has checked that the name ends with a zero.
            address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr().cast()) };
            self.address.store(address, Relaxed);
        }
        address
    }

    /// Never null. Every function here is in glibc 2.28 and macOS 10.13, and later ones.
    pub(super) fn address(&self) -> *mut c_void {
        let address = self.find();
        if address.is_null() {
            process::abort();
        }
        address
    }
}
