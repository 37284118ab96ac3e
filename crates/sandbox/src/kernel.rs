//! Questions for the kernel that Linux and macOS are asked in different ways.

pub(crate) use self::system::{is_running, path_of, set_errno, thread_id};

#[cfg(target_os = "linux")]
mod system {
    use std::fs;
    use std::path::PathBuf;

    use libc::c_int;

    pub(crate) fn set_errno(errno: c_int) {
        // SAFETY: libc gives the address of this thread's `errno`.
        unsafe { *libc::__errno_location() = errno };
    }

    pub(crate) fn thread_id() -> u64 {
        // SAFETY: the call takes no arguments and cannot fail.
        unsafe { libc::syscall(libc::SYS_gettid) as u64 }
    }

    /// Whether the thread is on a processor, or waits only for one or for the disk.
    pub(crate) fn is_running(thread: u64) -> bool {
        let stat = fs::read(format!("/proc/self/task/{thread}/stat")).unwrap_or_default();
        // The state follows the thread's name, which is in parentheses and may hold more of them.
        matches!(stat.rsplit(|byte| *byte == b')').next(), Some([b' ', b'R' | b'D', ..]))
    }

    pub(crate) fn path_of(descriptor: c_int) -> Option<PathBuf> {
        fs::read_link(format!("/proc/self/fd/{descriptor}")).ok()
    }
}

#[cfg(target_os = "macos")]
mod system {
    use std::ffi::{CStr, OsStr};
    use std::mem;
    use std::os::unix::ffi::OsStrExt;
    use std::path::PathBuf;

    use libc::c_int;

    pub(crate) fn set_errno(errno: c_int) {
        // SAFETY: libc gives the address of this thread's `errno`.
        unsafe { *libc::__error() = errno };
    }

    pub(crate) fn thread_id() -> u64 {
        // SAFETY: the calling thread is a live one.
        unsafe { libc::pthread_mach_thread_np(libc::pthread_self()) }.into()
    }

    /// Whether the thread is on a processor, or waits only for one or for the disk.
    pub(crate) fn is_running(thread: u64) -> bool {
        let (flavor, mut count) = (libc::THREAD_BASIC_INFO as _, libc::THREAD_BASIC_INFO_COUNT);
        // SAFETY: the struct is all integers, and of the flavor and size that are named. An ended thread is an error.
        unsafe {
            let mut info: libc::thread_basic_info = mem::zeroed();
            libc::thread_info(thread as _, flavor, (&raw mut info).cast(), &mut count) == libc::KERN_SUCCESS
                && matches!(info.run_state, libc::TH_STATE_RUNNING | libc::TH_STATE_UNINTERRUPTIBLE)
        }
    }

    pub(crate) fn path_of(descriptor: c_int) -> Option<PathBuf> {
        let mut path = [0_u8; libc::PATH_MAX as usize];
        // SAFETY: `F_GETPATH` writes at most `PATH_MAX` bytes.
        (unsafe { libc::fcntl(descriptor, libc::F_GETPATH, path.as_mut_ptr()) } == 0).then_some(())?;
        Some(OsStr::from_bytes(CStr::from_bytes_until_nul(&path).ok()?.to_bytes()).into())
    }
}
