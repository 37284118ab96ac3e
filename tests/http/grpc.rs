//! A tonic server.

use std::convert::Infallible;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tonic::server::NamedService;
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};
use tonic::{Code, Request, Response, Status};
use tonic_prost::ProstCodec;
use tower::{Service, service_fn};
use tower_replay::run::Outcome;
use tower_replay::{Recorder, Redaction, Replay};

use crate::support::{echo, listen, places, runs};

/// What tonic generates for `rpc Stock(UInt64Value) returns (UInt64Value)`.
#[derive(Clone)]
struct Warehouse {
    reserve: u64,
}

impl NamedService for Warehouse {
    const NAME: &str = "shop.Warehouse";
}

impl Service<http::Request<tonic::body::Body>> for Warehouse {
    type Response = http::Response<tonic::body::Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: http::Request<tonic::body::Body>) -> Self::Future {
        let reserve = self.reserve;
        let stock = service_fn(move |request: Request<u64>| async move {
            match echo("count", request.into_inner()).await {
                1 => Err(Status::not_found("no such item")),
                2 => Err(Status::internal("the ledger is off")),
                count => Ok(Response::new(count - reserve)),
            }
        });
        Box::pin(async move { Ok(tonic::server::Grpc::new(ProstCodec::default()).unary(stock, request).await) })
    }
}

#[tokio::test]
async fn grpc_calls_are_recorded_by_their_status_and_replay() {
    let recorder = Recorder::builder().redaction(Redaction::new().keep_bodies_of_type("application/grpc")).in_memory();
    let (listener, address) = listen().await;
    let server = Server::builder().layer(recorder.layer()).add_service(Warehouse { reserve: 1 });
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));

    let channel = Endpoint::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap();
    let (mut client, mut answers) = (tonic::client::Grpc::new(channel), Vec::new());
    for item in [1_u64, 2, 10] {
        client.ready().await.unwrap();
        let answer = client.unary(Request::new(item), "/shop.Warehouse/Stock".parse().unwrap(), ProstCodec::default());
        answers.push(answer.await.map(Response::<u64>::into_inner).map_err(|status| status.code()));
    }
    assert_eq!(answers, [Err(Code::NotFound), Err(Code::Internal), Ok(9)]);

    let runs = runs(&recorder, 3).await;
    for (run, outcome) in runs.iter().zip([Outcome::Ok, Outcome::Failure, Outcome::Ok]) {
        assert_eq!(Replay::of(run).service(|| Routes::new(Warehouse { reserve: 1 })).unwrap().outcome(), outcome);
    }
    assert_eq!(places(Replay::of(&runs[2]).service(|| Routes::new(Warehouse { reserve: 2 }))), ["body"]);
}
