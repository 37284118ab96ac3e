//! A layer that honours the `Idempotency-Key` header.
//!
//! | Request | Response |
//! | --- | --- |
//! | No key, or a method that changes nothing | The service's |
//! | A new key | The service's, which is stored unless it is a 429 or a 503 |
//! | The same again | The stored one, with `idempotent-replayed: true` |
//! | The same while the first is in progress | 409 |
//! | The same key with another method, path, query or body | 422 |
//! | The same again, if the response was too large to store or its body broke | 410 |
//! | An empty key, one over 512 bytes or badly quoted, several keys, or a key with no owner | 400 |
//! | A body over the limit | 413 |
//! | Any key, while the journal is unavailable | 503 |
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
