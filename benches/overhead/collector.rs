//! A collector on loopback, in the process that gives the turns. Its own time is nobody's.

use std::convert::Infallible;
use std::io::Read;
use std::net::TcpListener;
use std::sync::atomic::Ordering::Relaxed;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::serve::ListenerExt;
use flate2::read::GzDecoder;
use http::{HeaderMap, Request, Response, Version};
use http_body_util::{BodyExt, Full};

use crate::sink;

/// Starts it, and gives its URL.
pub(crate) fn start() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let serve = async {
        let listener =
            tokio::net::TcpListener::from_std(listener).unwrap().tap_io(|tcp| tcp.set_nodelay(true).unwrap());
        axum::serve(listener, Router::new().fallback(receive)).await
    };
    std::thread::spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve));
    url
}

async fn receive(request: Request<Body>) -> Response<Body> {
    let is_grpc = request.version() == Version::HTTP_2;
    let body = request.into_body().collect().await.unwrap().to_bytes();
    sink::BYTES.fetch_add(body.len() as u64, Relaxed);
    let (message, mut unpacked) = (&body[if is_grpc { 5 } else { 0 }..], Vec::new());
    sink::receive(if GzDecoder::new(message).read_to_end(&mut unpacked).is_ok() { &unpacked } else { message });
    if !is_grpc {
        return Response::default();
    }
    let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
    let empty = Full::new(Bytes::from_static(&[0; 5])).with_trailers(async { Some(Ok::<_, Infallible>(trailers)) });
    Response::builder().header("content-type", "application/grpc").body(Body::new(empty)).unwrap()
}
