//! Where the layer sits, and which requests it records.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use axum::extract::{OriginalUri, Path, Request};
use axum::middleware::{Next, from_fn};
use axum::{Router, routing};
use bytes::Bytes;
use http::{HeaderName, Response, StatusCode, Uri, Version};
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use serde::{Deserialize, Serialize};
use tower::{Layer, Service, ServiceBuilder, ServiceExt, service_fn};
use tower_replay::hook::{Hook, Hooks, RunInfo};
use tower_replay::{ContextValue, Recorder, Replay, context, with_context};

use crate::support::*;

fn orders() -> Router {
    let show = |Path(id): Path<u64>, uri: Uri, OriginalUri(whole): OriginalUri| async move {
        format!("{} {} {}", echo("fetch", id).await, uri.path(), whole.path())
    };
    Router::new().route("/orders/{id}", routing::get(show))
}

fn site() -> Router {
    Router::new()
        .nest("/v1", orders())
        .fallback(|uri: Uri| async move { (StatusCode::NOT_FOUND, uri.path().to_owned()) })
}

#[tokio::test]
async fn nested_routes_fallbacks_and_wrong_methods_are_named_and_replay() {
    let cases = [
        ("GET", "/v1/orders/7", "GET /v1/orders/{id}", 200),
        ("GET", "/v1/orders/seven", "GET /v1/orders/{id}", 400),
        ("PUT", "/v1/orders/7", "PUT /v1/orders/{id}", 405),
        ("GET", "/v1/nothing", "GET", 404),
    ];
    for version in VERSIONS {
        for (method, path, flow, status) in cases {
            let server = Server::of(site(), version).await;
            let live = server.fetch(empty(http::Request::builder().method(method).uri(path))).await;
            let run = server.run().await;
            assert_eq!((&*run.flow, live.status().as_u16()), (flow, status));
            assert_eq!(Replay::of(&run).service(site).unwrap().body(), live.body());
        }
    }
}

#[tokio::test]
async fn a_layer_on_a_nested_router_records_the_whole_uri() {
    let recorder = Recorder::in_memory();
    let app = Router::new().nest("/v1", orders().layer(recorder.layer()));
    whole(app.oneshot(get("/v1/orders/7")).await.unwrap()).await;
    let replayed = Replay::of(&only_run(&recorder).await).service(site).unwrap();
    assert_eq!(replayed.text(), "7 /orders/7 /v1/orders/7");
}

#[tokio::test]
async fn a_layer_around_the_whole_router_knows_no_route() {
    for method in ["GET", "HEAD", "PUT"] {
        let recorder = Recorder::in_memory();
        let request = empty(http::Request::builder().method(method).uri("/v1/orders/7"));
        whole(recorder.layer().layer(site()).oneshot(request).await.unwrap()).await;
        let run = only_run(&recorder).await;
        assert_eq!(run.flow, method);
        Replay::of(&run).service(site).unwrap();
    }
}

#[tokio::test]
async fn plain_hyper_is_recorded_and_replayed() {
    async fn handle<B: http_body::Body>(request: http::Request<B>) -> Result<Response<Full<Bytes>>, B::Error> {
        let peer: SocketAddr = *request.extensions().get().unwrap();
        let length = request.collect().await?.to_bytes().len();
        Ok(Response::new(format!("{peer} {}", echo("store", length as u64).await).into()))
    }
    for version in VERSIONS {
        let (recorder, (listener, address)) = (Recorder::in_memory(), listen().await);
        let layer = recorder.layer();
        tokio::spawn(async move {
            let (socket, peer) = listener.accept().await.unwrap();
            let with_peer = move |mut request: http::Request<_>| (request.extensions_mut().insert(peer), request).1;
            let service = ServiceBuilder::new().map_request(with_peer).layer(layer).service_fn(handle);
            let server = auto::Builder::new(TokioExecutor::new());
            server.serve_connection(TokioIo::new(socket), TowerToHyperService::new(service)).await
        });
        let live = whole(try_send(address, version, post("/", "four")).await.unwrap()).await;
        let replayed = Replay::of(&only_run(&recorder).await).service(|| service_fn(handle)).unwrap();
        assert_eq!((replayed.body(), replayed.commands()), (live.body(), vec!["store"]));
    }
}

