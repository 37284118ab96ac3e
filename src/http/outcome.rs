//! What makes a request's run a failure.

use std::any::{Any, type_name};
use std::fmt::Display;

use http::{HeaderMap, HeaderName, StatusCode};
use tower::BoxError;

use crate::fault::{Fault, StoredError};

static GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// Whether a response's head says that the server failed.
#[inline]
pub(crate) fn is_server_error(status: StatusCode, headers: &HeaderMap) -> bool {
    status.is_server_error() || is_grpc_failure(headers)
}

/// Whether headers or trailers hold a gRPC status that the semantic conventions count as a server's error: unknown,
/// deadline exceeded, unimplemented, internal, unavailable or data loss.
#[inline]
pub(crate) fn is_grpc_failure(headers: &HeaderMap) -> bool {
    headers.get(&GRPC_STATUS).is_some_and(|code| matches!(code.as_bytes(), b"2" | b"4" | b"12" | b"13" | b"14" | b"15"))
}

/// The stored form of a service's error, which need be no [`StoredError`] since nothing rebuilds it.
pub(crate) fn fault_of<E: Display + 'static>(error: &E) -> Fault {
    let any: &dyn Any = error;
    let known = any.downcast_ref().map(BoxError::to_fault).or_else(|| any.downcast_ref().cloned());
    known.unwrap_or_else(|| Fault::new(error.to_string()).with_type_name(type_name::<E>()))
}
