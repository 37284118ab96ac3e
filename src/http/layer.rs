use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::HeaderName;
use http::request::Parts;
use tower::Layer;

use super::service::Record;
use crate::record::Recorder;

impl Recorder {
    /// The layer that records each request to a service as a run.
    pub fn layer(&self) -> RecordLayer {
        let options =
            Options { recorder: self.clone(), skips: Vec::new(), trace_id_header: None, has_warned: Arc::default() };
        RecordLayer(Arc::new(options))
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

type Predicate = Arc<dyn Fn(&Parts) -> bool + Send + Sync>;

#[derive(Clone)]
pub(super) struct Options {
    pub(super) recorder: Recorder,
    skips: Vec<Predicate>,
    pub(super) trace_id_header: Option<HeaderName>,
    has_warned: Arc<AtomicBool>,
}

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

impl Options {
    #[inline]
    pub(super) fn skips(&self, request: &Parts) -> bool {
        self.skips.iter().any(|skips| skips(request))
    }

    #[cold]
    pub(super) fn warn_of_compression(&self) {
        if !self.has_warned.swap(true, Relaxed) {
            tracing::warn!(
                target: "tower_replay::http",
                "a compressed response passed the recording layer, and cannot be inspected or compared; put the \
                 recording layer inside the compression layer, by adding it to the router first"
            );
        }
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("recorder", &self.recorder)
            .field("trace_id_header", &self.trace_id_header)
            .finish_non_exhaustive()
    }
}