#[tokio::test]
async fn the_layer_applied_twice_makes_one_run_and_in_a_replay_none() {
    let recorder = Recorder::in_memory();
    let server = Server::with(recorder.clone(), site().layer(recorder.layer()), Version::HTTP_11).await;
    server.fetch(get("/v1/orders/7")).await;
    let (run, layer) = (server.run().await, recorder.layer());
    Replay::of(&run).service(move || site().layer(layer.clone())).unwrap();
    assert_eq!(steps(&only_run(&recorder).await), ["fetch"]);
}

#[tokio::test]
async fn skipped_requests_are_served_and_not_recorded() {
    let recorder = Recorder::in_memory();
    let layer =
        recorder.layer().skip(|request| request.uri.path() == "/orders/1").skip(|request| request.method == "HEAD");
    let app = orders().layer(layer);
    for request in [get("/orders/1"), empty(http::Request::head("/orders/2")), get("/orders/3")] {
        assert_eq!(whole(app.clone().oneshot(request).await.unwrap()).await.status(), 200);
    }
    assert_eq!(request_of(&only_run(&recorder).await).uri, "/orders/3");
}

#[tokio::test]
async fn the_trace_id_header_is_sent_only_if_asked_for_and_is_not_recorded() {
    let (recorder, name) = (Recorder::in_memory(), HeaderName::from_static("x-trace-id"));
    let app = orders().layer(recorder.layer().trace_id_header(name.clone()));
    let response = whole(app.clone().oneshot(get("/orders/1")).await.unwrap()).await;
    let run = only_run(&recorder).await;
    assert_eq!(response.headers()[&name], run.trace_id.to_string());
    assert_eq!(Replay::of(&run).service(move || app.clone()).unwrap().header(&name), None);

    let plain = orders().oneshot(get("/orders/1")).await.unwrap();
    assert_eq!(orders().layer(recorder.layer()).oneshot(get("/orders/1")).await.unwrap().headers(), plain.headers());
}

#[tokio::test]
async fn hooks_in_an_extension_see_that_run_alone() {
    struct Names(Arc<Mutex<Vec<String>>>);
    impl Hook for Names {
        fn run_started(&self, run: &RunInfo) {
            self.0.lock().unwrap().push(run.flow.to_string());
        }
    }
    let (names, app) = (Arc::new(Mutex::new(Vec::new())), orders().layer(Recorder::in_memory().layer()));
    let watched = empty(http::Request::get("/orders/1").extension(Hooks::new().with(Names(names.clone()))));
    for request in [watched, get("/orders/2")] {
        whole(app.clone().oneshot(request).await.unwrap()).await;
    }
    assert_eq!(*names.lock().unwrap(), ["GET /orders/{id}"]);
}

#[derive(Clone, Serialize, Deserialize)]
struct Region(String);

impl ContextValue for Region {
    const NAME: &str = "region";
}

fn regional() -> Router {
    Router::new().route("/", routing::get(|| async { context::<Region>().map(|region| region.0).unwrap_or_default() }))
}

#[tokio::test]
async fn context_set_on_either_side_of_the_layer_is_recorded() {
    let set = from_fn(|request: Request, next: Next| with_context(Region("north".into()), next.run(request)));
    let recorder = Recorder::in_memory();
    for app in [regional().layer(set.clone()).layer(recorder.layer()), regional().layer(recorder.layer()).layer(set)] {
        whole(app.oneshot(get("/")).await.unwrap()).await;
    }
    // A tower middleware calls the inner service first, and only then wraps its future.
    let future = recorder.layer().layer(regional()).call(get("/"));
    let response: Result<_, Infallible> = with_context(Region("north".into()), future).await;
    assert_eq!(whole(response.unwrap()).await.body(), "north");

    let runs = runs(&recorder, 3).await;
    for run in &runs {
        assert_eq!(Replay::of(run).ignore("context region").service(regional).unwrap().text(), "north");
    }
    // The middleware that was inside the layer is part of the run, and the test leaves it out.
    assert_eq!(runs.iter().filter(|run| Replay::of(run).service(regional).is_err()).count(), 1);
}
