//! Gets finished runs out of the process: a queue bounded in bytes, and a worker thread that redacts each run, turns
//! it into spans and sends them to a destination.

mod backlog;
mod batch;
mod destination;
mod drain;
mod error;
mod metrics;
mod queue;
mod resource;
mod settings;
mod stats;
mod status;
mod variables;
mod worker;

pub(crate) use self::destination::{Destination, Memory};
pub use self::error::{ExportError, SetupError};
pub(crate) use self::queue::{Discard, Queue};
pub(crate) use self::settings::Settings;
pub use self::stats::{Dropped, Stats};
pub(crate) use self::variables::Variables;
