//! Many requests at once.

use std::sync::Arc;

use axum::extract::{Path, Request};
use axum::middleware::{Next, from_fn};
use axum::{Router, routing};
use futures_util::future::join_all;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::sync::Barrier;
use tower_replay::{ContextValue, Recorder, Replay, command, context, spawn, with_context};

use crate::support::*;

const REQUESTS: u64 = 800;

#[derive(Clone, Serialize, Deserialize)]
struct Tenant(u64);

impl ContextValue for Tenant {
    const NAME: &str = "tenant";
}

/// No request gets past the barrier until all are in flight.
fn app(barrier: Arc<Barrier>) -> Router {
    let handler = |Path(id): Path<u64>| async move {
        let meet = command("meet").arg("value", &id).run_infallible(|| async { _ = barrier.wait().await });
        let ((), id) = tokio::join!(meet, echo("load", id));
        let tenant = spawn(async move { (echo("charge", id).await, context::<Tenant>().unwrap().0).1 });
        format!("{id} {}", tenant.await.unwrap())
    };
    Router::new().route("/{id}", routing::get(handler))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn concurrent_requests_from_four_tenants_stay_apart_and_all_replay() {
    let recorder = Recorder::in_memory();
    let identify = from_fn(|request: Request, next: Next| {
        let tenant = request.headers()["x-tenant"].to_str().unwrap().parse().unwrap();
        with_context(Tenant(tenant), next.run(request))
    });
    let address = serve(app(Arc::new(Barrier::new(REQUESTS as usize))).layer(recorder.layer()).layer(identify)).await;
    let mut senders = Vec::new();
    for _ in 0..10 {
        let io = TokioIo::new(TcpStream::connect(address).await.unwrap());
        let (sender, connection) = http2::handshake(TokioExecutor::new(), io).await.unwrap();
        tokio::spawn(connection);
        senders.push(sender);
    }
    let requests = (0..REQUESTS).zip(senders.into_iter().cycle()).map(|(id, mut sender)| async move {
        let request = empty(http::Request::get(format!("http://test/{id}")).header("x-tenant", id % 4));
        assert_eq!(whole(sender.send_request(request).await.unwrap()).await.body(), &format!("{id} {}", id % 4));
    });
    soon(join_all(requests)).await;

    for run in runs(&recorder, REQUESTS as usize).await {
        let id: u64 = request_of(&run).uri.rsplit('/').next().unwrap().parse().unwrap();
        let args: Vec<_> =
            run.steps.iter().filter_map(|step| step.args.as_ref()?.get("value")?.to::<u64>().ok()).collect();
        assert_eq!(args, [id; 3]);
        assert_eq!(run.context.iter().map(|entry| entry.value.to().unwrap()).collect::<Vec<u64>>(), [id % 4]);
        let replayed = Replay::of(&run).service(|| app(Arc::new(Barrier::new(2)))).unwrap();
        assert_eq!(replayed.text(), format!("{id} {}", id % 4));
    }
}
