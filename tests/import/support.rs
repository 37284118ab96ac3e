//! A run, and the ways that exports write it.

use std::io::Write;
use std::time::{Duration, SystemTime};

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use opentelemetry_proto::tonic::trace::v1::TracesData;
use prost::Message as _;
use serde_json::{Value as Json, json};
use tower_replay::run::http::{Body, Request, Response};
use tower_replay::run::{Answer, Input, Moment, Outcome, Output, RunId, Step, StepKind, TraceId};
use tower_replay::{Fault, LoadError, Run, Runs, Value};

/// The id of the first run. It has a leading zero, hex letters, and both of base64's signs.
pub(crate) const ID: u64 = 0x0bef_fbe3_ffab_cd00;

pub(crate) fn run(number: u64) -> Run {
    let body = Body { bytes: br#"{"cart_id":1}"#.into(), ..Body::default() };
    let request = Request { method: http::Method::POST, uri: "/checkout".to_owned(), body, ..Request::default() };
    let started = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + number);
    let id = ID + 16 * number;
    let mut run = Run::new(TraceId(0xabc), RunId(id), "POST /checkout", started, Input::Request(request));
    (run.service, run.build) = (Some("shop".to_owned()), Some("1.4.2".to_owned()));
    (run.outcome, run.duration) = (Outcome::Failure, Duration::from_micros(900));
    run.output = Output::Response(Response { status: http::StatusCode::BAD_GATEWAY, ..Response::default() });

    let moment = |order| Moment { order, poll: order, at: Duration::from_micros(100 * u64::from(order)) };
    let step = |index: u32, kind, name, path: &str, answer| {
        let mut step = Step::new(id + 1 + u64::from(index), kind, name, moment(2 * index));
        (step.path, step.answer, step.end) = (path.to_owned().into(), answer, moment(2 * index + 3));
        step.place.position = Some(if index == 1 { 1 } else { 0 });
        step
    };
    let cart = Value::of(&json!({ "owner": "Zoë 😀", "total": u64::MAX })).unwrap();
    run.steps = vec![
        step(0, StepKind::Command, "fetch_cart", "0", Answer::Output(cart)),
        step(1, StepKind::Scope, "pay", "1", Answer::Failed),
        step(2, StepKind::Command, "charge_card", "1/0", Answer::Fault(Fault::new("refused"))),
    ];
    run.steps[2].parent = Some(1);
    run.steps[2].args = Some(Value::of(&json!({ "total": 0 })).unwrap());
    run
}

pub(crate) fn otlp(run: &Run) -> Json {
    serde_json::from_str(&run.to_json()).unwrap()
}

/// The run's own span, then those of its steps.
pub(crate) fn spans(otlp: &mut Json) -> &mut Vec<Json> {
    otlp["resourceSpans"][0]["scopeSpans"][0]["spans"].as_array_mut().unwrap()
}

pub(crate) fn attribute<'a>(span: &'a mut Json, key: &str) -> &'a mut Json {
    &mut span["attributes"].as_array_mut().unwrap().iter_mut().find(|pair| pair["key"] == key).unwrap()["value"]
}

pub(crate) fn line(run: &Run) -> String {
    format!("{}\n", otlp(run))
}

pub(crate) fn line_per_span(run: &Run) -> Vec<String> {
    let mut otlp = otlp(run);
    let lines = spans(&mut otlp).clone().into_iter().map(|span| {
        *spans(&mut otlp) = vec![span];
        format!("{otlp}\n")
    });
    lines.collect()
}

/// `resourceSpans` with base64 ids, enum names and the old name for scopes.
pub(crate) fn base64_batches(run: &Run) -> Json {
    let mut otlp = otlp(run);
    let mut spans = spans(&mut otlp).clone();
    for (key, value) in spans.iter_mut().flat_map(|span| span.as_object_mut().unwrap()) {
        if let (true, Some(hex)) = (key.ends_with("Id"), value.as_str()) {
            let bytes = u128::from_str_radix(hex, 16).unwrap().to_be_bytes();
            *value = BASE64_STANDARD.encode(&bytes[16 - hex.len() / 2..]).into();
        } else if key == "kind" {
            *value = "SPAN_KIND_SERVER".into();
        }
    }
    json!([{ "resource": otlp["resourceSpans"][0]["resource"], "instrumentationLibrarySpans": [{ "spans": spans }] }])
}

pub(crate) fn jaeger_trace(run: &Run) -> Json {
    let mut otlp = otlp(run);
    let spans = spans(&mut otlp).iter().rev().map(|span| {
        let trace_id = &span["traceId"].as_str().unwrap()[16..];
        let tags = span["attributes"].as_array().unwrap().iter().map(|pair| match pair["value"]["intValue"].as_str() {
            Some(number) => json!({ "key": pair["key"], "type": "int64", "value": number.parse::<i64>().unwrap() }),
            None => json!({ "key": pair["key"], "type": "string", "value": pair["value"]["stringValue"] }),
        });
        let parent = span.get("parentSpanId");
        let parent = parent.map(|id| json!({ "refType": "CHILD_OF", "traceID": trace_id, "spanID": id }));
        json!({
            "traceID": trace_id, "spanID": span["spanId"], "operationName": span["name"],
            "references": Vec::from_iter(parent), "tags": tags.collect::<Json>(), "processID": "p1", "warnings": null,
            "startTime": span["startTimeUnixNano"].as_str().unwrap().parse::<u64>().unwrap() / 1000,
        })
    });
    let process = json!({ "serviceName": run.service, "tags": [{ "key": "service.version", "value": run.build }] });
    json!({ "spans": spans.collect::<Json>(), "processes": { "p1": process } })
}

pub(crate) fn protobuf(run: &Run) -> Vec<u8> {
    serde_json::from_str::<TracesData>(&run.to_json()).unwrap().encode_to_vec()
}

pub(crate) fn frame(message: impl AsRef<[u8]>) -> Vec<u8> {
    let message = message.as_ref();
    [&u32::try_from(message.len()).unwrap().to_be_bytes(), message].concat()
}

pub(crate) fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub(crate) fn zstd(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    zstd::encode_all(bytes.as_ref(), 1).unwrap()
}

pub(crate) fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(order).collect()
}

pub(crate) fn only(export: impl AsRef<[u8]>) -> Result<Run, LoadError> {
    Runs::read(export.as_ref())?.only()
}

#[track_caller]
pub(crate) fn assert_says(error: &LoadError, kind: tower_replay::import::LoadErrorKind, text: &str) {
    assert!(error.kind() == kind && error.to_string().contains(text), "{:?}: {error}", error.kind());
}
