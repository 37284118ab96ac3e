use std::fmt::{self, Display};
use std::pin::Pin;
use std::task::{Context, Poll};

use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::copier::Copier;

pin_project! {
    /// A request's body, which is copied into the run as far as the service reads it.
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

impl<B: Body<Error: Display>> Body for RequestBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let mut this = self.project();
        let poll = this.inner.as_mut().poll_frame(cx);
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
