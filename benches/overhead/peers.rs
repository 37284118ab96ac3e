//! The floor and the other tracers. Each makes the span tree that a recording has, with the same values as JSON.
//!
//! The attributes that tie a run together are constants of the real size, which the peers carry and need not work out.
//! They redact nothing, and so have no list of what was redacted.

use std::hint::black_box;
use std::sync::OnceLock;

use bytes::Bytes;
use fastrace::future::FutureExt as _;
use fastrace::local::LocalSpan;
use http_body_util::{BodyExt, Full};
use opentelemetry::trace::{FutureExt as _, SpanKind, TraceContextExt, Tracer};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::trace::SdkTracer;
use serde::Serialize;
use serde_json::value::RawValue;
use tracing::Instrument;
use tracing::field::Empty;

use crate::workload::{Calls, Request, Response, Rows, Workload};

const RUN: &str = "eba271c46c9b9755";
const PATH: &str = "3";
const STEP_ORDER: &str = "command output 46:9 6/4/3 7/5/4";
const RUN_ORDER: &str = "request response 8 at 1798912345678901";

const STEP_TEXTS: [(&str, &str); 3] = [("replay.run", RUN), ("replay.order", STEP_ORDER), ("replay.path", PATH)];
const HTTP_TEXTS: [(&str, &str); 5] = [
    ("http.request.method", "POST"),
    ("url.path", "/checkout"),
    ("url.scheme", "http"),
    ("server.address", "shop.example"),
    ("user_agent.original", "curl/8.9.1"),
];
const RUN_TEXTS: [(&str, &str); 4] =
    [("replay.checksum", RUN), ("replay.flow", "POST"), ("replay.outcome", "ok"), ("replay.order", RUN_ORDER)];
const RUN_NUMBERS: [(&str, i64); 2] = [("replay.format", 1), ("replay.steps", 5)];

/// How a system wraps each request. `handle` gives the response with its JSON.
pub(crate) trait Peer: Calls {
    async fn request(input: String, handle: impl Future<Output = (Response, String)>) -> Response;
}

#[derive(Serialize)]
struct Message<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<(&'a str, &'a str)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    headers: Vec<(&'a str, &'a str)>,
    body: &'a RawValue,
}

fn message(line: Option<(&str, &str)>, status: Option<u16>, headers: &http::HeaderMap, body: &Bytes) -> String {
    let headers = headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap())).collect();
    json(&Message { line, status, headers, body: serde_json::from_slice(body).unwrap() })
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap()
}

fn args(id: u64) -> String {
    #[derive(Serialize)]
    struct Args {
        id: u64,
    }
    json(&Args { id })
}

pub(crate) async fn serve<P: Peer>(workload: &Workload, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let input = message(Some((head.method.as_str(), head.uri.path())), None, &head.headers, &body);
    let handle = async {
        let Ok(response) = workload.handle::<P, _>(Request::from_parts(head, Full::new(body))).await;
        let (head, body) = response.into_parts();
        let body = body.collect().await.unwrap().to_bytes();
        let output = message(None, Some(head.status.as_u16()), &head.headers, &body);
        (Response::from_parts(head, Full::new(body)), output)
    };
    P::request(input, handle).await
}

/// Serializes the values, and drops them.
pub(crate) struct Floor;

impl Calls for Floor {
    async fn call<F: Future<Output = Rows>>(id: u64, fetch: impl FnOnce() -> F) -> Rows {
        black_box(args(id));
        fetch().await.inspect(|rows| drop(black_box(json(rows))))
    }
}

impl Peer for Floor {
    async fn request(input: String, handle: impl Future<Output = (Response, String)>) -> Response {
        black_box(input);
        black_box(handle.await).0
    }
}

pub(crate) struct Tracing;

impl Calls for Tracing {
    async fn call<F: Future<Output = Rows>>(id: u64, fetch: impl FnOnce() -> F) -> Rows {
        let span = tracing::info_span!(
            "fetch_rows",
            replay.run = RUN,
            replay.order = STEP_ORDER,
            replay.path = PATH,
            replay.args = args(id),
            replay.output = Empty
        );
        let rows = fetch().instrument(span.clone()).await;
        rows.inspect(|rows| _ = span.record("replay.output", json(rows)))
    }
}

