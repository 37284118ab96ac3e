//! What ties runs to HTTP services.

#[cfg(feature = "axum")]
mod fault;
