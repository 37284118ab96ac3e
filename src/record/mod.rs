//! The live driver: the [`Recorder`], each run's buffer and its limits.

mod buffer;
mod buffer_writer;
mod builder;
#[cfg(feature = "resume")]
mod external_runs;
mod job;
mod lasting_failure;
mod limits;
mod live;
mod recorder;
mod recording;
mod sampler;
mod shared;
mod steps;
mod validator;

pub use self::builder::RecorderBuilder;
pub use self::limits::Limits;
pub use self::recorder::Recorder;
#[cfg(feature = "resume")]
pub use self::recording::current_span;
pub(crate) use self::recording::{Recorded, Recording, Side, Start, Tap};
pub use self::sampler::Sampler;
#[cfg(feature = "validate")]
pub(crate) use self::validator::{LazyRun, Validator};
