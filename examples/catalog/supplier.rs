//! The supplier's API, served on loopback, and its client.

use std::time::Duration;

use anyhow::Result;
use axum::extract::Path;
use axum::routing::get;
use axum::{Json, Router};
use futures_util::{Stream, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tower_replay::command;

pub(crate) const PRODUCTS: u32 = 600;
const PAGE_SIZE: u32 = 40;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Listing {
    pub(crate) id: u32,
    pub(crate) name: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Specs {
    pub(crate) grams: u32,
    pub(crate) discontinued: bool,
}

pub(crate) struct Supplier {
    client: reqwest::Client,
    base: String,
}

impl Supplier {
    fn at(base: String) -> Result<Self> {
        Ok(Self { client: reqwest::Client::builder().no_proxy().build()?, base })
    }

    /// A client with no address, for replays.
    pub(crate) fn offline() -> Result<Self> {
        Self::at(String::new())
    }

    /// Fetches page after page, until one is empty.
    pub(crate) fn pages(&self, brand: &str) -> impl Stream<Item = Result<Vec<Listing>>> {
        stream::try_unfold(0, move |number| async move {
            let page: Vec<Listing> = self.get(format!("brands/{brand}/pages/{number}")).await?;
            Ok((!page.is_empty()).then_some((page, number + 1)))
        })
    }

    #[command(retries = 2)]
    pub(crate) async fn fetch_price(&self, id: u32) -> Result<i64> {
        self.get(format!("products/{id}/price")).await
    }

    #[command(retries = 2)]
    pub(crate) async fn fetch_specs(&self, id: u32) -> Result<Specs> {
        self.get(format!("products/{id}/specs")).await
    }

    async fn get<T: DeserializeOwned>(&self, path: String) -> Result<T> {
        Ok(self.client.get(format!("{}/{path}", self.base)).send().await?.error_for_status()?.json().await?)
    }
}

/// Starts the API on a free port. Its answers and its latencies are random, so no two imports are alike.
pub(crate) async fn serve() -> Result<(Supplier, JoinHandle<std::io::Result<()>>)> {
    let page = |Path((brand, number)): Path<(String, u32)>| {
        let ids = (0..PRODUCTS).skip(number as usize * PAGE_SIZE as usize).take(PAGE_SIZE as usize);
        slowly(ids.map(|id| Listing { id, name: format!("{brand} no. {id}") }).collect::<Vec<_>>())
    };
    let specs = || slowly(Specs { grams: fastrand::u32(50..5000), discontinued: fastrand::u8(0..5) == 0 });
    let api = Router::new()
        .route("/brands/{brand}/pages/{number}", get(page))
        .route("/products/{id}/price", get(|| slowly(fastrand::i64(100..20_000))))
        .route("/products/{id}/specs", get(specs));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let supplier = Supplier::at(format!("http://{}", listener.local_addr()?))?;
    Ok((supplier, tokio::spawn(axum::serve(listener, api).into_future())))
}

async fn slowly<T>(answer: T) -> Json<T> {
    tokio::time::sleep(Duration::from_millis(fastrand::u64(2..30))).await;
    Json(answer)
}
