//! Durable runs: the same flow survives a crash.
//!
//! A [`Worker`] writes each step of a flow to a [journal] before the flow sees its result. After a restart it answers
//! from the journal, and then goes on live. The flow is ordinary `tower_replay` code.
//!
//! ```
//! use tower_replay::{Fault, command};
//! use tower_replay_durable::{Durable, Ending, Flow, receive};
//!
//! const REFUND: Flow<u64, String> = Flow::new("refund");
//!
//! async fn refund(cents: u64) -> Result<String, Fault> {
//!     let manager: String = receive("approval").await?; // may take days, and holds no task meanwhile
//!     command("pay").arg("cents", &cents).run(|| async { Ok::<_, Fault>(()) }).await?;
//!     Ok(manager)
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower_replay_durable::Error> {
//! let durable = Durable::in_memory(); // or `Durable::open("sqlite://runs.db").await?`
//! let worker = durable.worker().flow(REFUND, refund).start();
//!
//! let run = durable.start(REFUND, "order 17", &1200).await?;
//! run.signal("approval", "Ada").await?;
//! assert_eq!(run.ending().await?, Ending::Completed("Ada".to_owned()));
//! worker.shutdown().await;
//! # Ok(()) }
//! ```
//!
//! `docs/durable.md` has the guarantees and their limits, and `docs/durable_operations.md` what an operator needs.
//!
//! | Feature | Adds |
//! | --- | --- |
//! | `sqlite` (default) | A journal in a file |
//! | `postgres` | A journal that many workers share, over TLS if the server has it |
//! | `schedules` | `Schedule`, which starts runs by a cron expression |
//! | `validate` | `WorkerBuilder::validate`, for development |

mod client;
mod consumer;
mod ending;
mod engine;
mod error;
mod flow;
mod handle;
mod history;
pub mod idempotency;
pub mod journal;
mod next;
mod notify;
mod once;
mod recovery;
mod repair;
mod retry;
mod saga;
#[cfg(feature = "schedules")]
mod schedule;
mod start;
mod steps;
mod terms;
#[cfg(feature = "postgres")]
mod transaction;
mod worker;

pub use crate::client::Durable;
pub use crate::consumer::{Consumed, Consumer};
pub use crate::ending::Ending;
pub use crate::error::{Error, ErrorKind};
pub use crate::flow::Flow;
pub use crate::handle::Handle;
#[doc(no_inline)]
pub use crate::idempotency::IdempotencyLayer;
#[doc(no_inline)]
pub use crate::journal::{Event, Query, Status};
pub use crate::next::Next;
#[cfg(feature = "schedules")]
pub use crate::schedule::{Missed, Overlap, Schedule};
pub use crate::start::Start;
pub use crate::steps::{
    Child, Launch, cancel, child, data, detach, emit, launch, receive, receive_within, run_id, send,
};
pub use crate::worker::{Worker, WorkerBuilder};
pub use tower_replay::resume::changed;

/// Compiles the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/durable.md")]
mod manual {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/durable_operations.md")]
mod operations_manual {}
