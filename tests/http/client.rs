//! Outgoing calls through a tower client.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Body;
use axum::extract::Path;
use axum::response::Html;
use axum::{Router, routing};
use http::{HeaderMap, HeaderName, Request, Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tower::{BoxError, Layer, ServiceExt};
use tower_replay::http::ClientBody;
use tower_replay::{ClientLayer, DivergenceKind, Limits, Recorder, Replay, Retry, Run, command};

use crate::support::*;

async fn send_with(layer: ClientLayer, request: Request<Body>) -> Result<Response<ClientBody<Incoming>>, BoxError> {
    layer.layer(legacy::Client::builder(TokioExecutor::new()).build_http()).oneshot(request).await
}

async fn send(request: Request<Body>) -> Result<Response<ClientBody<Incoming>>, BoxError> {
    send_with(ClientLayer::new(), request).await
}

async fn text(request: Request<Body>) -> Result<String, BoxError> {
    Ok(String::from_utf8(send(request).await?.collect().await?.to_bytes().into())?)
}

/// Records a job whose input is the upstream's URL.
async fn record_job<Fut>(recorder: Recorder, address: SocketAddr, job: impl FnOnce(String) -> Fut) -> (String, Run)
where
    Fut: Future<Output = Result<String, BoxError>>,
{
    let result = soon(recorder.run("job", format!("http://{address}"), job)).await;
    (result.unwrap_or_else(|error| error.to_string()), only_run(&recorder).await)
}

pub(crate) fn upstream() -> Router {
    let slow = || async { tokio::time::sleep(Duration::from_secs(600)).await };
    let parent =
        |headers: HeaderMap| async move { format!("{:?} {:?}", headers.get("traceparent"), headers.get("tracestate")) };
    Router::new()
        .route(
            "/echo",
            routing::post(|body: Body| async {
                body.collect().await.unwrap().to_bytes().to_vec().escape_ascii().to_string()
            }),
        )
        .route("/size/{size}", routing::get(|Path(size): Path<usize>| async move { "x".repeat(size) }))
        .route("/chunked", routing::get(|| async { frames([data("one "), data("two")]) }))
        .route(
            "/page",
            routing::get(|| async {
                (StatusCode::BAD_GATEWAY, [("content-encoding", "br")], Html("<h1>Bad gateway</h1>"))
            }),
        )
        .route("/moved", routing::post(|| async { axum::response::Redirect::temporary("/echo") }))
        .route("/slow", routing::get(slow))
        .route("/parent", routing::get(parent))
}

/// A port of the test's own that is bound but not listening, so that it refuses connections.
pub(crate) fn refusing_port() -> (tokio::net::TcpSocket, SocketAddr) {
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

#[tokio::test]
async fn a_call_is_a_command_whose_request_is_compared() {
    async fn job(url: String, total: u32) -> Result<String, BoxError> {
        let sent = text(post(&format!("{url}/echo"), format!("[{total}]"))).await?;
        Ok(sent + &text(get(&format!("{url}/chunked"))).await?)
    }
    let (live, run) = record_job(Recorder::in_memory(), serve(upstream()).await, |url| job(url, 40)).await;
    assert_eq!((&*live, steps(&run)), ("[40]one two", vec!["POST 127.0.0.1", "GET 127.0.0.1"]));
    assert_eq!(Replay::of(&run).job(|url| job(url, 40)).unwrap().into_output().unwrap(), live);
    assert!(
        report(Replay::of(&run).job(|url| job(url, 0)), DivergenceKind::Arguments).contains("request.body.json[0]")
    );

    let answer = json!({ "status": 200, "headers": [], "body": { "text": "three" } });
    let changed = Replay::of(&run).after_change().answer("GET 127.0.0.1", answer).job(|url| job(url, 40));
    assert_eq!(changed.unwrap().into_output().unwrap(), "[40]three");
}

#[tokio::test]
async fn two_recorded_services_share_a_trace_and_each_replays_alone() {
    fn stock() -> Router {
        Router::new().route("/stock", routing::get(|| async { echo("count", 7).await.to_string() }))
    }
    fn shop(stock: SocketAddr) -> Router {
        let handler = move || async move { text(get(&format!("http://{stock}/stock"))).await.unwrap() + " left" };
        Router::new().route("/item", routing::get(handler))
    }
    let back = Server::of(stock(), Version::HTTP_11).await;
    let address = back.address;
    let front = Server::of(shop(address), Version::HTTP_2).await;
    front.fetch(get("/item")).await;

    let (caller, callee) = (front.run().await, back.run().await);
    assert_eq!((callee.trace_id, callee.parent.as_ref().unwrap().span_id), (caller.trace_id, caller.steps[0].span_id));
    assert_eq!(Replay::of(&caller).service(move || shop(address)).unwrap().text(), "7 left");
    assert_eq!(Replay::of(&callee).service(stock).unwrap().text(), "7");
    runs(&back.recorder, 1).await;
}

#[tokio::test]
async fn outside_a_run_nothing_is_added_and_inside_a_command_only_the_parent() {
    let address = serve(upstream()).await;
    assert_eq!(text(get(&format!("http://{address}/parent"))).await.unwrap(), "None None");

    let job = |url| async move { command("ask").run(|| text(get(&format!("{url}/parent")))).await };
    let (live, run) = record_job(Recorder::in_memory(), address, job).await;
    assert_eq!(live, format!(r#"Some("00-{}-{:016x}-01") None"#, run.trace_id, run.steps[0].span_id));
    assert_eq!(steps(&run), ["ask"]);
}

#[tokio::test]
async fn secrets_are_redacted_and_volatile_headers_are_not_compared() {
    async fn job(url: String, key: &str) -> Result<String, BoxError> {
        let request = Request::get(format!("{url}/size/1"))
            .header("authorization", format!("Bearer {key}"))
            .header("x-request-id", fastrand::u64(..))
            .header("x-nonce-of-ours", fastrand::u64(..));
        let layer = ClientLayer::new().name("gateway").ignore_header(HeaderName::from_static("x-nonce-of-ours"));
        Ok(send_with(layer, empty(request)).await?.status().to_string())
    }
    let recorder = Recorder::in_memory();
    let (_, run) = record_job(recorder.clone(), serve(upstream()).await, |url| job(url, "Qx7Lm2Vb9Kp4")).await;
    assert!(!format!("{:?}", recorder.spans().await).contains("Qx7Lm2Vb9Kp4"));
    assert_eq!(Replay::of(&run).dummy("dummy").job(|url| job(url, "dummy")).unwrap().commands(), ["gateway"]);
}

#[tokio::test]
async fn an_error_is_the_clients_own_live_and_is_retried_alike_everywhere() {
    async fn job(url: String) -> Result<String, BoxError> {
        let attempts = Mutex::new(0);
        let attempt = || {
            *attempts.lock().unwrap() += 1;
            text(get(&url))
        };
        let error = Retry::times(1).run(attempt).await.unwrap_err();
        Ok(format!("{}: {error}: {}", attempts.lock().unwrap(), error.source().unwrap()))
    }
    let (_socket, address) = refusing_port();
    let error = send(get(&format!("http://{address}"))).await.unwrap_err();
    assert!(error.downcast_ref::<legacy::Error>().unwrap().is_connect());

    let (live, run) = record_job(Recorder::in_memory(), address, job).await;
    assert!(live.starts_with("2: "), "{live}");
    assert_eq!(job(format!("http://{address}")).await.unwrap(), live);
    assert_eq!(Replay::of(&run).job(job).unwrap().into_output().unwrap(), live);
}

#[tokio::test]
async fn a_withheld_response_body_stops_only_a_replay_that_reads_it() {
    let status = |url| async move { Ok::<_, BoxError>(send(get(&format!("{url}/page"))).await?.status().to_string()) };
    let (_, run) = record_job(Recorder::in_memory(), serve(upstream()).await, status).await;
    assert_eq!(Replay::of(&run).job(status).unwrap().into_output().unwrap(), "502 Bad Gateway");
    Replay::of(&run).after_change().job(status).unwrap();
    let reading = Replay::of(&run).job(|url: String| text(get(&format!("{url}/page"))));
    assert!(report(reading, DivergenceKind::Omitted).contains("the response body of `GET 127.0.0.1`"));
}

#[tokio::test]
async fn a_response_past_the_limit_arrives_whole_and_is_marked() {
    let address = serve(upstream()).await;
    for (size, is_kept) in [(700, true), (990, false), (300_000, false)] {
        let job = move |url| async move {
            Ok::<_, BoxError>(text(get(&format!("{url}/size/{size}"))).await?.len().to_string())
        };
        let recorder = Recorder::builder().limits(Limits::new().value_bytes(1000)).in_memory();
        let (live, run) = record_job(recorder, address, job).await;
        assert_eq!((live, run.omitted.is_empty()), (size.to_string(), is_kept));
        match Replay::of(&run).job(job) {
            Ok(_) => assert!(is_kept),
            failed => assert!(!is_kept && report(failed, DivergenceKind::Omitted).contains("1000 bytes")),
        }
    }
}

#[tokio::test]
async fn a_streamed_or_withheld_request_body_is_sent_and_is_unchecked() {
    let address = serve(upstream()).await;
    let bodies = [(|| frames([data("a"), data("b")])) as fn() -> Body, || vec![0xff_u8].into()];
    for (body, echoed) in bodies.into_iter().zip(["ab", r"\xff"]) {
        let job = move |url: String| text(post(&format!("{url}/echo"), body()));
        let (live, run) = record_job(Recorder::in_memory(), address, job).await;
        assert_eq!(live, echoed);
        report(Replay::of(&run).job(job), DivergenceKind::Unchecked);
        Replay::of(&run).ignore("request.body").job(job).unwrap();
        report(
            Replay::of(&run).job(move |url: String| text(post(&format!("{url}/other"), body()))),
            DivergenceKind::Arguments,
        );
    }
}

#[tokio::test]
async fn an_endless_response_keeps_flowing() {
    let cases = [("text/event-stream", 600_000, "it is a stream"), ("application/json", 20, "buffer_for")];
    for (content_type, patience, reason) in cases {
        let (sender, body) = fed();
        let body = Arc::new(Mutex::new(Some(body)));
        let feed = move || async move { ([("content-type", content_type)], body.lock().unwrap().take().unwrap()) };
        let address = serve(Router::new().route("/", routing::get(feed))).await;
        sender.send(Ok(data("one"))).unwrap();
        let job = |url: String| async move {
            let layer = ClientLayer::new().buffer_for(Duration::from_millis(patience));
            let mut body = send_with(layer, get(&url)).await?.into_body();
            let first = next_data(&mut body).await;
            sender.send(Ok(data("two")))?;
            Ok(format!("{first:?} {:?}", next_data(&mut body).await))
        };
        let (live, run) = record_job(Recorder::in_memory(), address, job).await;
        assert_eq!(live, r#"b"one" b"two""#);
        assert!(run.omitted[0].reason.contains(reason), "{:?}", run.omitted);
    }
}

#[tokio::test]
async fn an_upgrade_works_live_and_its_replay_says_why_it_cannot() {
    async fn job(url: String) -> Result<String, BoxError> {
        let response = send(empty(Request::get(url).header("connection", "upgrade").header("upgrade", "raw"))).await?;
        let mut greeting = String::new();
        TokioIo::new(hyper::upgrade::on(response).await?).read_to_string(&mut greeting).await?;
        Ok(greeting)
    }
    let greet = |request: Request<Body>| async {
        tokio::spawn(async { TokioIo::new(hyper::upgrade::on(request).await.unwrap()).write_all(b"hello").await });
        (StatusCode::SWITCHING_PROTOCOLS, [("connection", "upgrade"), ("upgrade", "raw")])
    };
    let (live, run) =
        record_job(Recorder::in_memory(), serve(Router::new().route("/", routing::get(greet))).await, job).await;
    assert_eq!(live, "hello");
    assert!(report(Replay::of(&run).job(job), DivergenceKind::Omitted).contains("the connection was upgraded"));
}
