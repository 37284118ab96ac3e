//! Gets finished runs out of the process.
//!
//! Request threads put runs in a [`Queue`], whose [backlog] is bounded in bytes and gives way by [`Worth`]. One
//! [worker] thread takes them, and its [preparer] turns them into redacted spans. Its [courier] sends those to a
//! [`Destination`], and splits and retries what does not get through.
//!
//! A run's *worth* is its priority, and the backlog has a [line] for each. A *ticket* says what a run holds of the
//! budget. A *stub* is a failed run without its values. The [loan] is the budget that the worker takes for a large run.
//! The [pool] keeps the memory of exported runs for new ones.

mod backlog;
mod backoff;
mod batch;
mod courier;
mod destination;
mod drain;
mod encoded;
mod error;
mod line;
mod loan;
mod metrics;
mod outgoing;
mod pool;
mod preparer;
mod queue;
mod resource;
mod settings;
mod startups;
mod stats;
mod status;
mod variables;
mod worker;
mod worth;

pub(crate) use self::destination::{Destination, Memory};
pub(crate) use self::drain::Unfinished;
pub use self::error::{ExportError, SetupError};
pub(crate) use self::loan::LEAST_SHARE;
pub(crate) use self::pool::{POOLED_BYTES, Pool, Shelf, THREADS, thread_number};
pub(crate) use self::queue::{Discard, Queue};
pub(crate) use self::settings::Settings;
pub use self::stats::{Dropped, Stats};
pub(crate) use self::variables::Variables;
pub(crate) use self::worth::{Queued, Worth};
