//! A real service on a socket, and the way from Jaeger back to its runs.

use std::net::SocketAddr;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use http::StatusCode;
use tokio::net::TcpListener;
use tower_replay::{Fault, Recorder, Replay, Run, Runs, command};

use crate::servers::Server;
use crate::support::eventually;

/// Whether commands may run, which they must not in a replay.
#[derive(Clone, Copy)]
struct Online(bool);

/// Cart 0 is free, and the gateway refuses to charge nothing.
async fn checkout(State(Online(online)): State<Online>, Json(cart): Json<u64>) -> Result<Json<u64>, Fault> {
    let price = || async move { online.then_some(cart * 250).expect("a command ran in a replay") };
    let total = command("fetch_total").arg("cart", &cart).run_infallible(price).await;
    let charge = || async move { if total == 0 { Err(Fault::new("the amount is zero")) } else { Ok(total) } };
    Ok(Json(command("charge").arg("total", &total).run(charge).await?))
}

fn routes(online: bool) -> Router {
    Router::new().route("/checkout", post(checkout)).with_state(Online(online))
}

pub(crate) struct Shop {
    address: SocketAddr,
    client: reqwest::Client,
}

impl Shop {
    pub(crate) async fn serve(recorder: &Recorder) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, routes(true).layer(recorder.layer())).into_future());
        Self { address, client: client() }
    }

    /// Sends an order that succeeds or `fails`, and checks that it does.
    pub(crate) async fn order(&self, fails: bool) {
        let request = self.client.post(format!("http://{}/checkout", self.address)).json(&u64::from(!fails));
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), if fails { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK });
        response.bytes().await.unwrap();
    }
}

/// The status that each run gives on replay, in ascending order.
pub(crate) fn replayed_statuses(runs: &[Run]) -> Vec<u16> {
    let replay = |run| Replay::of(run).service(|| routes(false)).unwrap().status().as_u16();
    let mut statuses: Vec<_> = runs.iter().map(replay).collect();
    statuses.sort();
    statuses
}

fn client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

pub(crate) async fn ask(jaeger: &Server, path: &str) -> bytes::Bytes {
    client().get(format!("http://{}{path}", jaeger.query())).send().await.unwrap().bytes().await.unwrap()
}

/// Searches for the runs of the service `shop` by their tag, until at least `count` have arrived whole.
pub(crate) async fn search(jaeger: &Server, outcome: &str, count: usize) -> Vec<Run> {
    let path = format!("/api/traces?service=shop&limit=100000&tag=replay.outcome:{outcome}");
    eventually(async || Runs::read(&*ask(jaeger, &path).await).ok()?.all().ok().filter(|runs| runs.len() >= count))
        .await
}
