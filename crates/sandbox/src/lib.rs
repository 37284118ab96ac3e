#![doc = include_str!("../README.md")]
#![cfg_attr(not(interposed), allow(dead_code, reason = "only libc's stand-ins ask for the time or for entropy"))]

mod clock;
mod entropy;
#[cfg(interposed)]
mod interpose;
mod marks;
mod seeded;
mod self_test;
mod world;

pub use self::clock::Clock;
pub use self::entropy::Seeds;
pub use self::marks::{forbid, outside};
pub use self::self_test::{Broken, self_test};
pub use self::world::World;
