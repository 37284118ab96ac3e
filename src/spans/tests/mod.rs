//! These need the writer, with piece sizes and values that no recorder would allow. `tests/import` has the rest.

mod arbitrary;
mod encodings;

use std::time::{Duration, SystemTime};

use fastrand::Rng;
use opentelemetry::trace::{SpanKind, Status};
use opentelemetry_sdk::trace::SpanData;
use prost::Message as _;

use super::Writer;
use crate::import::LoadErrorKind;
use crate::run::http::{Body, Request, Response};
use crate::run::*;
use crate::{LoadError, Runs};

const MIB: usize = 1 << 20;

fn write(run: &Run, piece_size: usize) -> Vec<SpanData> {
    let mut spans = Vec::new();
    Writer::new(piece_size).write(run.clone(), &mut spans);
    spans
}

fn read(spans: &[SpanData]) -> Result<Run, LoadError> {
    Runs::from_spans(spans).only()
}

fn text(bytes: usize) -> Value {
    Value::of(&"x".repeat(bytes)).unwrap()
}

fn job(answer: Answer) -> Run {
    let mut step = Step::new(2, StepKind::Command, "fetch", Moment::default());
    (step.path, step.args, step.answer) = ("0".to_owned().into(), Some(text(1)), answer);
    Run { steps: vec![step], ..Run::new(TraceId(1), RunId(1), "job", SystemTime::UNIX_EPOCH, Input::Value(text(1))) }
}

fn attribute(span: &SpanData, key: &str) -> Option<String> {
    span.attributes.iter().find(|pair| pair.key.as_str() == key).map(|pair| pair.value.to_string())
}

#[test]
fn runs_come_back_from_doubled_and_shuffled_spans() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let (run, other) = (arbitrary::run(rng), arbitrary::run(rng));
        let piece_size = rng.choice([0, 5, 7, 64, 2000]).unwrap();
        let mut spans = [write(&run, piece_size), write(&run, 100), write(&other, piece_size)].concat();
        rng.shuffle(&mut spans);
        spans.iter_mut().for_each(|span| rng.shuffle(&mut span.attributes));

        let runs = Runs::from_spans(&spans);
        let back = Run { process_calls: None, ..runs.get(run.id).unwrap().clone() };
        assert_eq!((runs.len(), runs.damaged().len()), (2, 0), "seed {seed}");
        assert_eq!(format!("{back:?}"), format!("{run:?}"), "seed {seed}");
        assert_eq!((&back.input, &back.output), (&run.input, &run.output), "seed {seed}");
        let saved = Run { process_calls: None, ..Runs::read(run.to_json().as_bytes()).unwrap().only().unwrap() };
        assert_eq!(format!("{saved:?}"), format!("{run:?}"), "seed {seed}");
    }
}

#[test]
fn no_lost_span_or_attribute_goes_unnoticed() {
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let run = arbitrary::run(rng);
        let mut spans = write(&run, 64);
        let index = rng.usize(..spans.len());
        if spans.len() > 1 && rng.u8(..4) == 0 {
            spans.remove(index);
            assert_eq!(read(&spans).unwrap_err().kind(), LoadErrorKind::Incomplete, "seed {seed}");
            continue;
        }
        let attributes = &mut spans[index].attributes;
        attributes.retain(|pair| pair.key.as_str().starts_with("replay.") && pair.key.as_str() != "replay.pieces");
        let lost = attributes.remove(rng.usize(..attributes.len()));
        assert!(read(&spans).is_err(), "seed {seed} lost {lost:?}");
    }
}

#[test]
fn pieces_are_cut_between_characters() {
    let run = job(Answer::Output(Value::of(&format!("{}😀😀", "x".repeat(1997))).unwrap()));
    let spans = write(&run, 2000);
    assert_eq!(attribute(&spans[0], "replay.output").unwrap().len(), 1998);
    assert_eq!(attribute(&spans[0], "replay.output.1").unwrap(), "😀😀\"");
    assert_eq!(read(&spans).unwrap().steps[0].answer, run.steps[0].answer);
}

#[test]
fn a_cap_on_attributes_is_named_as_the_cause() {
    let mut spans = write(&job(Answer::Output(text(400_000))), 2000);
    spans[0].attributes.truncate(128);
    let error = read(&spans).unwrap_err();
    assert_eq!(error.kind(), LoadErrorKind::Incomplete);
    assert!(error.to_string().contains("step 0 (fetch) has no attribute replay.output.123"), "{error}");
}

#[test]
fn pieces_that_a_backend_cut_are_named_as_the_cause() {
    // The value is still JSON, as its last piece is short.
    let mut spans = write(&job(Answer::Output(text(5000))), 4000);
    let piece = spans[0].attributes.iter_mut().find(|pair| pair.key.as_str() == "replay.output").unwrap();
    piece.value = piece.value.as_str()[..2048].to_owned().into();
    let error = read(&spans).unwrap_err();
    assert_eq!(error.kind(), LoadErrorKind::Edited);
    assert!(error.to_string().contains("was cut at 2,048 bytes, probably by Tempo"), "{error}");
}

