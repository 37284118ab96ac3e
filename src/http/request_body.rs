use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;
use tower::BoxError;

use super::copier::Copier;

pin_project! {
    /// A request's body, which is copied into the run as far as the service reads it. Its errors are boxed.
    pub struct RequestBody<B> {
        #[pin]
        inner: B,
        copier: Option<Copier>,
    }
}

impl<B> RequestBody<B> {
    pub(super) fn new(inner: B, copier: Option<Copier>) -> Self {
        Self { inner, copier }
    }
}

impl<B: Body<Error: Into<BoxError>>> Body for RequestBody<B> {
    type Data = B::Data;
    type Error = BoxError;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, BoxError>>> {
        let mut this = self.project();
        let poll = this.inner.as_mut().poll_frame(cx).map_err(|error| bare(error.into()));
        if let Some(copier) = this.copier {
            copier.observe(&poll, this.inner.is_end_stream());
        }
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

/// axum wraps this body's errors, and looks only so deep for the one that means 413. So its earlier wrapper comes off.
fn bare(error: BoxError) -> BoxError {
    #[cfg(feature = "axum")]
    let error = error.downcast::<axum::Error>().map_or_else(|other| other, |wrapper| wrapper.into_inner());
    error
}

impl<B: Default> Default for RequestBody<B> {
    fn default() -> Self {
        Self::new(B::default(), None)
    }
}

impl<B> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").finish_non_exhaustive()
    }
}
