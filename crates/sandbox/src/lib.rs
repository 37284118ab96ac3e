#![doc = include_str!("../README.md")]
#![cfg_attr(not(interposed), allow(dead_code, reason = "only libc's stand-ins read a thread's marks"))]

mod call;
mod clock;
mod entropy;
mod guard;
mod guarded;
mod hurry;
#[cfg(interposed)]
mod interpose;
#[cfg(interposed)]
mod kernel;
mod marks;
mod seeded;
mod self_test;
mod stopwatch;
mod world;

pub use self::call::{Call, Target};
pub use self::clock::Clock;
pub use self::entropy::Seeds;
pub use self::guard::Guard;
pub use self::guarded::{Thread, Watcher};
pub use self::marks::{forbid, outside};
pub use self::self_test::{Broken, self_test};
pub use self::stopwatch::Stopwatch;
pub use self::world::World;
