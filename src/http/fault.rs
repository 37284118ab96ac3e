use axum::response::{IntoResponse, Response};
use http::StatusCode;

use crate::fault::Fault;

/// A bare 500. The message stays on the server, since it may quote anything.
impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        StatusCode::INTERNAL_SERVER_ERROR.into_response()
    }
}
