//! The shop's client for the payment gateway.

use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_replay::{Fault, Retry, StoredError, command, idempotency_key};

#[derive(Clone)]
pub(super) struct Gateway {
    pub(super) url: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ChargeId(String);

#[derive(Debug, thiserror::Error, StoredError)]
pub(super) enum GatewayError {
    #[error("the gateway refused the charge: {reason}")]
    Refused { reason: String },
    #[error("the gateway is unavailable")]
    Unavailable(#[source] Fault),
}

impl From<reqwest::Error> for GatewayError {
    fn from(error: reqwest::Error) -> Self {
        Self::Unavailable(Fault::of(error))
    }
}

static CLIENT: LazyLock<reqwest::Client> = LazyLock::new(|| {
    reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(10)).build().expect("it needs no TLS")
});

impl Gateway {
    #[command(retry = Retry::times(2).when(|error| matches!(error, GatewayError::Unavailable(_))))]
    pub(super) async fn charge_card(&self, card_number: &str, total: i64) -> Result<ChargeId, GatewayError> {
        // Every attempt has the same key, so the card is charged once.
        let request =
            CLIENT.post(format!("{}/charges", self.url)).header("idempotency-key", idempotency_key().to_string());
        let response = request.json(&json!({ "card_number": card_number, "cents": total })).send().await?;
        if response.status().is_client_error() {
            return Err(GatewayError::Refused { reason: response.text().await? });
        }
        Ok(response.error_for_status()?.json().await?)
    }
}
