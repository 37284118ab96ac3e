//! Loads runs from exports, and saves one run as a file.
//!
//! ```no_run
//! use tower_replay::run::Outcome;
//! use tower_replay::{Run, Runs};
//!
//! // A file that holds one run, such as a trace downloaded from Jaeger.
//! let run = Run::load("tests/runs/free-cart.json")?;
//!
//! // A file or a folder that holds many.
//! for run in Runs::load("/var/log/shop")?.iter().filter(|run| run.outcome != Outcome::Ok) {
//!     println!("{} {}", run.id, run.flow);
//! }
//! # Ok::<(), tower_replay::LoadError>(())
//! ```
//!
//! The kind of export is told from its bytes: OTLP/JSON and its lines, Jaeger's and Tempo's JSON, and the Collector's
//! length-prefixed files, plain or in gzip or zstd. [`Loader`] reads exports that are too large to hold in memory.

mod collect;
mod contents;
mod decode;
mod documents;
mod error;
mod json;
mod loader;
mod memory;
mod protobuf;
mod runs;
mod save;
mod shortcuts;

pub use self::contents::Contents;
pub use self::error::{LoadError, LoadErrorKind};
pub use self::loader::Loader;
pub(crate) use self::loader::{PINS_EXTENSION, is_named_as_export};
pub use self::runs::{Runs, list_runs};
pub use crate::spans::search_attributes;
