//! The service under load. It is called in process, so that no server's buffers blur the recorder's memory.

use anyhow::{Result, ensure};
use axum::body::{Body, Bytes};
use axum::extract::Path;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{Request, StatusCode};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_replay::{Fault, Recorder, command};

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

#[derive(Clone)]
pub(crate) struct Service(Router);

impl Service {
    pub(crate) fn new(recorder: &Recorder) -> Self {
        let routes = Router::new().route("/order/{fails}", get(order)).route("/upload", post(upload));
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

    async fn call(&self, request: Request<Body>, expected: StatusCode) -> Result<Bytes> {
        let response = self.0.clone().oneshot(request).await?;
        ensure!(response.status() == expected, "a request was answered with {}", response.status());
        Ok(response.into_body().collect().await?.to_bytes())
    }
}
