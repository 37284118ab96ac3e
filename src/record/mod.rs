//! The live driver: the [`Recorder`], each run's buffer and its limits.
//!
//! A run's owner holds a [`Recording`], and its flow talks to [`live`]. Both write to one [`buffer`], through a
//! [`buffer_writer`] that keeps it within the limits. When the run ends, [`shared`] decides whether the buffer is
//! queued for export. [`open_runs`] knows of those that have not ended, and ends them early if it must. What goes wrong
//! after that is reported by a [`sequel`].

mod buffer;
mod buffer_writer;
mod builder;
mod clocks;
#[cfg(feature = "resume")]
mod external_runs;
mod fatal_panic;
mod job;
mod keep;
mod lasting_failure;
mod limits;
mod live;
mod open_runs;
mod pages;
mod read_back;
mod recorder;
mod recording;
mod sampler;
mod sequel;
mod shared;
mod side_bytes;
mod signal;
mod startup;
mod steps;
mod validator;

pub(crate) use self::buffer::SideCodec;
pub(crate) use self::buffer_writer::Side;
pub use self::builder::RecorderBuilder;
pub use self::limits::Limits;
pub use self::recorder::Recorder;
#[cfg(feature = "resume")]
pub use self::recording::current_span;
pub(crate) use self::recording::{Recorded, Recording, Start, Tap};
pub use self::sampler::Sampler;
pub(crate) use self::side_bytes::SideBytes;
pub use self::signal::shutdown_signal;
#[cfg(feature = "validate")]
pub(crate) use self::validator::{LazyRun, Validator};
