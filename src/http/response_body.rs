use std::fmt::{self, Display};
use std::pin::Pin;
use std::task::{Context, Poll};

use http::response::Parts;
use http::{Method, StatusCode};
use http_body::{Body, Frame, SizeHint};
use pin_project_lite::pin_project;

use super::copier::{Copier, content_length};
use super::outcome::{is_grpc_failure, is_server_error};
use crate::record::{Recording, Side};
use crate::run::Outcome;

pin_project! {
    /// A response's body, which is polled within the run and copied into it. The run ends when the body does.
    pub struct ResponseBody<B> {
        // `None` once a recorded body is over, so that its drop was part of the run.
        #[pin]
        inner: Option<B>,
        run: Option<Sending>,
        // What `inner` last said of itself, once it is gone.
        last: (bool, SizeHint),
    }

    impl<B> PinnedDrop for ResponseBody<B> {
        fn drop(this: Pin<&mut Self>) {
            let mut this = this.project();
            if let Some(run) = this.run.take() {
                run.end(|| this.inner.set(None));
            }
        }
    }
}

/// A run whose response is on its way.
struct Sending {
    // Dropped before the recording, since it writes to the run as it goes.
    copier: Copier,
    recording: Recording,
    status: u16,
    outcome: Outcome,
    /// After how many bytes a server has no need to poll again.
    length: Option<u64>,
}

impl Sending {
    fn fail(&mut self) {
        self.outcome = Outcome::Failure;
        self.recording.conclude(Outcome::Failure, Some(self.status));
    }

    fn end(mut self, drop_body: impl FnOnce()) {
        let is_sent = self.copier.has_ended() || self.length.is_some_and(|length| self.copier.bytes() >= length);
        if is_sent && !self.copier.is_waiting() {
            return self.recording.enter(drop_body);
        }
        if !is_sent && self.outcome == Outcome::Ok {
            self.recording.conclude(Outcome::Cancelled, Some(self.status));
        }
        self.recording.cut(drop_body);
    }
}

impl<B> ResponseBody<B> {
    pub(super) fn unrecorded(inner: B) -> Self {
        Self { inner: Some(inner), run: None, last: (true, SizeHint::new()) }
    }
}

impl<B: Body> ResponseBody<B> {
    pub(super) fn recorded(inner: B, head: &Parts, method: &Method, mut recording: Recording) -> Self {
        let outcome = if is_server_error(head.status, &head.headers) { Outcome::Failure } else { Outcome::Ok };
        let (status, hint) = (head.status.as_u16(), inner.size_hint());
        recording.conclude(outcome, Some(status));
        let Some(copier) = Copier::begin(&recording, Side::Output, head, &inner) else {
            recording.enter(|| drop(inner));
            return Self { inner: None, run: None, last: (true, hint) };
        };
        let length = if is_bodiless(method, head.status) { Some(0) } else { hint.exact() };
        let length = length.or_else(|| content_length(&head.headers));
        Self {
            inner: Some(inner),
            run: Some(Sending { copier, recording, status, outcome, length }),
            last: (true, hint),
        }
    }
}

/// Whether HTTP sends no body with this response, whatever the service gave.
fn is_bodiless(method: &Method, status: StatusCode) -> bool {
    method == Method::HEAD
        || (method == Method::CONNECT && status.is_success())
        || status.is_informational()
        || matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

impl<B: Body<Error: Display>> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let mut this = self.project();
        let Some(mut inner) = this.inner.as_mut().as_pin_mut() else { return Poll::Ready(None) };
        let Some(run) = this.run else { return inner.poll_frame(cx) };
        // If the poll unwinds, the drop that follows must not call the run cancelled.
        let outcome = std::mem::replace(&mut run.outcome, Outcome::Panic);
        let poll = run.recording.enter(|| inner.as_mut().poll_frame(cx));
        run.outcome = outcome;

        let is_end_stream = inner.is_end_stream();
        run.copier.observe(&poll, is_end_stream);
        let Poll::Ready(frame) = &poll else { return poll };
        match frame {
            Some(Ok(frame)) if frame.trailers_ref().is_some_and(is_grpc_failure) => run.fail(),
            Some(Err(_)) => run.fail(),
            _ => {}
        }
        if frame.is_none() || is_end_stream {
            *this.last = (is_end_stream, inner.size_hint());
            if let Some(run) = this.run.take() {
                run.end(|| this.inner.set(None));
            }
        }
        poll
    }

    fn is_end_stream(&self) -> bool {
        self.inner.as_ref().map_or(self.last.0, Body::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.as_ref().map_or(self.last.1, Body::size_hint)
    }
}

impl<B: Default> Default for ResponseBody<B> {
    fn default() -> Self {
        Self::unrecorded(B::default())
    }
}

impl<B> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").finish_non_exhaustive()
    }
}
