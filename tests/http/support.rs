use std::convert::Infallible;
use std::fmt::Debug;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use bytes::Bytes;
use futures_util::stream;
use http::{Request, Response, Version, request};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tower::ServiceExt;
use tower_replay::run::http as stored;
use tower_replay::run::{Input, Output};
use tower_replay::{DivergenceKind, Recorder, ReplayError, Run, command};

pub(crate) const VERSIONS: [Version; 2] = [Version::HTTP_11, Version::HTTP_2];

/// Fails a test that would otherwise hang.
pub(crate) async fn soon<T>(future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), future).await.expect("it never happened")
}

pub(crate) async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Serves both HTTP versions until the test's runtime ends.
pub(crate) async fn serve(app: Router) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(axum::serve(listener, app.into_make_service_with_connect_info::<SocketAddr>()).into_future());
    address
}

/// Sends one request on a connection of its own.
pub(crate) async fn try_send(
    address: SocketAddr,
    version: Version,
    mut request: Request<Body>,
) -> hyper::Result<Response<Incoming>> {
    let io = TokioIo::new(TcpStream::connect(address).await.unwrap());
    if version == Version::HTTP_2 {
        *request.uri_mut() = format!("http://test{}", request.uri()).parse().unwrap();
        let (mut sender, connection) = http2::handshake(TokioExecutor::new(), io).await?;
        tokio::spawn(connection);
        soon(sender.send_request(request)).await
    } else {
        let (mut sender, connection) = http1::handshake(io).await?;
        tokio::spawn(connection);
        soon(sender.send_request(request)).await
    }
}

/// A recorded app on a socket.
pub(crate) struct Server {
    pub(crate) recorder: Recorder,
    pub(crate) address: SocketAddr,
    pub(crate) version: Version,
}

impl Server {
    pub(crate) async fn of(app: Router, version: Version) -> Self {
        Self::with(Recorder::in_memory(), app, version).await
    }

    pub(crate) async fn with(recorder: Recorder, app: Router, version: Version) -> Self {
        Self { address: serve(app.layer(recorder.layer())).await, recorder, version }
    }

    pub(crate) async fn send(&self, request: Request<Body>) -> Response<Incoming> {
        try_send(self.address, self.version, request).await.unwrap()
    }

    pub(crate) async fn fetch(&self, request: Request<Body>) -> Response<Bytes> {
        whole(self.send(request).await).await
    }

    pub(crate) async fn run(&self) -> Run {
        only_run(&self.recorder).await
    }
}

pub(crate) async fn whole<B: http_body::Body<Error: Debug>>(response: Response<B>) -> Response<Bytes> {
    let (head, body) = response.into_parts();
    Response::from_parts(head, soon(body.collect()).await.unwrap().to_bytes())
}

/// Waits until exactly `count` runs have ended, and gives them oldest first.
pub(crate) async fn runs(recorder: &Recorder, count: usize) -> Vec<Run> {
    soon(async {
        loop {
            let mut runs = recorder.runs().await.unwrap();
            if runs.len() >= count {
                assert_eq!(runs.len(), count);
                runs.sort_by_key(|run| run.started);
                return runs;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await
}

pub(crate) async fn only_run(recorder: &Recorder) -> Run {
    runs(recorder, 1).await.remove(0)
}

/// Records one request with no socket.
pub(crate) async fn record(app: Router, request: Request<Body>) -> Run {
    record_with(&Recorder::in_memory(), app, request).await
}

pub(crate) async fn record_with(recorder: &Recorder, app: Router, request: Request<Body>) -> Run {
    whole(app.layer(recorder.layer()).oneshot(request).await.unwrap()).await;
    only_run(recorder).await
}

pub(crate) fn get(uri: &str) -> Request<Body> {
    empty(Request::get(uri))
}

pub(crate) fn empty(request: request::Builder) -> Request<Body> {
    request.body(Body::empty()).unwrap()
}

pub(crate) fn post(uri: &str, body: impl Into<Body>) -> Request<Body> {
    Request::post(uri).body(body.into()).unwrap()
}

pub(crate) fn request_of(run: &Run) -> &stored::Request {
    let Input::Request(request) = &run.input else { panic!("not a request: {run}") };
    request
}

pub(crate) fn response_of(run: &Run) -> &stored::Response {
    let Output::Response(response) = &run.output else { panic!("no response: {run}") };
    response
}

pub(crate) fn steps(run: &Run) -> Vec<&str> {
    run.steps.iter().map(|step| &*step.name).collect()
}

/// A command that gives back its argument.
pub(crate) async fn echo(name: &'static str, value: u64) -> u64 {
    command(name).arg("value", &value).run_infallible(|| async move { value }).await
}

pub(crate) fn data(bytes: impl Into<Bytes>) -> Frame<Bytes> {
    Frame::data(bytes.into())
}

pub(crate) fn trailer(name: &'static str, value: &'static str) -> Frame<Bytes> {
    Frame::trailers([(name.parse().unwrap(), value.parse().unwrap())].into_iter().collect())
}

/// A body of unknown length.
pub(crate) fn frames(frames: impl IntoIterator<Item = Frame<Bytes>, IntoIter: Send + 'static>) -> Body {
    Body::new(StreamBody::new(stream::iter(frames.into_iter().map(Ok::<_, Infallible>))))
}

/// A body that the test feeds. It ends when the sender is dropped.
pub(crate) fn fed() -> (mpsc::UnboundedSender<std::io::Result<Frame<Bytes>>>, Body) {
    let (sender, mut receiver) = mpsc::unbounded_channel();
    (sender, Body::new(StreamBody::new(stream::poll_fn(move |cx| receiver.poll_recv(cx)))))
}

pub(crate) async fn next_data<B: http_body::Body<Data = Bytes, Error: Debug> + Unpin>(body: &mut B) -> Bytes {
    soon(body.frame()).await.unwrap().unwrap().into_data().unwrap()
}

/// The report of a replay that must have failed in this way.
#[track_caller]
pub(crate) fn report<T: Debug>(result: Result<T, ReplayError>, kind: DivergenceKind) -> String {
    let error = result.unwrap_err();
    assert_eq!(error.divergence().unwrap().kind(), kind, "{error}");
    error.to_string()
}

/// The places at which a replay's response must have differed.
#[track_caller]
pub(crate) fn places<T: Debug>(result: Result<T, ReplayError>) -> Vec<String> {
    let error = result.unwrap_err();
    let divergence = error.divergence().unwrap();
    assert_eq!(divergence.kind(), DivergenceKind::Output, "{error}");
    divergence.differences().iter().map(|difference| difference.at.clone()).collect()
}
