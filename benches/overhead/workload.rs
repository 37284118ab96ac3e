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
    rows: usize,
    /// Requests in one sample.
    pub(crate) requests: usize,
    variant: Variant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Variant {
    Plain,
    /// Each row has a person's name and email.
    Personal,
    /// The rows are the request's body, which is read and not parsed.
    Upload {
        has_email: bool,
    },
}

const fn case(name: &'static str, commands: usize, rows: usize, requests: usize, variant: Variant) -> Case {
    Case { name, commands, rows, requests, variant }
}

pub(crate) const CASES: [Case; 6] = [
    case("5x250B", 5, 1, 4000, Variant::Plain),
    case("50x250B", 50, 1, 500, Variant::Plain),
    case("5x16KB", 5, 64, 200, Variant::Plain),
    case("5x16KB-personal", 5, 64, 100, Variant::Personal),
    case("0.9MB", 0, 3600, 10, Variant::Upload { has_email: false }),
    case("0.9MB-email", 0, 3600, 10, Variant::Upload { has_email: true }),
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    full_name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    email: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Order {
    cart_id: u64,
    promo: Option<String>,
}

/// The calls' outputs, and the headers of each request.
pub(crate) struct Workload {
    pub(crate) case: Case,
    outputs: Vec<Vec<Row>>,
    headers: http::HeaderMap,
    /// The first output as JSON.
    pub(crate) json: Bytes,
}

impl Workload {
    /// With `secrets`, each request carries a bearer token and a session cookie.
    pub(crate) fn new(case: Case, secrets: bool) -> Self {
        const WORDS: &str = "oak steel linen small large blue amber folding desk lamp chair shelf with and for the home \
                             office hand-finished recycled light durable 120cm two-tone café classic";
        let (mut rng, words) = (fastrand::Rng::with_seed(7), WORDS.split_whitespace().collect::<Vec<_>>());
        let mut row = || {
            let mut text = |count| (0..count).map(|_| words[rng.usize(..words.len())]).collect::<Vec<_>>().join(" ");
            let is_personal = case.variant == Variant::Personal;
            let (title, description) = (text(4), text(if is_personal { 5 } else { 14 }));
            let mut word = || (0..rng.usize(5..9)).map(|_| rng.lowercase()).collect::<String>();
            let person = is_personal.then(|| [word(), word()]);
            Row {
                title,
                description,
                id: rng.u64(..10_000_000),
                sku: format!("SKU-{:06}", rng.u32(..1_000_000)),
                price_cents: rng.u32(100..100_000),
                in_stock: rng.bool(),
                updated_at: format!("2026-11-{:02}T{:02}:15:07Z", rng.u8(1..29), rng.u8(..24)),
                full_name: person.as_ref().map(|[first, last]| format!("A{first} B{last}")),
                email: person.map(|[first, last]| format!("{first}.{last}@mail.example")),
            }
        };
        let count = if case.commands == 0 { 1 } else { 61 };
        let mut outputs: Vec<Vec<Row>> = (0..count).map(|_| (0..case.rows).map(|_| row()).collect()).collect();
        if case.variant == (Variant::Upload { has_email: true }) {
            // In the last row, so that no search ends early.
            outputs[0][case.rows - 1].email = Some("ann@mail.example".to_owned());
        }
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
        Self { case, json: serde_json::to_vec(&outputs[0]).unwrap().into(), outputs, headers }
    }

    pub(crate) fn request(&self, cart_id: u64) -> Request {
        let order = || serde_json::to_vec(&Order { cart_id, promo: None }).unwrap().into();
        let mut request = Request::new(Full::new(if self.case.commands == 0 { self.json.clone() } else { order() }));
        *request.method_mut() = http::Method::POST;
        *request.uri_mut() = http::Uri::from_static("/checkout");
        *request.headers_mut() = self.headers.clone();
        request
    }

    /// The call itself.
    async fn fetch(&self, id: u64) -> Result<Vec<Row>, String> {
        wait_once().await;
        Ok(self.outputs[id as usize % self.outputs.len()].clone())
    }

    pub(crate) async fn handle<C: Calls, B: http_body::Body>(
        &self,
        request: http::Request<B>,
    ) -> Result<Response, Infallible> {
        let body = request.into_body().collect().await.ok().unwrap().to_bytes();
        let order = if self.case.commands == 0 { Order::default() } else { serde_json::from_slice(&body).unwrap() };
        let mut total = 0;
        for id in (order.cart_id..).take(self.case.commands) {
            total += black_box(C::call(id, || self.fetch(id)).await.unwrap())[0].price_cents;
        }
        let receipt = format!(r#"{{"cart_id":{},"total_cents":{total},"status":"paid"}}"#, order.cart_id);
        Ok(http::Response::builder().header("content-type", "application/json").body(receipt.into()).unwrap())
    }
}

/// Like any real I/O, a call is not ready at its first poll.
pub(crate) async fn wait_once() {
    let mut waited = false;
    poll_fn(|cx| {
        if std::mem::replace(&mut waited, true) {
            return Poll::Ready(());
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

pub(crate) type Rows = Result<Vec<Row>, String>;

/// How a system wraps each call.
pub(crate) trait Calls {
    async fn call<F: Future<Output = Rows>>(id: u64, fetch: impl FnOnce() -> F) -> Rows;
}
