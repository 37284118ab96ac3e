//! The `Idempotency-Key` layer.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axum::Router;
use axum::body::Body;
use axum::response::AppendHeaders;
use axum::routing::post;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::sync::Semaphore;
use tower::{Layer, ServiceExt};
use tower_replay_durable::{Durable, IdempotencyLayer};

use crate::support::{Backend, until};
use crate::tampered::{Mode, Tampered};

on_each_journal!(a_repeat_gets_its_own_callers_stored_response, a_request_outlasts_its_client_and_conflicts_meanwhile);

#[derive(Clone)]
struct Shop {
    app: Router,
    calls: Arc<AtomicUsize>,
    gate: Arc<Semaphore>,
}

fn layer(durable: &Durable) -> IdempotencyLayer {
    IdempotencyLayer::new(durable, |request| request.extensions.get::<&str>().map(ToString::to_string)).body_limit(64)
}

impl Shop {
    fn new(durable: &Durable) -> Self {
        let (calls, gate) = (Arc::new(AtomicUsize::new(0)), Arc::new(Semaphore::new(0)));
        let state = (calls.clone(), gate.clone());
        let charge = move |body: String| async move {
            let call = state.0.fetch_add(1, Relaxed);
            if body == "slow" {
                _ = state.1.acquire().await;
            }
            let text = if body == "large" { "x".repeat(100) } else { format!("{body} {call}") };
            (StatusCode::CREATED, AppendHeaders([("x-tag", "a"), ("x-tag", "b")]), text)
        };
        Self {
            app: Router::new().route("/{*path}", post(charge.clone()).get(charge)).layer(layer(durable)),
            calls,
            gate,
        }
    }

    async fn send(&self, request: http::request::Builder, body: &str) -> Response<String> {
        let response = self.app.clone().oneshot(request.body(Body::from(body.to_owned())).unwrap()).await.unwrap();
        let (head, body) = response.into_parts();
        Response::from_parts(head, String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap())
    }

    async fn status(&self, request: http::request::Builder, body: &str) -> u16 {
        self.send(request, body).await.status().as_u16()
    }
}

fn from(user: &'static str, key: &str) -> http::request::Builder {
    Request::post("/charges").header("idempotency-key", key).extension(user)
}

