//! Requests that go through a real layer, and are replayed.

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use http::Request;
use serde::Serialize;
use tower::ServiceExt;
use tower_replay::{Recorder, RecorderBuilder, Replay, Run, command};

pub(crate) struct Served {
    pub(crate) run: Run,
    /// What the client got.
    pub(crate) answer: Bytes,
    app: fn() -> Router,
}

pub(crate) fn upload(content_type: &str, body: impl Into<Bytes>) -> Request<Body> {
    let body = body.into();
    let request = Request::post("/").header("content-type", content_type).header("content-length", body.len());
    request.body(body.into()).unwrap()
}

pub(crate) async fn serve(app: fn() -> Router, request: Request<Body>) -> Served {
    serve_with(Recorder::builder(), app, request).await
}

pub(crate) async fn serve_with(recorder: RecorderBuilder, app: fn() -> Router, request: Request<Body>) -> Served {
    let recorder = recorder.in_memory();
    let response = app().layer(recorder.layer()).oneshot(request).await.unwrap();
    let answer = to_bytes(response.into_body(), usize::MAX).await.unwrap();
    Served { run: recorder.runs().await.unwrap().remove(0), answer, app }
}

/// A command that is given one value under a name that says nothing.
pub(crate) async fn pass_on(value: impl Serialize) {
    command("pass_on").arg("it", &value).run_infallible(|| async {}).await;
}

impl Served {
    #[track_caller]
    pub(crate) fn replays(&self) -> &Self {
        assert_eq!(self.run.omitted, []);
        Replay::of(&self.run).service(self.app).unwrap();
        self
    }

    #[track_caller]
    pub(crate) fn hides(&self, secrets: &[&str]) -> &Self {
        let export = self.run.to_json();
        secrets.iter().for_each(|secret| assert!(!export.contains(secret), "{secret} is still in {export}"));
        self
    }

    pub(crate) fn body(&self) -> &[u8] {
        &crate::support::request(&self.run).body.bytes
    }
}
