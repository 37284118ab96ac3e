//! Random traffic is the same with and without the layer.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::fmt::Debug;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use bytes::buf::Chain;
use bytes::{Buf, Bytes};
use fastrand::Rng;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response};
use http_body::{Body, Frame, SizeHint};
use tower::{Layer, ServiceExt, service_fn};
use tower_replay::{Limits, Recorder, Redaction};

use crate::support::*;

/// Everything that either side could observe, in order.
type Log = Arc<Mutex<Vec<String>>>;

type Data = Chain<Bytes, Bytes>;

/// A body that logs each poll, so that reading ahead shows.
struct Scripted {
    polls: VecDeque<Poll<Result<Frame<Data>, String>>>,
    knows_length: bool,
    knows_end: bool,
    log: Log,
}

impl Scripted {
    fn new(rng: &mut Rng, log: &Log) -> Self {
        let poll = |rng: &mut Rng| match rng.u8(..4) {
            0 => Poll::Pending,
            _ => Poll::Ready(Ok(Frame::data(bytes(rng).chain(bytes(rng))))),
        };
        let mut polls: VecDeque<_> = (0..rng.u8(..6)).map(|_| poll(rng)).collect();
        match rng.u8(..4) {
            0 => polls.push_back(Poll::Ready(Ok(Frame::trailers(headers(rng))))),
            1 => polls.push_back(Poll::Ready(Err(format!("error {}", rng.u8(..))))),
            _ => {}
        }
        Self { polls, knows_length: rng.bool(), knows_end: rng.bool(), log: log.clone() }
    }
}

impl Body for Scripted {
    type Data = Data;
    type Error = String;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Data>, String>>> {
        let Some(poll) = self.polls.pop_front() else { return Poll::Ready(None) };
        self.log.lock().unwrap().push("polled".to_owned());
        cx.waker().wake_by_ref();
        poll.map(Some)
    }

    fn is_end_stream(&self) -> bool {
        self.knows_end && self.polls.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        let size = |poll: &Poll<Result<Frame<Data>, _>>| match poll {
            Poll::Ready(Ok(frame)) => frame.data_ref().map_or(0, |data| data.remaining() as u64),
            _ => 0,
        };
        if self.knows_length { SizeHint::with_exact(self.polls.iter().map(size).sum()) } else { SizeHint::new() }
    }
}

fn bytes(rng: &mut Rng) -> Bytes {
    (0..rng.usize(..3) * rng.usize(..40)).map(|_| rng.u8(..)).collect()
}

fn headers(rng: &mut Rng) -> HeaderMap {
    let header = |rng: &mut Rng| {
        let mut value = HeaderValue::try_from((0..rng.u8(..9)).map(|_| rng.u8(128..)).collect::<Vec<_>>()).unwrap();
        value.set_sensitive(rng.u8(..5) == 0);
        let names = ["x-a", "x-b", "cookie", "traceparent", "content-length", "grpc-status"];
        (HeaderName::from_static(rng.choice(names).unwrap()), value)
    };
    (0..rng.u8(..6)).map(|_| header(rng)).collect()
}

/// Polls a body up to `count` times, logs all that it shows, and gives its data.
async fn observe(body: impl Body<Data = Data, Error: Debug>, count: u8, log: &Log) -> Vec<u8> {
    let (mut body, mut read) = (pin!(body), Vec::new());
    for _ in 0..count {
        let before = format!("{:?} {}", body.size_hint(), body.is_end_stream());
        let poll = poll_fn(|cx| Poll::Ready(body.as_mut().poll_frame(cx))).await;
        log.lock().unwrap().push(format!("{before} {poll:?}"));
        if let Poll::Ready(Some(Ok(frame))) = poll {
            frame.into_data().into_iter().for_each(|data| bytes::BufMut::put(&mut read, data));
        }
    }
    read
}

/// Plays one exchange, and gives its log and the data that each side read.
async fn exchange(seed: u64, recorder: Option<&Recorder>) -> (Vec<String>, [Vec<u8>; 2]) {
    async fn answer(request: Request<impl Body<Data = Data, Error: Debug>>, seed: u64, log: Log) -> Response<Scripted> {
        let (rng, (head, body)) = (&mut Rng::with_seed(!seed), request.into_parts());
        log.lock().unwrap().push(format!("{head:?} {}", head.extensions.len()));
        let read = observe(body, rng.u8(..10), &log).await;
        let mut response = Response::new(Scripted::new(rng, &log));
        *response.status_mut() = rng.choice([101, 200, 200, 204, 304, 404, 500]).unwrap().try_into().unwrap();
        *response.headers_mut() = headers(rng);
        response.extensions_mut().insert(read);
        response
    }
    async fn receive(response: Response<impl Body<Data = Data, Error: Debug>>, count: u8, log: &Log) -> [Vec<u8>; 2] {
        let (mut head, body) = response.into_parts();
        log.lock().unwrap().push(format!("{head:?} {}", head.extensions.len()));
        [head.extensions.remove().unwrap(), observe(body, count, log).await]
    }
    let (rng, log) = (&mut Rng::with_seed(seed), Log::default());
    let mut request = Request::new(Scripted::new(rng, &log));
    *request.method_mut() = rng.choice(["GET", "HEAD", "POST", "CONNECT", "BREW"]).unwrap().parse().unwrap();
    *request.uri_mut() = rng.choice(["/", "/a?", "*", "host:80", "https://host/a?b=c"]).unwrap().parse().unwrap();
    *request.headers_mut() = headers(rng);
    let read = match recorder {
        None => receive(answer(request, seed, log.clone()).await, rng.u8(..10), &log).await,
        Some(recorder) => {
            let (uri, headers) = (request.uri().to_string(), request.headers().clone());
            let service = service_fn(|request| async { Ok::<_, Infallible>(answer(request, seed, log.clone()).await) });
            let response = recorder.layer().layer(service).oneshot(request).await.unwrap();
            let read = receive(response, rng.u8(..10), &log).await;
            let run = only_run(recorder).await;
            assert_eq!((&request_of(&run).uri, request_of(&run).headers.iter().cloned().collect()), (&uri, headers));
            for (stored, read) in [&request_of(&run).body, &response_of(&run).body].into_iter().zip(&read) {
                assert!(stored.bytes == *read || (stored.omitted.is_some() && stored.bytes.is_empty()), "seed {seed}");
                assert!(read.len() <= LIMIT || stored.omitted.is_some(), "seed {seed}");
            }
            read
        }
    };
    (log.lock().unwrap().clone(), read)
}

const LIMIT: usize = 150;

#[tokio::test]
async fn both_sides_see_the_same_heads_frames_hints_and_errors() {
    for seed in 0..1000 {
        let limits = Limits::new().request_body_bytes(LIMIT).response_body_bytes(LIMIT);
        let recorder = Recorder::builder().limits(limits).redaction(Redaction::off()).in_memory();
        assert_eq!(exchange(seed, Some(&recorder)).await, exchange(seed, None).await, "seed {seed}");
    }
}
