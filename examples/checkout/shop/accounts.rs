//! Logging in. Whatever checks or makes a secret is a command, so these routes replay on redacted recordings.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use argon2::{Argon2, PasswordVerifier};
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use tower_replay::command;

use super::db::OrderId;
use super::error::ShopError;
use super::state::Shop;

#[derive(Deserialize)]
pub(super) struct Login {
    email: String,
    password: String,
}

#[derive(Serialize)]
pub(super) struct Session {
    token: String,
}

pub(super) async fn login(State(shop): State<Shop>, Json(login): Json<Login>) -> Result<Json<Session>, ShopError> {
    let user = shop.db.fetch_user(&login.email).await?.ok_or(ShopError::Unauthorized)?;
    if !verify_password(login.password, user.password_hash).await {
        return Err(ShopError::Unauthorized);
    }
    Ok(Json(Session { token: shop.issue_token(user.id) }))
}

pub(super) async fn orders(State(shop): State<Shop>, headers: HeaderMap) -> Result<Json<Vec<OrderId>>, ShopError> {
    let token = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    let user = token.and_then(|token| shop.authenticate(token)).ok_or(ShopError::Unauthorized)?;
    Ok(Json(shop.db.latest_orders(user).await?))
}

#[command]
async fn verify_password(password: String, password_hash: String) -> bool {
    let verify = move || Argon2::default().verify_password(password.as_bytes(), password_hash.as_str()).is_ok();
    tokio::task::spawn_blocking(verify).await.unwrap_or(false)
}

impl Shop {
    /// Makes `USER.EXPIRY.SIGNATURE`, with the expiry in milliseconds since 1970.
    #[command]
    fn issue_token(&self, user: i64) -> String {
        let expiry = (SystemTime::now() + self.token_lifetime).duration_since(UNIX_EPOCH).unwrap_or_default();
        let claims = format!("{user}.{}", expiry.as_millis());
        format!("{claims}.{}", BASE64.encode(self.signature(&claims).finalize().into_bytes()))
    }

    /// The token's user, if it is genuine and has not expired.
    #[command]
    fn authenticate(&self, token: &str) -> Option<i64> {
        let (claims, signature) = token.rsplit_once('.')?;
        self.signature(claims).verify_slice(&BASE64.decode(signature).ok()?).ok()?;
        let (user, expiry) = claims.split_once('.')?;
        let expiry = UNIX_EPOCH + Duration::from_millis(expiry.parse().ok()?);
        user.parse().ok().filter(|_| SystemTime::now() < expiry)
    }

    fn signature(&self, claims: &str) -> Hmac<Sha256> {
        Hmac::new_from_slice(&self.signing_key).expect("HMAC takes a key of any length").chain_update(claims)
    }
}
