//! The service that every system instruments: it reads a JSON request, makes some calls, and answers with JSON.

use std::convert::Infallible;
use std::future::poll_fn;
use std::hint::black_box;
use std::task::Poll;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use serde::{Deserialize, Serialize};

pub(crate) type Request = http::Request<Full<Bytes>>;
pub(crate) type Response = http::Response<Full<Bytes>>;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Case {
    pub(crate) name: &'static str,
    pub(crate) commands: usize,
    /// Rows of about 250 bytes in each command's output.
    pub(crate) rows: usize,
    /// Requests in one sample.
    pub(crate) requests: usize,
}

pub(crate) const CASES: [Case; 3] = [
    Case { name: "5x250B", commands: 5, rows: 1, requests: 4000 },
    Case { name: "50x250B", commands: 50, rows: 1, requests: 500 },
    Case { name: "5x16KB", commands: 5, rows: 64, requests: 200 },
];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Row {
    id: u64,
    sku: String,
    title: String,
    description: String,
    price_cents: u32,
    in_stock: bool,
    updated_at: String,
}

#[derive(Serialize, Deserialize)]
struct Order {
    cart_id: u64,
    promo: Option<String>,
}

/// The calls' outputs, and the headers of each request.
pub(crate) struct Workload {
    commands: usize,
    outputs: Vec<Vec<Row>>,
    headers: http::HeaderMap,
}

impl Workload {
    /// With `secrets`, each request carries a bearer token and a session cookie.
    pub(crate) fn new(case: Case, secrets: bool) -> Self {
        const WORDS: &str = "oak steel linen small large blue amber folding desk lamp chair shelf with and for the home \
                             office hand-finished recycled light durable 120cm two-tone café classic";
        let (mut rng, words) = (fastrand::Rng::with_seed(7), WORDS.split_whitespace().collect::<Vec<_>>());
        let mut row = || {
            let mut text = |count| (0..count).map(|_| words[rng.usize(..words.len())]).collect::<Vec<_>>().join(" ");
            Row {
                title: text(4),
                description: text(14),
                id: rng.u64(..10_000_000),
                sku: format!("SKU-{:06}", rng.u32(..1_000_000)),
                price_cents: rng.u32(100..100_000),
                in_stock: rng.bool(),
                updated_at: format!("2026-11-{:02}T{:02}:15:07Z", rng.u8(1..29), rng.u8(..24)),
            }
        };
        let outputs = (0..61).map(|_| (0..case.rows).map(|_| row()).collect()).collect();
        let plain = [
            ("host", "shop.example"),
            ("user-agent", "curl/8.9.1"),
            ("accept", "*/*"),
            ("content-type", "application/json"),
        ];
        let secret = [
            ("authorization", "Bearer 4f9Kq2LmZx81TbWc7HsPd0VyRn63EaJu"),
            ("cookie", "sid=9b1d4c7e2a6f8035; theme=dark"),
        ];
        let headers = plain.iter().chain(secret.iter().filter(|_| secrets));
        let headers = headers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        Self { commands: case.commands, outputs, headers }
    }

    pub(crate) fn request(&self, cart_id: u64) -> Request {
        let mut request = Request::new(serde_json::to_vec(&Order { cart_id, promo: None }).unwrap().into());
        *request.method_mut() = http::Method::POST;
        *request.uri_mut() = http::Uri::from_static("/checkout");
        *request.headers_mut() = self.headers.clone();
        request
    }

    /// The call itself. Like any real I/O, it is not ready at its first poll.
    async fn fetch(&self, id: u64) -> Result<Vec<Row>, String> {
        let mut waited = false;
        poll_fn(|cx| {
            if std::mem::replace(&mut waited, true) {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        Ok(self.outputs[id as usize % self.outputs.len()].clone())
    }

    pub(crate) async fn handle<C: Calls, B: http_body::Body>(
        &self,
        request: http::Request<B>,
    ) -> Result<Response, Infallible> {
        let body = request.into_body().collect().await.ok().unwrap().to_bytes();
        let order: Order = serde_json::from_slice(&body).unwrap();
        let mut total = 0;
        for id in (order.cart_id..).take(self.commands) {
            total += black_box(C::call(id, || self.fetch(id)).await.unwrap())[0].price_cents;
        }
        let receipt = format!(r#"{{"cart_id":{},"total_cents":{total},"status":"paid"}}"#, order.cart_id);
        Ok(http::Response::builder().header("content-type", "application/json").body(receipt.into()).unwrap())
    }
}

pub(crate) type Rows = Result<Vec<Row>, String>;

/// How a system wraps each call.
pub(crate) trait Calls {
    async fn call<F: Future<Output = Rows>>(id: u64, fetch: impl FnOnce() -> F) -> Rows;
}
