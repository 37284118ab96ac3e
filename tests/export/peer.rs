//! An OTLP receiver on a loopback socket, for both protocols, that answers as a test tells it to.

use std::collections::VecDeque;
use std::io::Read;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http::{HeaderMap, StatusCode, Uri};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use parking_lot::Mutex;
use prost::Message;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpSocket;
use tokio::sync::Notify;
use tokio_rustls::TlsAcceptor;
use tonic::codec::CompressionEncoding;
use tower_replay::{Run, Runs};

#[derive(Clone, Debug)]
pub(crate) enum Reply {
    Http(u16),
    /// A status, a content type and a body.
    Page(u16, &'static str, Vec<u8>),
    /// A 429 that asks for this many seconds of quiet.
    RetryAfter(u32),
    Grpc(tonic::Status),
    /// Success, but for this many spans.
    Partial(i64),
    Stall,
    /// Closes the connection after reading the request.
    HangUp,
}

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) uri: String,
    pub(crate) headers: HeaderMap,
    pub(crate) message: ExportTraceServiceRequest,
    pub(crate) accepted: bool,
}

type Rule = dyn Fn(&ExportTraceServiceRequest) -> Option<Reply> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Peer {
    pub(crate) address: SocketAddr,
    socket: Arc<Mutex<Option<TcpSocket>>>,
    script: Arc<Mutex<VecDeque<Reply>>>,
    rule: Arc<Rule>,
    calls: Arc<Mutex<Vec<Call>>>,
    hang_up: Arc<Notify>,
}

impl Peer {
    /// Gives these replies, and then accepts everything.
    pub(crate) fn start(script: impl IntoIterator<Item = Reply>) -> Self {
        let peer = Self::down();
        peer.script.lock().extend(script);
        peer.listen(None);
        peer
    }

    /// Holds a port, and refuses connections until it [listens](Self::listen).
    pub(crate) fn down() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        let (address, socket) = (socket.local_addr().unwrap(), Arc::new(Mutex::new(Some(socket))));
        Self {
            address,
            socket,
            script: Arc::default(),
            rule: Arc::new(|_| None),
            calls: Arc::default(),
            hang_up: Arc::default(),
        }
    }

    /// Has it accept only the messages to which `rule` gives no other reply.
    pub(crate) fn refusing(
        self,
        rule: impl Fn(&ExportTraceServiceRequest) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        Self { rule: Arc::new(rule), ..self }
    }

    pub(crate) fn listen(&self, tls: Option<TlsAcceptor>) {
        let (listener, peer) = (self.socket.lock().take().unwrap().listen(16).unwrap(), self.clone());
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                match &tls {
                    Some(tls) => drop(tls.accept(stream).await.map(|stream| tokio::spawn(peer.clone().serve(stream)))),
                    None => drop(tokio::spawn(peer.clone().serve(stream))),
                }
            }
        });
    }

    pub(crate) fn calls(&self) -> Vec<Call> {
        self.calls.lock().clone()
    }

    /// The runs in the calls that it accepted.
    pub(crate) fn runs(&self) -> Vec<Run> {
        let accepted = self.calls().into_iter().filter(|call| call.accepted);
        let lines: String = accepted.map(|call| serde_json::to_string(&call.message).unwrap() + "\n").collect();
        Runs::read(lines.as_bytes()).unwrap().all().unwrap()
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let grpc = TraceServiceServer::new(self.clone()).accept_compressed(CompressionEncoding::Gzip);
        let routes = Router::new()
            .route_service("/opentelemetry.proto.collector.trace.v1.TraceService/Export", grpc)
            .fallback(over_http)
            .layer(DefaultBodyLimit::disable())
            .with_state(self.clone());
        let server = auto::Builder::new(TokioExecutor::new());
        tokio::select! {
            _ = server.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes)) => {}
            () = self.hang_up.notified() => {}
        }
    }

    async fn answer(
        &self,
        uri: String,
        headers: HeaderMap,
        message: ExportTraceServiceRequest,
    ) -> Result<ExportTraceServiceResponse, Reply> {
        let reply = self.script.lock().pop_front().or_else(|| (self.rule)(&message));
        self.calls.lock().push(Call { uri, headers, message, accepted: reply.is_none() });
        match reply {
            None => Ok(ExportTraceServiceResponse::default()),
            Some(Reply::Partial(rejected_spans)) => {
                let partial = ExportTracePartialSuccess { rejected_spans, error_message: "too old".to_owned() };
                Ok(ExportTraceServiceResponse { partial_success: Some(partial) })
            }
            Some(Reply::Stall) => std::future::pending().await,
            Some(Reply::HangUp) => {
                self.hang_up.notify_waiters();
                std::future::pending().await
            }
            Some(refusal) => Err(refusal),
        }
    }
}

async fn over_http(State(peer): State<Peer>, uri: Uri, headers: HeaderMap, body: Bytes) -> Response {
    let mut plain = body.to_vec();
    if headers.contains_key("content-encoding") {
        plain.clear();
        flate2::read::GzDecoder::new(&*body).read_to_end(&mut plain).unwrap();
    }
    let is_json = headers["content-type"] == "application/json";
    let message = if is_json { serde_json::from_slice(&plain).unwrap() } else { Message::decode(&*plain).unwrap() };
    match peer.answer(uri.to_string(), headers, message).await {
        Ok(response) if is_json => axum::Json(response).into_response(),
        Err(Reply::Page(status, content_type, body)) => {
            (StatusCode::from_u16(status).unwrap(), [("content-type", content_type)], body).into_response()
        }
        Ok(response) => response.encode_to_vec().into_response(),
        Err(Reply::Http(status)) => StatusCode::from_u16(status).unwrap().into_response(),
        Err(Reply::RetryAfter(seconds)) => {
            (StatusCode::TOO_MANY_REQUESTS, [("retry-after", seconds.to_string())]).into_response()
        }
        Err(other) => panic!("{other:?} is no reply for HTTP"),
    }
}

#[tonic::async_trait]
impl TraceService for Peer {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        let (metadata, _, message) = request.into_parts();
        match self.answer(String::new(), metadata.into_headers(), message).await {
            Ok(response) => Ok(response.into()),
            Err(Reply::Grpc(status)) => Err(status),
            Err(other) => panic!("{other:?} is no reply for gRPC"),
        }
    }
}
