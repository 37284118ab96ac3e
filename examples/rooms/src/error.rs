use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug)]
pub(crate) enum Error {
    Invalid(&'static str),
    Missing(&'static str),
    Conflict(&'static str),
    TooLittleCredit { missing_cents: i64 },
    Database(sqlx::Error),
}

/// Refuses the request with `complaint`, unless the rule holds.
pub(crate) fn require(holds: bool, complaint: &'static str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Invalid(complaint)) }
}

/// Turns the violation of a unique index into a conflict.
pub(crate) fn if_taken(complaint: &'static str) -> impl Fn(sqlx::Error) -> Error {
    move |error| match error.as_database_error() {
        Some(cause) if cause.is_unique_violation() => Error::Conflict(complaint),
        _ => Error::Database(error),
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        Self::Database(error)
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let (status, message) = match self {
            Self::Invalid(complaint) => (StatusCode::UNPROCESSABLE_ENTITY, complaint.to_owned()),
            Self::Missing(what) => (StatusCode::NOT_FOUND, format!("there is no such {what}")),
            Self::Conflict(complaint) => (StatusCode::CONFLICT, complaint.to_owned()),
            Self::TooLittleCredit { missing_cents } => {
                (StatusCode::PAYMENT_REQUIRED, format!("{missing_cents} cents of credit are missing"))
            }
            Self::Database(sqlx::Error::PoolTimedOut) => (StatusCode::SERVICE_UNAVAILABLE, "try again".to_owned()),
            Self::Database(_) => (StatusCode::INTERNAL_SERVER_ERROR, "something went wrong".to_owned()),
        };
        (status, Json(json!({ "error": message }))).into_response()
    }
}
