//! The live driver: the [`Recorder`], each run's buffer, its limits, and hooks.

mod buffer;
mod builder;
mod foreign;
mod hook;
mod hooked;
mod job;
mod limits;
mod live;
mod recorder;
mod recording;
mod sampler;
mod shared;
mod steps;
mod tape;
mod validator;

pub use self::builder::RecorderBuilder;
pub use self::hook::{Hook, Hooks, RunInfo, StageReport, StepInfo, StepOutcome, Summary};
#[cfg(feature = "replay")]
pub(crate) use self::hooked::hooked;
pub use self::limits::Limits;
pub use self::recorder::Recorder;
pub use self::recording::current_span;
pub(crate) use self::recording::{Recorded, Recording, Side, Start, Tap};
pub use self::sampler::Sampler;
pub use self::steps::span_id;
#[cfg(feature = "validate")]
pub(crate) use self::validator::{LazyRun, Validator};
