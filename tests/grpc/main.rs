//! What the layer and a replay do for tonic's servers.

use std::convert::Infallible;

use http::{Request, Response};
use http_body_util::BodyExt;
use tonic::transport::server::TcpConnectInfo;
use tonic::{Code, Status};
use tower::{Layer, ServiceExt, service_fn};
use tower_replay::{Recorder, Replay, Run};

/// Ends the call with `code`, or as invalid if tonic knows no peer.
async fn answer<B>(code: Code, request: Request<B>) -> Result<Response<String>, Infallible> {
    let code = tonic::Request::from_http(request).remote_addr().map_or(Code::InvalidArgument, |_| code);
    Ok(Status::new(code, "").into_http())
}

async fn record(code: Code) -> Run {
    let recorder = Recorder::in_memory();
    let connection = TcpConnectInfo { local_addr: None, remote_addr: "192.0.2.7:4000".parse().ok() };
    let request = Request::post("http://shop/shop.Stock/Count").extension(connection).body(String::new()).unwrap();
    let service = recorder.layer().layer(service_fn(|request| answer(code, request)));
    service.oneshot(request).await.unwrap().collect().await.unwrap();
    recorder.runs().await.unwrap().remove(0)
}

#[tokio::test]
async fn a_grpc_run_is_named_after_a_method_that_the_server_has() {
    assert_eq!(record(Code::Internal).await.flow, "POST /shop.Stock/Count");
    assert_eq!(record(Code::Unimplemented).await.flow, "POST");
    assert_eq!(record(Code::Unauthenticated).await.flow, "POST");
}

#[tokio::test]
async fn tonics_remote_address_is_there_on_replay() {
    let run = record(Code::NotFound).await;
    let replayed = Replay::of(&run).service(|| service_fn(|request| answer(Code::NotFound, request))).unwrap();
    assert_eq!(replayed.header("grpc-status"), Some("5"));
}

#[tokio::test]
async fn narration_gives_the_grpc_status() {
    assert_eq!(record(Code::Internal).await.output.to_string(), "200 OK, grpc-status 13");
}
