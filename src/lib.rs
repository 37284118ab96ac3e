//! Record requests as OpenTelemetry spans, and replay them in tests with no database and no network.
//!
//! Make each call to the outside a named [`command`](command()), and add the [`Recorder`]'s layer. Every request
//! becomes a span tree that carries each command's result. [`Replay`] runs the same handler down the same path from
//! those spans.
//!
//! ```
//! use axum::{Router, extract::Path, routing::get};
//! use tower_replay::{Fault, Recorder, Replay, command};
//! # use {http_body_util::BodyExt, tower::ServiceExt};
//!
//! #[command]
//! async fn fetch_stock(sku: &str) -> Result<u32, Fault> {
//!     Err(Fault::new("the database is down"))
//! }
//!
//! fn routes() -> Router {
//!     let stock = async |Path(sku): Path<String>| fetch_stock(&sku).await.map(|count| count.to_string());
//!     Router::new().route("/stock/{sku}", get(stock))
//! }
//!
//! # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! // In production this is `Recorder::from_env()?`, which exports over OTLP.
//! let recorder = Recorder::in_memory();
//! let app = routes().layer(recorder.layer());
//! # app.oneshot(http::Request::get("/stock/tea").body(String::new())?).await?.into_body().collect().await?;
//!
//! // In a test this is `Run::load("tests/runs/incident.json")?`.
//! let run = recorder.runs().await?.remove(0);
//! let replayed = Replay::of(&run).service(routes)?;
//! assert_eq!(replayed.status(), 500);
//! # Ok(()) }
//! ```
//!
//! # Words
//!
//! A **flow** is async code that makes commands, and a **run** is one execution of it. A **command** is one named call
//! to the outside, and a **step** is a recorded command or scope. A **resolver** answers commands in place of running
//! them. A **divergence** is where a replay and its recording part.
//!
//! # Where to look
//!
//! | To | Use |
//! | --- | --- |
//! | Call the outside | [`command`](command()), [`#[command]`](macro@command), [`resource`], [`Retry`], [`http`] |
//! | Read the clock or chance | [`now`], [`random`], [`uuid()`], [`capture`], [`sleep`], [`timeout`] |
//! | Shape a flow | [`scope`], [`parallel`], [`spawn`], [`saga`], [`pipeline`], [`with_context`] |
//! | Record | [`Recorder`], [`Recorder::startup`], [`Limits`], [`Redaction`], [`hook`] |
//! | Load a recording | [`Run::load`], [`Runs`] |
//! | Test | [`Replay`], [`Answers`], [`Walk`], [`validate`] |
//!
//! The [manual] explains each of them, and [lists the features](manual::adopting#dependencies).

#![cfg_attr(docsrs, feature(doc_cfg))]
#![cfg_attr(
    not(all(feature = "otlp", feature = "replay", feature = "validate")),
    allow(
        dead_code,
        unreachable_pub,
        reason = "the core has helpers for the optional parts; the full build checks them"
    )
)]

pub mod driver;
#[cfg(feature = "record")]
mod export;
pub mod facade;
mod fault;
mod flow;
#[cfg(feature = "record")]
pub mod hook;
#[cfg(feature = "record")]
pub mod http;
#[cfg(feature = "import")]
pub mod import;
#[cfg(feature = "macros")]
mod macros;
pub mod pipeline;
#[cfg(feature = "record")]
mod record;
#[cfg(feature = "_spans")]
pub mod redact;
// `replay` implies `replay-core`. It is named so that the compiler's hint does not lead to the one with no sandbox.
#[cfg(any(feature = "replay", feature = "replay-core"))]
pub mod replay;
#[cfg(feature = "import")]
pub mod review;
pub mod run;
mod saga;
#[cfg(feature = "resume")]
mod schedule;
#[cfg(feature = "_spans")]
mod spans;
#[cfg(feature = "validate")]
pub mod validate;
mod value;

pub use crate::driver::context_values::ContextValue;
#[cfg(feature = "record")]
pub use crate::export::{Dropped, ExportError, SetupError, Stats};
pub use crate::fault::{Fault, StoredError};
pub use crate::flow::{
    Check, Command, Elapsed, JoinError, JoinHandle, Parallel, Resource, Retry, capture, command, context,
    idempotency_key, now, parallel, random, resource, scope, sleep, spawn, spawn_blocking, timeout, uuid, with_context,
};
#[cfg(feature = "record")]
pub use crate::http::{ClientLayer, RecordLayer};
#[cfg(feature = "import")]
pub use crate::import::{LoadError, Runs};
#[cfg(feature = "macros")]
pub use crate::macros::{__private, StoredError, command};
#[cfg(feature = "record")]
pub use crate::record::{Limits, Recorder, RecorderBuilder, Sampler, shutdown_signal};
#[cfg(feature = "_spans")]
pub use crate::redact::Redaction;
#[cfg(any(feature = "replay", feature = "replay-core"))]
#[doc(no_inline)]
pub use crate::replay::{Answers, Replay, ReplayError, Replayed, Resolver, Walk};
pub use crate::run::Run;
pub use crate::saga::{CancelHandle, Saga, SagaError, UndoError, saga, undoable};
#[cfg(feature = "resume")]
pub use crate::schedule::{Asked, Divergence, DivergenceKind};
pub use crate::value::Value;

/// The type parameters of a [`Command`], which callers rarely name.
pub mod marker {
    pub use crate::driver::codec::{As, AsIs, Store};
    pub use crate::flow::{Idempotent, Once};
    pub use crate::saga::Undo;
}

/// **Unstable.** What a [`Driver`](driver::Driver) needs to take a flow through its earlier steps and then go on live.
///
/// It exists for tower-replay-durable, and may change in any release.
#[cfg(feature = "resume")]
pub mod resume {
    pub use crate::driver::context_log::ContextLog;
    pub use crate::flow::{changed, context_values, durable_command};
    pub use crate::record::current_span;
    pub use crate::run::id::span_id;
    pub use crate::saga::settle;
    pub use crate::schedule::{Answering, Diagnosing, Next, Pacing, Schedule, Tasks, TieBreak};
}

#[cfg(any(all(doc, feature = "macros"), doctest))]
pub mod manual;
