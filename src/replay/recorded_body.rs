use std::collections::VecDeque;
use std::iter;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use futures_util::FutureExt;
use http::HeaderMap;
use http::header::CONTENT_LENGTH;
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, Full, Limited};
use tower::BoxError;

use super::runtime::outside::diverge;
use crate::fault::Fault;
use crate::run::http::{BodyEnd, Request};
use crate::schedule::{Divergence, DivergenceKind};

const SUPPLY: &str = "Or give the request a body of the test's own, with `.edit_request(..)`.";

/// The body of a replayed request. It gives the frames that were read live, and ends as it did then.
///
/// Reading past that, or reading a body that the recording leaves out, is a divergence. A test can put in a body of
/// its own with [`edit_request`](crate::Replay::edit_request) and `From<Bytes>`.
#[derive(Debug, Default)]
pub struct RecordedBody {
    data: VecDeque<Bytes>,
    trailers: Option<HeaderMap>,
    end: BodyEnd,
    omitted: Option<String>,
    /// How many bytes are still to come, if the request said.
    length: Option<u64>,
}

impl RecordedBody {
    pub(super) fn of(request: &Request) -> Self {
        let body = &request.body;
        let bytes = Bytes::copy_from_slice(&body.bytes);
        // A stand-in may have changed the length, so no offset is taken on trust.
        let ends = body.breaks.iter().copied().chain(iter::once(usize::MAX).filter(|_| !bytes.is_empty()));
        let data = ends.scan(0, |start, end| {
            let end = end.clamp(*start, bytes.len());
            Some(bytes.slice(std::mem::replace(start, end)..end))
        });
        let declared = request.headers.iter().find(|(name, _)| name == CONTENT_LENGTH);
        let is_empty = bytes.is_empty() && body.omitted.is_none() && body.trailers.is_none();
        Self {
            data: data.collect(),
            trailers: body.trailers.as_ref().map(|trailers| trailers.iter().cloned().collect()),
            end: body.end.clone(),
            omitted: body.omitted.clone(),
            length: (declared.and_then(|(_, length)| length.to_str().ok()?.parse().ok()))
                .or((is_empty && body.end == BodyEnd::Finished).then_some(0)),
        }
    }
}

impl From<Bytes> for RecordedBody {
    fn from(bytes: Bytes) -> Self {
        let length = Some(bytes.len() as u64);
        Self { data: iter::once(bytes).filter(|bytes| !bytes.is_empty()).collect(), length, ..Self::default() }
    }
}

impl Body for RecordedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(reason) = &self.omitted {
            let advice = format!("Record again with that limit or rule changed.\n{SUPPLY}");
            diverge(Divergence::omitted("the request body, which the service reads", reason).advise(advice));
            return Poll::Pending;
        }
        if let Some(data) = self.data.pop_front() {
            self.length = self.length.map(|length| length.saturating_sub(data.len() as u64));
            return Poll::Ready(Some(Ok(Frame::data(data))));
        }
        if let Some(trailers) = self.trailers.take() {
            return Poll::Ready(Some(Ok(Frame::trailers(trailers))));
        }
        match std::mem::take(&mut self.end) {
            BodyEnd::Finished => Poll::Ready(None),
            BodyEnd::Failed(message) => Poll::Ready(Some(Err(rebuild_error(message)))),
            end @ (BodyEnd::Unread | BodyEnd::Stalled) => {
                if end == BodyEnd::Unread {
                    let headline = "the service reads more of the request body than it read live";
                    let divergence = Divergence::new(DivergenceKind::Omitted, headline)
                        .detail("Only what a service reads is recorded.");
                    diverge(divergence.advise(format!("If the change is meant, record again.\n{SUPPLY}")));
                }
                self.end = end;
                Poll::Pending
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.data.is_empty() && self.trailers.is_none() && self.omitted.is_none() && self.end == BodyEnd::Finished
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map(SizeHint::with_exact).unwrap_or_default()
    }
}

/// A body limit's error comes back as its own type, which is how axum knows to answer 413.
fn rebuild_error(message: String) -> BoxError {
    match Limited::new(Full::new(&b"too long"[..]), 0).frame().now_or_never() {
        Some(Some(Err(too_long))) if too_long.to_string() == message => too_long,
        _ => Box::new(Fault::new(message)),
    }
}
