//! Finds out whether this program's calls really reach the stand-ins. That is the linker's choice, not ours.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::ErrorKind::PermissionDenied;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{error, fmt, thread};

use crate::call::Call;
use crate::entropy::Seeds;
use crate::guard::Guard;
use crate::guarded::Watcher;
use crate::marks::{is_forbidden, outside};
use crate::world::World;

/// The first thing that [`self_test`] found not to work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Broken {
    /// The crate does not stand in for libc on this target.
    Target,
    /// The thread is under [`forbid`](crate::forbid).
    Forbidden,
    /// The wall clock was not the one that was set.
    Clock,
    /// Entropy did not follow the seed.
    Entropy,
    /// A thread did not start, or was not in its parent's world.
    Threads,
    /// A call that would change the machine did not reach the guard.
    Guard,
}

impl fmt::Display for Broken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Target => "it needs macOS, or Linux with dynamically linked glibc, on x86-64 or AArch64",
            Self::Forbidden => "it is forbidden on this thread",
            Self::Clock => "the wall clock cannot be set",
            Self::Entropy => "entropy cannot be seeded",
            Self::Threads => "new threads cannot be followed",
            Self::Guard => "calls cannot be refused",
        })
    }
}

impl error::Error for Broken {}

/// Tries each part of the crate, once in the life of the process and on threads of its own.
///
/// # Errors
///
/// If a part does not work in this program. Then rely on none of it.
pub fn self_test() -> Result<(), Broken> {
    static RESULT: OnceLock<Result<(), Broken>> = OnceLock::new();
    require(!is_forbidden(), Broken::Forbidden)?;
    require(cfg!(interposed), Broken::Target)?;
    let test = || {
        require(on_new_thread(world)?? == on_new_thread(world)??, Broken::Entropy)?;
        on_new_thread(guard)?
    };
    *RESULT.get_or_init(|| outside(test))
}

fn guard() -> Result<(), Broken> {
    struct Refuser;
    impl Watcher for Refuser {
        fn allows(&self, _: &Call) -> bool {
            false
        }
    }
    // Nothing can be at this path, so a call that gets past the guard does no harm, and fails with another error.
    const NOWHERE: &str = "/dev/null/nowhere";
    let _guard = Guard::enter(Arc::new(Refuser));
    let errors = [
        File::create(NOWHERE).err(),
        Command::new(NOWHERE).status().err(),
        #[cfg(unix)]
        std::os::unix::net::UnixStream::connect(NOWHERE).err(),
    ];
    require(errors.into_iter().all(|error| error.is_some_and(|error| error.kind() == PermissionDenied)), Broken::Guard)
}

/// Gives a hash, which is the same each time if std's keys follow the seed.
fn world() -> Result<u64, Broken> {
    let time = UNIX_EPOCH + Duration::from_secs(1_000_000_000);
    let world = World::enter(Seeds::default(), time).ok_or(Broken::Forbidden)?;
    require(SystemTime::now() == time, Broken::Clock)?;
    require(on_new_thread(SystemTime::now)? == time, Broken::Threads)?;
    #[cfg(interposed)]
    let draws = crate::interpose::draw_as_crates_do();
    #[cfg(not(interposed))]
    let draws = 0;
    require(world.entropy_draws() == draws, Broken::Entropy)?;
    Ok(RandomState::new().hash_one(0))
}

fn on_new_thread<T: Send + 'static>(work: fn() -> T) -> Result<T, Broken> {
    thread::Builder::new().spawn(work).ok().and_then(|thread| thread.join().ok()).ok_or(Broken::Threads)
}

fn require(holds: bool, otherwise: Broken) -> Result<(), Broken> {
    if holds { Ok(()) } else { Err(otherwise) }
}
