use std::sync::Arc;

use http::HeaderName;
use http::request::Parts;
use tower::Layer;

use super::options::Options;
use super::service::Record;
use crate::record::Recorder;

impl Recorder {
    /// The layer that records each request to a service as a run.
    pub fn layer(&self) -> RecordLayer {
        RecordLayer(Arc::new(Options::new(self.clone())))
    }
}

/// Records each request as a run. Made by [`Recorder::layer`].
///
/// By default every request is recorded and no header is added. Within another run, or a replay, it does nothing.
///
/// With axum, add it with `Router::layer`, where it can see the route, and before any compression layer:
///
/// ```
/// use axum::{Router, routing::get};
/// use tower_http::compression::CompressionLayer;
/// use tower_replay::Recorder;
///
/// let recorder = Recorder::in_memory();
/// let app: Router = Router::new()
///     .route("/health", get(|| async { "ok" }))
///     .layer(recorder.layer().skip(|request| request.uri.path() == "/health"))
///     .layer(CompressionLayer::new());
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct RecordLayer(Arc<Options>);

impl RecordLayer {
    /// Leaves out the requests for which `predicate` is true, such as health checks. Their commands simply run, and
    /// no hook sees them. Each call adds to the earlier ones.
    pub fn skip(mut self, predicate: impl Fn(&Parts) -> bool + Send + Sync + 'static) -> Self {
        Arc::make_mut(&mut self.0).skips.push(Arc::new(predicate));
        self
    }

    /// Gives each run's trace id in this response header. It is for development: it tells clients about your traces.
    ///
    /// The header is not part of the recording.
    pub fn trace_id_header(mut self, name: HeaderName) -> Self {
        Arc::make_mut(&mut self.0).trace_id_header = Some(name);
        self
    }
}

impl<S> Layer<S> for RecordLayer {
    type Service = Record<S>;

    fn layer(&self, inner: S) -> Record<S> {
        Record::new(inner, self.0.clone())
    }
}
