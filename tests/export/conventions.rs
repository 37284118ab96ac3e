//! What trace viewers see: span kinds, statuses and OpenTelemetry's attributes.

use axum::Router;
use axum::body::Body;
use http::{Request, Response};
use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanKind, Status};
use opentelemetry_sdk::trace::SpanData;
use tower::{Layer, ServiceExt, service_fn};
use tower_replay::run::Convention;
use tower_replay::{ClientLayer, Fault, Recorder, Sampler, StoredError, command};

use crate::support::builder;

fn attributes(span: &SpanData) -> String {
    let conventional = span.attributes.iter().filter(|pair| !pair.key.as_str().starts_with("replay."));
    conventional.map(|pair| format!("{}={}", pair.key, pair.value)).collect::<Vec<_>>().join(" ")
}

#[tokio::test]
async fn a_server_span_names_its_host_and_its_client_and_joins_the_tracestate_headers() {
    let recorder = Recorder::in_memory();
    let request = Request::get("/")
        .header("host", "shop.example:8080")
        .header("user-agent", "curl/8.5.0")
        .header("traceparent", "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01")
        .header("tracestate", "a=1, b=2")
        .header("tracestate", "")
        .header("tracestate", "c=3");
    let app = Router::new().fallback(async || ()).layer(recorder.layer());
    drop(app.oneshot(request.body(Body::empty()).unwrap()).await.unwrap());
    let span = &recorder.spans().await[0];
    let expected = "server.address=shop.example server.port=8080 user_agent.original=curl/8.5.0";
    assert!(attributes(span).contains(expected), "{}", attributes(span));
    assert_eq!(span.span_context.trace_state().header(), "a=1,b=2,c=3");
}

#[tokio::test]
async fn an_outgoing_call_is_a_client_span_that_shows_no_secret() {
    const KEY: &str = "q8Zr41LmVx07TbN5cYw2";
    let recorder = Recorder::in_memory();
    let flow = async |status: u16| {
        let upstream = service_fn(move |_| {
            std::future::ready(Response::builder().status(status).body(Body::empty()).map_err(Fault::of))
        });
        let request = Request::get(format!("https://me:hunter2@pay.example/charge?api_key={KEY}"));
        ClientLayer::new().layer(upstream).oneshot(request.body(Body::empty()).unwrap()).await.map(drop)
    };
    for status in [200, 404, 0] {
        _ = recorder.run("pay", status, flow).await;
    }
    let spans = recorder.spans().await;
    let calls: Vec<_> = spans.iter().filter(|span| span.span_kind == SpanKind::Client).collect();
    let [fine, missing, broken] = calls[..] else { panic!("{spans:?}") };
    let start = "http.request.method=GET server.address=pay.example server.port=443 \
                 url.full=https://REDACTED:REDACTED@pay.example/charge?api_key=";
    for (span, end, is_error) in [
        (fine, " http.response.status_code=200", false),
        (missing, " http.response.status_code=404 error.type=404", true),
        (broken, " error.type=http::error::Error", true),
    ] {
        let text = attributes(span);
        assert!(text.starts_with(start) && text.ends_with(end) && !text.contains(KEY), "{text}");
        assert_eq!(span.status != Status::Unset, is_error, "{text}");
    }
}

#[tokio::test]
async fn a_convention_sees_redacted_values_and_cannot_cost_the_run() {
    static QUEUE: Convention = Convention::new(SpanKind::Producer, |call, attributes| {
        attributes.push(KeyValue::new("messaging.message.body", call.args.unwrap().as_str().to_owned()));
        panic!("a bug");
    });
    let recorder = Recorder::in_memory();
    let send = |()| command("send").secret_arg("code", "q8Zr41LmVx07").convention(&QUEUE);
    recorder.run("notify", (), |()| send(()).run(|| async { Ok::<_, Fault>(()) })).await.unwrap();
    let (span, run) = (&recorder.spans().await[0], &recorder.runs().await.unwrap()[0]);
    assert_eq!(span.span_kind, SpanKind::Producer);
    assert_eq!(attributes(span), format!("messaging.message.body={}", run.steps[0].args.as_ref().unwrap().as_str()));
    assert!(!attributes(span).contains("q8Zr41LmVx07"));
}

#[derive(Debug, thiserror::Error, StoredError)]
enum CacheError {
    #[error("not cached")]
    #[stored(expected)]
    Miss,
    #[error("the query failed")]
    Query(#[from] sqlx::Error),
    #[error(transparent)]
    Other(Fault),
}

#[tokio::test]
async fn an_expected_error_is_no_reason_to_keep_a_run_and_no_error_in_its_span() {
    let errors: [(fn() -> CacheError, bool); 4] = [
        (|| CacheError::Miss, true),
        (|| sqlx::Error::RowNotFound.into(), true),
        (|| sqlx::Error::PoolTimedOut.into(), false),
        (|| CacheError::Other(Fault::new("down")), false),
    ];
    for (error, is_expected) in errors {
        let read = async |()| Ok::<_, Fault>(command("read").run(|| async { Err(error()) }).await.unwrap_or(0));
        let (failures_only, all) = (builder(&[]).sampler(Sampler::off()).in_memory(), Recorder::in_memory());
        failures_only.run("count", (), read).await.unwrap();
        all.run("count", (), read).await.unwrap();
        assert_eq!(failures_only.spans().await.is_empty(), is_expected, "{}", error());
        assert_eq!(all.spans().await[0].status == Status::Unset, is_expected, "{}", error());
        assert_eq!(Fault::from_value(&error().to_fault().to_value()).unwrap(), error().to_fault());
    }
}
