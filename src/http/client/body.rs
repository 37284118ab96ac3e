use std::collections::VecDeque;
use std::fmt;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use tower::BoxError;

use crate::driver::Answerer;
use crate::fault::Fault;
use crate::http::copier::over_limit;
use crate::run::http::{self as stored, BodyEnd};

/// The body of a [`Client`](super::Client)'s request or response: the frames that were read ahead, then the rest.
pub struct ClientBody<B> {
    ahead: VecDeque<Result<Frame<Bytes>, BoxError>>,
    /// The bytes of data in `ahead`.
    held: u64,
    rest: Rest<B>,
    /// Why the body is not stored.
    omitted: Option<String>,
}

enum Rest<B> {
    Live(Pin<Box<B>>),
    /// Nothing more comes. This is what the body then said of its size.
    Over(SizeHint),
    /// The answer came from a recording that leaves the body out.
    Missing(Option<Answerer>),
}

impl<B> ClientBody<B> {
    pub(super) fn new(body: B) -> Self {
        Self { ahead: VecDeque::new(), held: 0, rest: Rest::Live(Box::pin(body)), omitted: None }
    }

    pub(super) fn omit(&mut self, reason: impl Into<String>) {
        self.omitted = Some(reason.into());
    }

    pub(super) fn to_stored(&self) -> stored::Body {
        let mut body = stored::Body { omitted: self.omitted.clone(), ..stored::Body::default() };
        for frame in self.ahead.iter().filter(|_| self.omitted.is_none()) {
            match frame.as_ref().map(|frame| (frame.data_ref(), frame.trailers_ref())) {
                Ok((Some(data), _)) => body.bytes.extend_from_slice(data),
                Ok((None, trailers)) => body.trailers = trailers.map(stored::listed),
                Err(error) => body.end = BodyEnd::Failed(error.to_string()),
            }
        }
        body
    }

    pub(super) fn from_stored(body: stored::Body, has_length: bool) -> Self {
        let held = body.bytes.len() as u64;
        let data = (held > 0).then(|| Frame::data(body.bytes.into()));
        let trailers = body.trailers.map(|trailers| Frame::trailers(trailers.into_iter().collect()));
        let mut ahead: VecDeque<_> = data.into_iter().chain(trailers).map(Ok).collect();
        if let BodyEnd::Failed(message) = body.end {
            ahead.push_back(Err(Fault::new(message).into()));
        }
        let rest = match body.omitted {
            Some(_) => Rest::Missing(None),
            None => Rest::Over(if has_length { SizeHint::with_exact(0) } else { SizeHint::new() }),
        };
        Self { ahead, held, rest, omitted: body.omitted }
    }

    /// Says whom to tell if the body is read though it is missing. Gives whether it is missing.
    pub(super) fn answered_by(&mut self, answerer: Option<Answerer>) -> bool {
        let Rest::Missing(slot) = &mut self.rest else { return false };
        *slot = answerer;
        true
    }

    pub(super) fn report_omission(&self) {
        if let (Rest::Missing(Some(answerer)), Some(reason)) = (&self.rest, &self.omitted) {
            answerer.body_omitted(reason);
        }
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> ClientBody<B> {
    /// Reads to the end, or else omits the body: past `limit`, or for the reason that `give_up` comes to. That is
    /// called when the body first has to be waited for.
    pub(super) async fn read_ahead<F: Future<Output = String>>(&mut self, limit: usize, give_up: impl FnOnce() -> F) {
        let mut give_up = pin!(async move { Some(give_up().await) });
        self.omitted = poll_fn(|cx| match self.poll_ahead(limit, cx) {
            Poll::Pending => give_up.as_mut().poll(cx),
            ready => ready,
        })
        .await;
    }

    /// Gives why the body is omitted, if it is.
    fn poll_ahead(&mut self, limit: usize, cx: &mut Context<'_>) -> Poll<Option<String>> {
        while let Rest::Live(rest) = &mut self.rest {
            // Counting frames too puts an end to a body of empty ones.
            if self.held.max(self.ahead.len() as u64).saturating_add(rest.size_hint().lower()) > limit as u64 {
                return Poll::Ready(Some(over_limit(limit)));
            }
            let frame = if rest.is_end_stream() { None } else { std::task::ready!(rest.as_mut().poll_frame(cx)) };
            match frame.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref()) {
                Some(data) => self.held += data.len() as u64,
                None => self.rest = Rest::Over(rest.size_hint()),
            }
            self.ahead.extend(frame.map(|frame| frame.map_err(Into::into)));
        }
        Poll::Ready(None)
    }
}

impl<B: Body<Data = Bytes, Error: Into<BoxError>>> Body for ClientBody<B> {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if let Some(frame) = self.ahead.pop_front() {
            self.held -= frame.as_ref().ok().and_then(Frame::data_ref).map_or(0, |data| data.len() as u64);
            return Poll::Ready(Some(frame));
        }
        match &mut self.rest {
            Rest::Live(rest) => rest.as_mut().poll_frame(cx).map_err(Into::into),
            Rest::Over(_) => Poll::Ready(None),
            Rest::Missing(_) => {
                self.report_omission();
                Poll::Pending
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        self.ahead.is_empty()
            && match &self.rest {
                Rest::Live(rest) => rest.is_end_stream(),
                Rest::Over(hint) => hint.exact().is_some(),
                Rest::Missing(_) => false,
            }
    }

    fn size_hint(&self) -> SizeHint {
        let rest = match &self.rest {
            Rest::Live(rest) => rest.size_hint(),
            Rest::Over(hint) => *hint,
            Rest::Missing(_) => SizeHint::new(),
        };
        let mut hint = SizeHint::new();
        hint.set_lower(rest.lower().saturating_add(self.held));
        if let Some(upper) = rest.upper() {
            hint.set_upper(upper.saturating_add(self.held));
        }
        hint
    }
}

impl<B> Default for ClientBody<B> {
    fn default() -> Self {
        Self::from_stored(stored::Body::default(), true)
    }
}

impl<B> fmt::Debug for ClientBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBody").finish_non_exhaustive()
    }
}
