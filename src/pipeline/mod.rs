//! Streams of items through named stages, with bounded memory and exact replay.
//!
//! ```
//! use std::time::Duration;
//! use tower_replay::pipeline::{Pipeline, Stage};
//! use tower_replay::{Fault, command};
//!
//! # async fn fetch_price(sku: u64) -> Result<u64, Fault> { Ok(sku * 100) }
//! # async fn insert(prices: &[u64]) -> Result<(), Fault> { Ok(()) }
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Fault> {
//! let saved = Pipeline::iter(0..1000)
//!     .stage(Stage::new("price").limit(8), |sku| {
//!         command("fetch_price").arg("sku", &sku).run(move || fetch_price(sku))
//!     })
//!     .filter(|&price| price > 0)
//!     .batch(Stage::new("save").batches_of(50).timeout(Duration::from_millis(100)), |prices| async move {
//!         command("insert").arg("prices", &prices).run(|| insert(&prices)).await
//!     })
//!     .run()
//!     .await?;
//! assert_eq!(saved, 999);
//! # Ok(()) }
//! ```
//!
//! [`Command::source`](crate::Command::source) records a stream from outside, and
//! [`Recorder::run_linked`](crate::Recorder::run_linked) gives an item or a batch a run of its own.

mod batch;
mod body;
mod builder;
mod control;
mod engine;
mod intake;
mod link;
mod pair;
mod pool;
mod source;
mod stage;
mod then;
mod worker;

pub use self::body::BatchOutput;
pub use self::builder::Pipeline;
pub use self::link::Link;
pub use self::stage::{Batches, Stage};
