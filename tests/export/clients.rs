//! OTLP through a client of the user's: as the recorder's own, and under opentelemetry-otlp's exporter.

use bytes::Bytes;
use http::{HeaderValue, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use opentelemetry_http::{HttpClient, HttpError};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};

use crate::peer::{Peer, Reply};
use crate::support::{GRPC, HTTP, JSON, builder, fail, otlp, replay_all, settled};

/// Adds a header that depends on the body.
#[derive(Debug)]
struct Signing;

#[async_trait::async_trait]
impl HttpClient for Signing {
    async fn send_bytes(&self, mut request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let signature = HeaderValue::from(request.body().len());
        request.headers_mut().insert("x-signature", signature);
        let response = Client::builder(TokioExecutor::new()).build_http().request(request.map(Full::new)).await?;
        let (head, body) = response.into_parts();
        Ok(Response::from_parts(head, body.collect().await?.to_bytes()))
    }
}

#[tokio::test]
async fn a_client_of_the_users_sends_each_attempt() {
    for protocol in [HTTP, JSON] {
        let peer = Peer::start([Reply::HangUp]);
        let variables = [("OTEL_EXPORTER_OTLP_HEADERS", "x-team=shop"), ("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")];
        let recorder = otlp(protocol, peer.address, &variables).http_client(Signing).from_env().unwrap();
        fail(&recorder, 5000).await;
        recorder.shutdown().await.unwrap();
        let headers = peer.calls().pop().unwrap().headers;
        assert_eq!((&headers["x-signature"], headers["x-team"].as_bytes()), (&headers["content-length"], &b"shop"[..]));
        assert_eq!((peer.runs().len(), settled(&recorder, 1).exported), (1, 1));
        replay_all(&peer.runs());
    }
}

#[tokio::test]
async fn grpc_refuses_a_client_that_it_would_not_use() {
    let error = otlp(GRPC, Peer::start([]).address, &[]).http_client(Signing).from_env().unwrap_err();
    assert!(error.to_string().contains("gRPC cannot go through `http_client`"), "{error}");
}

#[tokio::test]
async fn an_exporter_of_opentelemetry_otlp_is_a_destination() {
    for protocol in [Protocol::HttpBinary, Protocol::HttpJson] {
        let peer = Peer::start([]);
        let exporter = SpanExporter::builder().with_http().with_protocol(protocol).with_http_client(Signing);
        let exporter = exporter.with_endpoint(format!("http://{}/v1/traces", peer.address)).build().unwrap();
        let recorder = builder(&[]).exporter(exporter).unwrap();
        fail(&recorder, 5000).await;
        recorder.shutdown().await.unwrap();
        assert_eq!(peer.runs().len(), 1);
        replay_all(&peer.runs());
    }
}
