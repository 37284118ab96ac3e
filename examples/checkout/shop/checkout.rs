use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use tower_replay::resource;

use super::db::{self, Cart, OrderId};
use super::error::ShopError;
use super::gateway::ChargeId;
use super::state::Shop;

#[derive(Deserialize)]
pub(super) struct Order {
    cart_id: i64,
    promo: Option<String>,
    email: String,
    card_number: String,
}

#[derive(Serialize)]
pub(super) struct Receipt {
    order_id: OrderId,
    total: i64,
    charge: Option<ChargeId>,
}

pub(super) async fn checkout(State(shop): State<Shop>, Json(order): Json<Order>) -> Result<Json<Receipt>, ShopError> {
    let cart = shop.db.fetch_cart(order.cart_id).await?;
    let total = total_after(&cart, order.promo.as_deref());
    // The bug: the gateway refuses to charge nothing.
    let charge = shop.gateway.charge_card(&order.card_number, total).await?;
    place(&shop, &order, &cart, total, Some(charge)).await
}

pub(super) async fn fixed_checkout(
    State(shop): State<Shop>,
    Json(order): Json<Order>,
) -> Result<Json<Receipt>, ShopError> {
    let cart = shop.db.fetch_cart(order.cart_id).await?;
    let total = total_after(&cart, order.promo.as_deref());
    let charge = if total > 0 { Some(shop.gateway.charge_card(&order.card_number, total).await?) } else { None };
    place(&shop, &order, &cart, total, charge).await
}

fn total_after(cart: &Cart, promo: Option<&str>) -> i64 {
    let percent_off = match promo {
        Some("SAVE10") => 10,
        Some("FREE100") => 100,
        _ => 0,
    };
    cart.lines.iter().map(|line| line.cents).sum::<i64>() * (100 - percent_off) / 100
}

async fn place(
    shop: &Shop,
    order: &Order,
    cart: &Cart,
    total: i64,
    charge: Option<ChargeId>,
) -> Result<Json<Receipt>, ShopError> {
    let mut tx = resource("begin", || shop.db.0.begin()).await?;
    let order_id = db::save_order(&mut tx, &order.email, total).await?;
    db::save_lines(&mut tx, order_id, &cart.lines).await?;
    db::commit(tx).await?;
    Ok(Json(Receipt { order_id, total, charge }))
}
