//! A layer that honours the `Idempotency-Key` header.
//!
//! The first response to a key is stored, and a repeat of the request gets it again, with `idempotent-replayed: true`.
//! `docs/durable.md` lists the status for each other case.
//!
//! A request that has begun runs to its end even if the client leaves. If the service gives an error or panics, the key
//! is free again.
//!
//! ```
//! use axum::{Router, routing::post};
//! use tower_replay_durable::{Durable, IdempotencyLayer};
//!
//! #[derive(Clone)]
//! struct User(String); // set by the authentication layer, which goes outside this one
//!
//! let once = IdempotencyLayer::new(&Durable::in_memory(), |request| {
//!     request.extensions.get::<User>().map(|user| user.0.clone())
//! });
//! let app: Router = Router::new().route("/charges", post(|| async { "charged" })).layer(once);
//! ```

mod layer;
mod service;
mod stored;

pub use self::layer::IdempotencyLayer;
pub use self::service::{Idempotency, ResponseBody};
