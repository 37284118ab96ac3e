//! A gRPC service on tonic. Protobuf cannot be inspected for secrets, so its bodies are recorded only on request.

use anyhow::ensure;
use http::uri::PathAndQuery;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePool, SqlitePoolOptions};
use tonic::service::Routes;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status};
use tonic_prost::ProstCodec;
use tower_replay::{Recorder, Redaction, Replay, command};

use self::proto::{COUNT, CountReply, CountRequest, StockServer};

#[derive(Clone)]
struct Stock(SqlitePool);

impl Stock {
    async fn count(&self, request: Request<CountRequest>) -> Result<Response<CountReply>, Status> {
        match self.fetch_count(&request.get_ref().sku).await {
            Ok(count) => Ok(Response::new(CountReply { count })),
            Err(sqlx::Error::RowNotFound) => Err(Status::not_found("there is no such item")),
            Err(_) => Err(Status::internal("the database failed")),
        }
    }

    #[command]
    async fn fetch_count(&self, sku: &str) -> sqlx::Result<i64> {
        sqlx::query_scalar("SELECT count FROM stock WHERE sku = ?").bind(sku).fetch_one(&self.0).await
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let pool = SqlitePoolOptions::new().max_connections(1).connect("sqlite::memory:").await?;
    sqlx::query("CREATE TABLE stock AS SELECT 'kettle' AS sku, 12 AS count").execute(&pool).await?;

    // These messages hold no secrets. For those that do, give their descriptors to `protobuf_descriptors` instead.
    let redaction = Redaction::new().keep_bodies_of_type("application/grpc*");
    let recorder = Recorder::builder().redaction(redaction).in_memory();
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let url = format!("http://{}", incoming.local_addr()?);
    let router = Server::builder().layer(recorder.layer()).add_service(StockServer(Stock(pool.clone())));
    let server = tokio::spawn(router.serve_with_incoming(incoming));

    let channel = Channel::from_shared(url)?.connect().await?;
    ensure!(count(&channel, "kettle").await? == 12, "the kettles were miscounted");
    ensure!(count(&channel, "yacht").await.is_err_and(|status| status.code() == Code::NotFound), "a yacht was found");
    pool.close().await;
    ensure!(count(&channel, "kettle").await.is_err_and(|status| status.code() == Code::Internal), "no call failed");
    server.abort();
    recorder.shutdown().await?;

    // A strict replay compares the reply's bytes and the `grpc-status`.
    let offline = || Routes::new(StockServer(Stock(SqlitePool::connect_lazy_with(SqliteConnectOptions::new()))));
    let mut codes = Vec::new();
    for run in recorder.runs().await? {
        ensure!(run.flow == format!("POST {COUNT}"), "the run is named {}", run.flow);
        let replayed = Replay::of(&run).narrate().service(offline)?;
        codes.extend(Status::from_header_map(replayed.trailers().unwrap_or(replayed.headers())).map(|end| end.code()));
    }
    ensure!(codes == [Code::Ok, Code::NotFound, Code::Internal], "the replays ended with {codes:?}");
    Ok(())
}

async fn count(channel: &Channel, sku: &str) -> Result<i64, Status> {
    let mut client = tonic::client::Grpc::new(channel.clone());
    client.ready().await.map_err(|error| Status::from_error(error.into()))?;
    let request = Request::new(CountRequest { sku: sku.to_owned() });
    let reply: Response<CountReply> =
        client.unary(request, PathAndQuery::from_static(COUNT), ProstCodec::default()).await?;
    Ok(reply.into_inner().count)
}

/// Stands in for the code that tonic generates from a `.proto` file. That code needs no change.
mod proto {
    use std::convert::Infallible;
    use std::task::{Context, Poll};

    use futures_util::future::BoxFuture;
    use tonic::Status;
    use tonic::body::Body;
    use tonic::server::{Grpc, NamedService};
    use tonic_prost::ProstCodec;
    use tower::{Service, service_fn};

    pub(super) const COUNT: &str = "/shop.Stock/Count";

    #[derive(Clone, PartialEq, prost::Message)]
    pub(super) struct CountRequest {
        #[prost(string, tag = "1")]
        pub(super) sku: String,
    }

    #[derive(Clone, PartialEq, prost::Message)]
    pub(super) struct CountReply {
        #[prost(int64, tag = "1")]
        pub(super) count: i64,
    }

    #[derive(Clone)]
    pub(super) struct StockServer(pub(super) super::Stock);

    impl NamedService for StockServer {
        const NAME: &str = "shop.Stock";
    }

    impl Service<http::Request<Body>> for StockServer {
        type Response = http::Response<Body>;
        type Error = Infallible;
        type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

        fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
            Poll::Ready(Ok(()))
        }

        fn call(&mut self, request: http::Request<Body>) -> Self::Future {
            let stock = self.0.clone();
            Box::pin(async move {
                Ok(match request.uri().path() {
                    COUNT => {
                        Grpc::new(ProstCodec::default()).unary(service_fn(|call| stock.count(call)), request).await
                    }
                    _ => Status::unimplemented("there is no such method").into_http(),
                })
            })
        }
    }
}

#[test]
fn grpc_calls_replay_with_their_statuses() -> anyhow::Result<()> {
    main()
}
