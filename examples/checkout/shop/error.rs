use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::gateway::GatewayError;

#[derive(Debug, thiserror::Error)]
pub(super) enum ShopError {
    #[error("log in first, with the right email and password")]
    Unauthorized,
    #[error(transparent)]
    Db(#[from] sqlx::Error),
    #[error(transparent)]
    Gateway(#[from] GatewayError),
}

impl IntoResponse for ShopError {
    fn into_response(self) -> Response {
        let (status, message) = match self {
            Self::Unauthorized => (StatusCode::UNAUTHORIZED, self.to_string()),
            Self::Db(sqlx::Error::RowNotFound) => (StatusCode::NOT_FOUND, "there is no such cart".to_owned()),
            Self::Db(_) => (StatusCode::INTERNAL_SERVER_ERROR, "the database failed".to_owned()),
            Self::Gateway(_) => (StatusCode::BAD_GATEWAY, self.to_string()),
        };
        (status, Json(json!({ "error": message }))).into_response()
    }
}