async fn a_repeat_gets_its_own_callers_stored_response(backend: Backend) {
    let shop = Shop::new(&backend.durable().await);
    let (first, mut repeat) = (shop.send(from("ada", "k"), "pay").await, shop.send(from("ada", "k"), "pay").await);
    assert_eq!(repeat.headers_mut().remove("idempotent-replayed").unwrap(), "true");
    assert_eq!((repeat.status(), repeat.headers(), &**repeat.body()), (StatusCode::CREATED, first.headers(), "pay 0"));

    assert_eq!(shop.send(from("bob", "k"), "pay").await.body(), "pay 1");
    assert_eq!(shop.send(from("ad", "ak"), "pay").await.body(), "pay 2");
    assert_eq!(shop.status(from("ada", "k"), "pay more").await, 422);
    assert_eq!(shop.status(from("ada", "k").uri("/refunds"), "pay").await, 422);
    assert_eq!(shop.send(from("ada", r#""k""#), "pay").await.body(), "pay 0");
    assert_eq!(shop.send(from("ada", r#"a"\b"#), "pay").await.body(), "pay 3");
    assert_eq!(shop.send(from("ada", r#""a\"\\b""#), "pay").await.body(), "pay 3");
    assert_eq!(shop.calls.load(Relaxed), 4);
}

async fn a_request_outlasts_its_client_and_conflicts_meanwhile(backend: Backend) {
    let shop = Shop::new(&backend.durable().await);
    tokio::select! {
        _ = shop.send(from("ada", "k"), "slow") => unreachable!("the handler waits"),
        () = until(async || shop.calls.load(Relaxed) == 1) => {}
    }
    assert_eq!(shop.status(from("ada", "k"), "slow").await, 409);
    assert_eq!(shop.status(from("ada", "k"), "other").await, 422);
    shop.gate.close();
    until(async || shop.send(from("ada", "k"), "slow").await.body() == "slow 0").await;
}

#[tokio::test]
async fn what_cannot_be_done_once_is_refused() {
    let cable = Tampered::new(&Backend::Memory.journal().await, Mode::Sound);
    let shop = Shop::new(&Durable::shared(cable.clone()));
    let nobody = Request::post("/charges").header("idempotency-key", "k");
    let twice = from("ada", "k").header("idempotency-key", "l");
    let malformed = ["", &"k".repeat(513), "\"\"", r#""k"#, r#""k"l"#, r#""\k""#].map(|key| from("ada", key));
    for request in [nobody, twice, from("", "k")].into_iter().chain(malformed) {
        assert_eq!(shop.status(request, "pay").await, 400);
    }
    assert_eq!(shop.status(from("ada", "k"), &"x".repeat(65)).await, 413);
    assert_eq!(shop.calls.load(Relaxed), 0);

    assert_eq!(shop.send(from("ada", "k"), "large").await.body().len(), 100);
    assert_eq!(shop.status(from("ada", "k"), "large").await, 410);

    cable.seen.lock().mode = Mode::Down;
    assert_eq!(shop.status(from("ada", "new"), "pay").await, 503);
    assert_eq!(shop.status(Request::post("/charges"), "pay").await, 201);
    assert_eq!(shop.status(from("ada", "k").method("GET"), "pay").await, 201);
    assert_eq!(shop.calls.load(Relaxed), 3);
}

#[tokio::test(start_paused = true)]
async fn a_key_is_kept_while_its_request_runs_and_freed_when_its_response_expires() {
    let (shop, hour) = (Shop::new(&Durable::in_memory()), std::time::Duration::from_secs(3600));
    let meanwhile = async {
        tokio::time::sleep(hour).await;
        assert_eq!(shop.status(from("ada", "k"), "slow").await, 409);
        shop.gate.close();
    };
    tokio::join!(shop.send(from("ada", "k"), "slow"), meanwhile);
    tokio::time::sleep(25 * hour).await;
    assert_eq!(shop.send(from("ada", "k"), "slow").await.body(), "slow 1");
}

#[tokio::test]
async fn an_error_or_a_panic_is_passed_on_and_frees_the_key() {
    let calls = Arc::new(AtomicUsize::new(0));
    let service = layer(&Durable::in_memory()).layer(tower::service_fn(move |_: Request<Body>| {
        let call = calls.fetch_add(1, Relaxed);
        async move {
            match call {
                0 => Err("overloaded"),
                1 => std::panic::resume_unwind(Box::new("a bug")),
                _ => Ok(Response::new(Body::empty())),
            }
        }
    }));
    let send = || tokio::spawn(service.clone().oneshot(from("ada", "k").body(Body::empty()).unwrap()));
    assert_eq!(send().await.unwrap().unwrap_err(), "overloaded");
    assert!(send().await.unwrap_err().is_panic());
    assert_eq!(send().await.unwrap().unwrap().status(), 200);
}

#[tokio::test]
async fn a_request_that_reached_its_handler_replays() {
    let recorder = tower_replay::Recorder::in_memory();
    let app = || Shop::new(&Durable::in_memory()).app.layer(axum::Extension("ada"));
    let request = Request::post("/charges").header("idempotency-key", "k").body(Body::from("pay")).unwrap();
    app().layer(recorder.layer()).oneshot(request).await.unwrap().into_body().collect().await.unwrap();
    let run = recorder.runs().await.unwrap().remove(0);
    assert_eq!(tower_replay::Replay::of(&run).service(app).unwrap().status(), 201);
}

#[tokio::test]
async fn the_fingerprint_has_the_whole_path_and_no_host() {
    let mut shop = Shop::new(&Durable::in_memory());
    shop.app = Router::new().nest("/eu", shop.app.clone()).nest("/us", shop.app);
    assert_eq!(shop.send(from("ada", "k").uri("/eu/charges?a=1"), "pay").await.body(), "pay 0");
    assert_eq!(shop.status(from("ada", "k").uri("/us/charges?a=1"), "pay").await, 422);
    assert_eq!(shop.status(from("ada", "k").uri("/eu/charges?a=2"), "pay").await, 422);
    let over_http_2 = from("ada", "k").uri("https://shop.example/eu/charges?a=1").version(http::Version::HTTP_2);
    assert_eq!(shop.send(over_http_2, "pay").await.body(), "pay 0");
}

#[tokio::test]
async fn a_response_that_asks_for_another_try_is_not_stored() {
    let calls = Arc::new(AtomicUsize::new(0));
    let service = layer(&Durable::in_memory()).layer(tower::service_fn(move |_: Request<Body>| {
        let status = [429, 503, 500, 200][calls.fetch_add(1, Relaxed)];
        async move { Response::builder().status(status).body(Body::empty()) }
    }));
    for status in [429, 503, 500, 500] {
        let response = service.clone().oneshot(from("ada", "k").body(Body::empty()).unwrap()).await.unwrap();
        assert_eq!(response.status(), status);
    }
}
