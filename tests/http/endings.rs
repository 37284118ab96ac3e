//! Runs that end without a whole response.

use std::future::{Ready, pending};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use axum::body::Body;
use axum::{Router, routing};
use futures_util::FutureExt;
use http::{Request, Response, StatusCode};
use http_body_util::BodyExt;
use tokio::sync::Notify;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_replay::run::{Outcome, Output};
use tower_replay::{DivergenceKind, Recorder, Replay, command};

use crate::support::*;

/// A request that the sampler leaves out, so that only the keep rule can export its run.
fn unsampled() -> Request<Body> {
    empty(Request::get("/").header("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-00"))
}

fn hanging(entered: Arc<Notify>) -> Router {
    let handler = || async move {
        echo("first", 1).await;
        let hang = || {
            entered.notify_one();
            pending::<()>()
        };
        command("slow").run_infallible(hang).await;
        echo("never", 2).await;
    };
    Router::new().route("/", routing::get(handler))
}

#[tokio::test]
async fn a_client_that_leaves_in_mid_command_cancels_a_run_that_is_kept() {
    for version in VERSIONS {
        let entered = Arc::new(Notify::new());
        let server = Server::of(hanging(entered.clone()), version).await;
        tokio::select! {
            _ = server.send(unsampled()) => panic!("it answered"),
            () = entered.notified() => {}
        }
        let run = server.run().await;
        let replayed = Replay::of(&run).service(|| hanging(Arc::default())).unwrap();
        assert_eq!((replayed.outcome(), replayed.commands()), (Outcome::Cancelled, vec!["first", "slow"]));
    }
}

/// An error that is neither an `Error` nor storable.
#[derive(Debug, PartialEq)]
struct Overloaded(u8);

impl std::fmt::Display for Overloaded {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "overloaded by {}", self.0)
    }
}

#[tokio::test]
async fn a_service_error_reaches_the_caller_as_itself_and_is_kept() {
    async fn fail<const BY: u8, B>(_: Request<B>) -> Result<Response<Body>, Overloaded> {
        Err(Overloaded(BY))
    }
    let recorder = Recorder::in_memory();
    let error = recorder.layer().layer(service_fn(fail::<3, _>)).oneshot(unsampled()).await.unwrap_err();
    assert_eq!(error, Overloaded(3));

    let run = only_run(&recorder).await;
    assert!(matches!(&run.output, Output::Fault(fault) if fault.message() == "overloaded by 3"));
    assert_eq!(Replay::of(&run).service(|| service_fn(fail::<3, _>)).unwrap().outcome(), Outcome::Failure);
    assert_eq!(places(Replay::of(&run).service(|| service_fn(fail::<4, _>))), ["error.message"]);
}

struct Unready(Poll<u8>);

impl<B> Service<Request<B>> for Unready {
    type Response = Response<Body>;
    type Error = Overloaded;
    type Future = Ready<Result<Response<Body>, Overloaded>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Overloaded>> {
        self.0.map(|by| Err(Overloaded(by)))
    }

    fn call(&mut self, _: Request<B>) -> Self::Future {
        panic!("called too soon")
    }
}

#[tokio::test]
async fn readiness_is_that_of_the_inner_service() {
    let (layer, cx) = (Recorder::in_memory().layer(), &mut Context::from_waker(Waker::noop()));
    for state in [Poll::Pending, Poll::Ready(2)] {
        let readiness = Service::<Request<Body>>::poll_ready(&mut layer.layer(Unready(state)), cx);
        assert_eq!(readiness, state.map(|by| Err(Overloaded(by))));
    }
    let replayed = Replay::of(&record(Router::new(), get("/")).await).service(|| Unready(Poll::Ready(2)));
    assert!(report(replayed, DivergenceKind::Setup).contains("the service is not ready: overloaded by 2"));
}

#[tokio::test]
async fn a_panic_in_call_is_passed_on_and_kept() {
    let recorder = Recorder::in_memory();
    let mut service = recorder.layer().layer(Unready(Poll::Pending));
    let payload = std::panic::catch_unwind(AssertUnwindSafe(|| service.call(unsampled()))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"called too soon"));
    assert_eq!(only_run(&recorder).await.output, Output::Panic("called too soon".into()));
}

#[tokio::test]
async fn a_panic_in_a_handler_or_its_body_is_passed_on_kept_and_replayed() {
    fn in_handler() -> Router {
        Router::new().route("/", routing::get(|| async { assert!(echo("count", 0).await > 0, "no items") }))
    }
    fn in_body() -> Router {
        Router::new().route("/", routing::get(|| async { frames(std::iter::repeat_with(|| panic!("no items"))) }))
    }
    for app in [in_handler as fn() -> Router, in_body] {
        let recorder = Recorder::in_memory();
        let request = async { app().layer(recorder.layer()).oneshot(unsampled()).await.unwrap().collect().await };
        let payload = AssertUnwindSafe(request).catch_unwind().await.unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"no items"));

        let run = only_run(&recorder).await;
        assert_eq!((run.outcome, &run.output), (Outcome::Panic, &Output::Panic("no items".into())));
        assert_eq!(Replay::of(&run).service(app).unwrap().outcome(), Outcome::Panic);
    }
}

#[tokio::test]
async fn only_server_errors_are_kept_against_the_sampler() {
    let recorder = Recorder::in_memory();
    for (status, grpc) in [(200, "0"), (499, "0"), (200, "3"), (500, "0"), (200, "14")] {
        let answer = move || async move { (StatusCode::from_u16(status).unwrap(), [("grpc-status", grpc)]) };
        let app = Router::new().route("/", routing::get(answer)).layer(recorder.layer());
        whole(app.oneshot(unsampled()).await.unwrap()).await;
    }
    let kept: Vec<_> =
        runs(&recorder, 2).await.iter().map(|run| (run.outcome, response_of(run).status.as_u16())).collect();
    assert_eq!(kept, [(Outcome::Failure, 500), (Outcome::Failure, 200)]);
}

#[tokio::test]
async fn a_pooled_connection_does_not_hold_the_run_open() {
    let upstream = serve(Router::new().route("/", routing::get(|| async { "rate" }))).await;
    let pool = hyper_util::client::legacy::Client::builder(hyper_util::rt::TokioExecutor::new()).build_http();
    let handler = move || async move {
        let fetch =
            || async { whole(pool.request(get(&format!("http://{upstream}/"))).await.unwrap()).await.body().len() };
        command("fetch_rate").run_infallible(fetch).await.to_string()
    };
    for version in VERSIONS {
        let server = Server::of(Router::new().route("/", routing::get(handler.clone())), version).await;
        assert_eq!(server.fetch(get("/")).await.body(), "4");
        assert_eq!(server.run().await.outcome, Outcome::Ok);
    }
}
