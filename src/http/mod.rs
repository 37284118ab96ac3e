//! Records the requests of any tower HTTP service: axum, tonic, or plain hyper.
//!
//! ```
//! use axum::{Router, routing::get};
//! use tower_replay::Recorder;
//!
//! let recorder = Recorder::in_memory();
//! let app: Router = Router::new().route("/", get(|| async { "Hello" })).layer(recorder.layer());
//! ```
//!
//! Each request becomes one run. It begins when the service is called, and ends when the response body is finished
//! or dropped and the run's spawned tasks are done, or [sooner](crate::Limits::run_time) if they take long. The layer
//! reads nothing itself: it copies what passes by.
//!
//! [`ClientLayer`] is the other half: it makes each of a flow's outgoing calls a command.

mod client;
mod copier;
#[cfg(feature = "axum")]
mod fault;
mod future;
mod layer;
mod message_buffer;
mod options;
mod outcome;
mod request_body;
mod response_body;
mod service;

pub use self::client::{Client, ClientBody, ClientLayer};
pub use self::future::ResponseFuture;
pub use self::layer::RecordLayer;
#[cfg(feature = "replay-core")]
pub(crate) use self::outcome::{fault_of, is_grpc_failure, is_server_error};
pub use self::request_body::RequestBody;
pub use self::response_body::ResponseBody;
pub use self::service::Record;
