//! Reads a replayed response, as far as the client did live.

use std::fmt::Display;
use std::mem;
use std::pin::pin;

use bytes::{Buf, BufMut, Bytes};
use http::{HeaderMap, Response, response};
use http_body::Body;
use http_body_util::BodyExt;

use super::result::Trailers;
use crate::driver::yield_once::yield_once;
use crate::http::{is_grpc_failure, is_server_error};
use crate::replay::runtime::outside::diverge;
use crate::replay::subject::{EndSlot, FlowEnd};
use crate::run::http::{self as stored, BodyEnd, listed};
use crate::run::{Outcome, Output, Run};
use crate::schedule::{Divergence, DivergenceKind};

/// The most of a response body that a replay holds.
const MAX_BYTES: usize = 256 << 20;

/// A response so far. It goes into the slot when it is dropped, since a replay may be cut at any await.
struct Reading {
    head: Option<response::Parts>,
    body: stored::Body,
    trailers: Option<HeaderMap>,
    slot: EndSlot<Response<Bytes>>,
}

pub(super) async fn read<B>(response: Response<B>, run: &Run, is_strict: bool, slot: EndSlot<Response<Bytes>>)
where
    B: Body<Error: Display>,
{
    let (head, body) = response.into_parts();
    // After a change, a test wants to see all of a response that is known to end.
    let left_unfinished = match &run.output {
        Output::Response(live) if matches!(live.body.end, BodyEnd::Unread | BodyEnd::Stalled) => {
            (is_strict || body.size_hint().exact().is_none()).then_some(&live.body)
        }
        _ => None,
    };
    let unread = stored::Body { end: BodyEnd::Unread, ..stored::Body::default() };
    let mut reading = Reading { head: Some(head), body: unread, trailers: None, slot };
    let mut body = pin!(body);
    loop {
        if body.is_end_stream() {
            return reading.body.end = BodyEnd::Finished;
        }
        if let Some(live) = left_unfinished {
            let is_behind = reading.body.frames < live.frames;
            reading.slot.borrow_mut().is_behind = is_behind;
            if !is_behind {
                // The client asked for a frame that never came, so the commands made on the way to it are recorded.
                // Only a strict replay knows when to give up on it.
                if live.end == BodyEnd::Stalled && is_strict {
                    body.frame().await;
                }
                return;
            }
        }
        match body.frame().await.map(|frame| frame.map(|frame| frame.into_data())) {
            Some(Ok(Ok(data))) if reading.body.bytes.len() + data.remaining() > MAX_BYTES => {
                let headline =
                    format!("the response body is over {} MiB, which is the most that a replay reads", MAX_BYTES >> 20);
                return diverge(Divergence::new(DivergenceKind::Stuck, headline));
            }
            Some(Ok(Ok(data))) => {
                reading.body.bytes.put(data);
                reading.body.frames += 1;
            }
            Some(Ok(Err(frame))) => {
                return (reading.trailers, reading.body.end) = (frame.into_trailers().ok(), BodyEnd::Finished);
            }
            Some(Err(error)) => return reading.body.end = BodyEnd::Failed(error.to_string()),
            None => return reading.body.end = BodyEnd::Finished,
        }
        if !body.is_end_stream() {
            // Each frame gets a poll of its own, as it had live, so that an endless body cannot hold the thread.
            yield_once().await;
        }
    }
}

impl Drop for Reading {
    fn drop(&mut self) {
        let Some(mut head) = self.head.take() else { return };
        let mut body = mem::take(&mut self.body);
        let has_failed = is_server_error(head.status, &head.headers)
            || self.trailers.as_ref().is_some_and(is_grpc_failure)
            || matches!(body.end, BodyEnd::Failed(_));
        body.trailers = self.trailers.as_ref().map(listed);
        if body.end != BodyEnd::Unread {
            body.frames = 0;
        }
        if let Some(trailers) = self.trailers.take() {
            head.extensions.insert(Trailers(trailers));
        }
        let bytes = Bytes::copy_from_slice(&body.bytes);
        self.slot.replace(FlowEnd {
            output: Output::Response(stored::Response { status: head.status, headers: listed(&head.headers), body }),
            outcome: if has_failed { Outcome::Failure } else { Outcome::Ok },
            value: Some(Response::from_parts(head, bytes)),
            is_behind: false,
        });
    }
}