#[test]
fn a_plain_command_has_five_attributes() {
    let spans = write(&job(Answer::Output(text(250))), 2000);
    let keys: Vec<_> = spans[0].attributes.iter().map(|pair| pair.key.as_str()).collect();
    assert_eq!(keys, ["replay.run", "replay.order", "replay.path", "replay.args", "replay.output"]);
}

#[test]
fn spans_follow_the_conventions() {
    let mut run = job(Answer::Fault(Fault::new("é".repeat(40_000))));
    let route = Some("/carts/{id}".to_owned());
    run.input = Input::Request(Request { uri: "https://shop/carts/7?a=1".to_owned(), route, ..Request::default() });
    run.output = Output::Response(Response { status: ::http::StatusCode::BAD_GATEWAY, ..Response::default() });
    (run.flow, run.outcome, run.link) = ("n".repeat(70_000).into(), Outcome::Failure, Some((TraceId(8), RunId(9))));
    let spans = write(&run, 2000);
    let [step, own] = &spans[..] else { panic!("{spans:?}") };

    assert_eq!((&own.span_kind, own.name.len(), &own.status), (&SpanKind::Server, 255, &Status::error("")));
    assert_eq!(step.status, Status::error("é".repeat(512)));
    assert_eq!(own.links[0].span_context.span_id(), 9.into());
    let keys = "http.request.method url.scheme url.path url.query http.route http.response.status_code error.type";
    let values: Vec<_> = keys.split(' ').filter_map(|key| attribute(own, key)).collect();
    assert_eq!(values, ["GET", "https", "/carts/7", "a=1", "/carts/{id}", "502", "502"]);
    for span in &spans {
        assert!(span.span_context.is_sampled());
        assert!(span.end_time >= span.start_time + Duration::from_micros(1));
        assert!(span.attributes.iter().all(|pair| pair.value.as_str().len() <= 2000));
    }
    assert_eq!(write(&job(Answer::Done), 2000)[1].span_kind, SpanKind::Internal);
}

#[test]
fn what_would_outgrow_a_batch_is_omitted_and_named() {
    fn huge() -> String {
        "x".repeat(3 * MIB)
    }
    fn body() -> Body {
        Body { bytes: vec![0xff; 3 * MIB], ..Body::default() }
    }
    fn context(value: Value) -> ContextEntry {
        ContextEntry { name: "Tenant".into(), value, missed: false, varied: false, own: false, probe: None }
    }
    type Enlarge = fn(&mut Run);
    let cases: [(&str, Enlarge); 14] = [
        ("step 0 args", |run| run.steps[0].args = Some(text(3 * MIB))),
        ("step 0 output", |run| run.steps[0].answer = Answer::Output(text(3 * MIB))),
        ("step 0 error", |run| run.steps[0].answer = Answer::Panic(huge())),
        ("step 0 name", |run| run.steps[0].name = huge().into()),
        ("input", |run| run.input = Input::Value(text(3 * MIB))),
        ("input", |run| run.input = Input::Request(Request { uri: huge(), ..Request::default() })),
        ("request body", |run| run.input = Input::Request(Request { body: body(), ..Request::default() })),
        ("response body", |run| run.output = Output::Response(Response { body: body(), ..Response::default() })),
        ("output", |run| run.output = Output::Fault(Fault::new(huge()))),
        ("context", |run| run.context = vec![context(text(3 * MIB)), context(text(1))]),
        ("context", |run| run.context = vec![context(text(100)); 40_000]),
        ("the name of the flow", |run| run.flow = huge().into()),
        ("the list of redactions", |run| run.redacted = vec![Redacted { place: huge().into(), ..Redacted::default() }]),
        ("the rest of this list", |run| run.omitted = vec![Omission { place: huge().into(), reason: String::new() }]),
    ];
    for (place, enlarge) in cases {
        let mut run = job(Answer::Done);
        enlarge(&mut run);
        let spans = write(&run, 2000);
        let omission = read(&spans).unwrap().omitted.pop().unwrap();
        assert_eq!((omission.place.as_str(), omission.reason.contains("3 MiB")), (place, true));
        assert!(spans.into_iter().all(|span| encoded_bytes(span) < 3 * MIB), "{place}");
    }
}

#[test]
fn the_keys_of_pieces_count_towards_a_batch() {
    let run = job(Answer::Output(text(5 * MIB / 2)));
    assert_eq!(read(&write(&run, 2000)).unwrap().steps[0].answer, run.steps[0].answer);
    let spans = write(&run, 16);
    assert_eq!(read(&spans).unwrap().omitted[0].place, "step 0 output");
}

fn encoded_bytes(span: SpanData) -> usize {
    opentelemetry_proto::tonic::trace::v1::Span::from(span).encoded_len()
}
