//! The shop, as its production code would be.

mod accounts;
mod checkout;
mod db;
mod error;
mod gateway;
mod state;
mod world;

use axum::Router;
use axum::routing::{MethodRouter, get, post};

pub(crate) use self::db::OrderId;
pub(crate) use self::state::Shop;
pub(crate) use self::world::World;

pub(crate) fn routes(shop: Shop) -> Router {
    with_checkout(post(checkout::checkout), shop)
}

pub(crate) fn fixed_routes(shop: Shop) -> Router {
    with_checkout(post(checkout::fixed_checkout), shop)
}

fn with_checkout(checkout: MethodRouter<Shop>, shop: Shop) -> Router {
    Router::new()
        .route("/checkout", checkout)
        .route("/login", post(accounts::login))
        .route("/orders", get(accounts::orders))
        .with_state(shop)
}
