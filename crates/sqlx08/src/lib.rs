//! sqlx 0.8, with every query a step that tower-replay records and replays. Depend on it under the name `sqlx`:
//!
//! ```toml
//! sqlx = { package = "tower-replay-sqlx08", version = "0.1", features = ["postgres", "runtime-tokio"] }
//! ```
//!
//! It is `tower-replay-sqlx`, built on the older sqlx. `docs/queries.md` in tower-replay is the manual.

// `shared` is a link to the source of tower-replay-sqlx, which `cargo package` replaces by a copy. A checkout on
// Windows may have no links, but it has the other crate.
#[cfg_attr(has_link, path = "shared/lib.rs")]
#[cfg_attr(not(has_link), path = "../../sqlx/src/lib.rs")]
mod shared;

pub use self::shared::*;
