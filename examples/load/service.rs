//! The service under load. It is called in process, so that no server's buffers blur the recorder's memory.

use std::time::Duration;

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use tokio::sync::oneshot;
use tower::ServiceExt;
use tower_replay::{Fault, Recorder, command, sleep, spawn};

const CHUNK_BYTES: u64 = 50_000;

/// Five commands with outputs of 250 bytes.
async fn order(Path(fails): Path<bool>) -> Result<Json<usize>, Fault> {
    let mut total = 0;
    for line in 0..5 {
        total += command("fetch_line").arg("line", &line).run_infallible(|| async { "mug, ".repeat(50) }).await.len();
    }
    if fails { Err(Fault::new("out of stock")) } else { Ok(Json(total)) }
}

async fn upload(body: Body) -> Result<Json<usize>, Fault> {
    let size = body.into_data_stream().try_fold(0, async |size, chunk| Ok(size + chunk.len())).await;
    let size = size.map_err(|error| Fault::new(error.to_string()))?;
    Ok(Json(command("store").arg("size", &size).run_infallible(|| async { size }).await))
}

/// A healthy request, in a service that has not marked its "not found" as expected.
async fn miss() -> Json<u32> {
    Json(command("cached_count").run(|| async { Err(Fault::new("not found")) }).await.unwrap_or(0))
}

/// Sends 32 kB, and then nothing for ever.
fn idle_stream() -> Body {
    let events = stream::repeat(Bytes::from_static(&[b'.'; 1000])).take(32).map(Ok::<_, Fault>);
    Body::from_stream(events.chain(stream::pending()))
}

/// Loads 20 kB, and fails.
async fn report() -> Result<(), Fault> {
    command("load_report").run_infallible(|| async { "report, ".repeat(2500) }).await;
    Err(Fault::new("the report is torn"))
}

async fn leave_a_task() -> Result<(), Fault> {
    spawn(sleep(Duration::from_secs(3600)));
    report().await
}

/// Fails once a task has respawned itself `depth` times.
async fn respawn(Path(depth): Path<u32>) -> Result<(), Fault> {
    fn again(left: u32, done: oneshot::Sender<()>) {
        spawn(async move { if left == 0 { drop(done) } else { again(left - 1, done) } });
    }
    let (done, finished) = oneshot::channel();
    again(depth, done);
    finished.await.map_err(Fault::of)
}

#[derive(Clone)]
pub(crate) struct Service(Router);

impl Service {
    pub(crate) fn new(recorder: &Recorder) -> Self {
        let routes = Router::new()
            .route("/order/{fails}", get(order))
            .route("/upload", post(upload))
            .route("/miss", get(miss))
            .route("/events", get(async || idle_stream()))
            .route("/report", get(report))
            .route("/task", get(leave_a_task))
            .route("/respawn/{depth}", get(respawn))
            .route("/early", get(async || ()))
            .route("/late", get(report))
            .route("/panic", get(async || -> () { panic!("a planted bug") }));
        Self(routes.layer(recorder.layer()).with_state(()))
    }

    pub(crate) async fn order(&self, fails: bool) -> Result<()> {
        let request = Request::get(format!("/order/{fails}")).header("host", "shop").header("user-agent", "load");
        let expected = if fails { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::OK };
        self.call(request.body(Body::empty())?, expected).await.map(drop)
    }

    /// Streams text with no length given, so the recorder copies it until a limit stops it.
    pub(crate) async fn upload(&self, megabytes: u64) -> Result<()> {
        let chunk = Bytes::from_static(&[b'.'; CHUNK_BYTES as usize]);
        let chunks = stream::iter(0..megabytes * 1_000_000 / CHUNK_BYTES).then(move |_| {
            let chunk = chunk.clone();
            async {
                tokio::task::yield_now().await;
                Ok::<_, Fault>(chunk)
            }
        });
        let request = Request::post("/upload").header("content-type", "text/plain").body(Body::from_stream(chunks))?;
        let size = self.call(request, StatusCode::OK).await?;
        ensure!(size == (megabytes * 1_000_000).to_string(), "the handler read {size:?} bytes");
        Ok(())
    }

    /// Sends a request, in a sampled trace if one is given.
    pub(crate) async fn get(&self, path: &str, trace: Option<u64>) -> Result<()> {
        let mut request = Request::get(path);
        if let Some(trace) = trace {
            request = request.header("traceparent", format!("00-{trace:032x}-0000000000000001-01"));
        }
        self.0.clone().oneshot(request.body(Body::empty())?).await?.into_body().collect().await?;
        Ok(())
    }

    /// Starts an event stream or an upload that goes quiet and never ends.
    pub(crate) fn stall(&self, is_upload: bool) -> Result<()> {
        let request = match is_upload {
            true => Request::post("/upload").header("content-type", "text/plain").body(idle_stream())?,
            false => Request::get("/events").body(Body::empty())?,
        };
        let response = self.0.clone().oneshot(request);
        tokio::spawn(async move {
            let Ok(response) = response.await;
            response.into_body().into_data_stream().count().await
        });
        Ok(())
    }

    async fn call(&self, request: Request<Body>, expected: StatusCode) -> Result<Bytes> {
        let response = self.0.clone().oneshot(request).await?;
        ensure!(response.status() == expected, "a request was answered with {}", response.status());
        Ok(response.into_body().collect().await?.to_bytes())
    }
}