impl Peer for Tracing {
    async fn request(input: String, handle: impl Future<Output = (Response, String)>) -> Response {
        let span = tracing::info_span!(
            "POST",
            otel.kind = "server",
            http.request.method = "POST",
            url.path = "/checkout",
            url.scheme = "http",
            server.address = "shop.example",
            user_agent.original = "curl/8.9.1",
            http.response.status_code = Empty,
            replay.format = 1,
            replay.steps = 5,
            replay.checksum = RUN,
            replay.flow = "POST",
            replay.outcome = "ok",
            replay.order = RUN_ORDER,
            replay.input = input,
            replay.output = Empty,
        );
        let (response, output) = handle.instrument(span.clone()).await;
        span.record("http.response.status_code", i64::from(response.status().as_u16())).record("replay.output", output);
        response
    }
}

pub(crate) static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Without `WHOLE`, it carries only the values and the HTTP attributes.
pub(crate) struct Sdk<const WHOLE: bool>;

fn attribute<V: Into<opentelemetry::Value>>((key, value): (&'static str, V)) -> KeyValue {
    KeyValue::new(key, value)
}

impl<const WHOLE: bool> Calls for Sdk<WHOLE> {
    async fn call<F: Future<Output = Rows>>(id: u64, fetch: impl FnOnce() -> F) -> Rows {
        let tracer = TRACER.get().unwrap();
        let ties = STEP_TEXTS.into_iter().take(if WHOLE { 3 } else { 0 }).map(attribute);
        let attributes = ties.chain([KeyValue::new("replay.args", args(id))]);
        let span = tracer.span_builder("fetch_rows").with_attributes(attributes).start(tracer);
        let context = Context::current_with_span(span);
        let rows = fetch().with_context(context.clone()).await;
        rows.inspect(|rows| context.span().set_attribute(KeyValue::new("replay.output", json(rows))))
    }
}

impl<const WHOLE: bool> Peer for Sdk<WHOLE> {
    async fn request(input: String, handle: impl Future<Output = (Response, String)>) -> Response {
        let tracer = TRACER.get().unwrap();
        let ties = RUN_TEXTS.into_iter().map(attribute).chain(RUN_NUMBERS.into_iter().map(attribute));
        let attributes = HTTP_TEXTS.into_iter().map(attribute).chain(ties.take(if WHOLE { 6 } else { 0 }));
        let attributes = attributes.chain([KeyValue::new("replay.input", input)]);
        let span = tracer.span_builder("POST").with_kind(SpanKind::Server).with_attributes(attributes).start(tracer);
        let context = Context::current_with_span(span);
        let (response, output) = handle.with_context(context.clone()).await;
        let status = KeyValue::new("http.response.status_code", i64::from(response.status().as_u16()));
        context.span().set_attributes([status, KeyValue::new("replay.output", output)]);
        response
    }
}

pub(crate) struct Fastrace;

impl Calls for Fastrace {
    async fn call<F: Future<Output = Rows>>(id: u64, fetch: impl FnOnce() -> F) -> Rows {
        let span = fastrace::Span::enter_with_local_parent("fetch_rows")
            .with_properties(|| STEP_TEXTS)
            .with_property(|| ("replay.args", args(id)));
        let fetch = async { fetch().await.inspect(|rows| LocalSpan::add_property(|| ("replay.output", json(rows)))) };
        fetch.in_span(span).await
    }
}

impl Peer for Fastrace {
    async fn request(input: String, handle: impl Future<Output = (Response, String)>) -> Response {
        let others = [("span.kind", "server"), ("replay.format", "1"), ("replay.steps", "5")];
        let span = fastrace::Span::root("POST", fastrace::collector::SpanContext::random())
            .with_properties(|| HTTP_TEXTS.into_iter().chain(RUN_TEXTS).chain(others))
            .with_property(|| ("replay.input", input));
        let handle = async {
            let (response, output) = handle.await;
            let status = response.status().as_str().to_owned();
            LocalSpan::add_properties(|| [("http.response.status_code", status), ("replay.output", output)]);
            response
        };
        handle.in_span(span).await
    }
}
