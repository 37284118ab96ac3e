//! Every shape and encoding gives the same runs as the clean file.

use std::io::Read;

use opentelemetry_proto::tonic::trace::v1::TracesData;
use serde_json::{Value as Json, json};
use tower_replay::import::Loader;
use tower_replay::{Run, Runs};

use crate::support::*;

const LOGS: &str = "{\"resourceLogs\":[{\"scopeLogs\":[{\"logRecords\":[{\"body\":{\"arrayValue\":{}}}]}]}]}\n";

/// Runs 0 and 1 in each shape.
pub(crate) fn every_shape() -> Vec<(&'static str, Vec<u8>)> {
    let runs = [run(0), run(1)];
    let each = |write: &dyn Fn(&Run) -> Vec<u8>| runs.iter().flat_map(write).collect::<Vec<u8>>();
    let each_line = |write: &dyn Fn(&Run) -> Json| each(&|run| format!("{}\n", write(run)).into());
    let lines = line(&runs[0]) + &line(&runs[1]);
    let traces = json!({ "data": runs.iter().map(jaeger_trace).collect::<Json>(), "errors": null });
    let other_service = r#"{"resourceSpans":[{"scopeSpans":[{"spans":[{"traceId":"0abc","spanId":"05","name":"\ud83d",
        "attributes":[{"key":"a","value":{"doubleValue":"NaN"}},{"key":"replay.id","value":{"arrayValue":{}}}]}]}]}]}"#;
    vec![
        ("lines", lines.clone().into()),
        ("saved files, one after the other", each(&|run| run.to_json().into())),
        ("no line breaks", lines.replace('\n', "").into()),
        ("a list of documents", json!([otlp(&runs[0]), otlp(&runs[1])]).to_string().into()),
        (
            "among logs, metrics and other spans",
            format!("{LOGS}{{}}\n{other_service}\n\n{lines}{{\"resourceMetrics\":[]}}").into(),
        ),
        ("upper-case ids", lines.replace("\"spanId\":\"0beffbe3ffabcd", "\"spanId\":\"0BEFFBE3FFABCD").into()),
        (
            "times as numbers",
            each_line(&|run| {
                let mut otlp = otlp(run);
                for time in spans(&mut otlp).iter_mut().map(|span| &mut span["startTimeUnixNano"]) {
                    *time = time.as_str().unwrap().parse::<u64>().unwrap().into();
                }
                otlp
            }),
        ),
        ("Jaeger", format!("{traces:#}").into()),
        ("bare Jaeger traces", each_line(&jaeger_trace)),
        (
            "Jaeger with renamed repeats",
            each_line(&|run| {
                let mut trace = jaeger_trace(run);
                let mut repeat = trace["spans"][0].clone();
                repeat["spanID"] = format!("{}_1", repeat["spanID"].as_str().unwrap()).into();
                trace["spans"].as_array_mut().unwrap().insert(0, repeat);
                trace
            }),
        ),
        ("Jaeger v3", each_line(&|run| json!({ "result": otlp(run) }))),
        ("Jaeger v3 before 1.54", each_line(&|run| json!({ "result": { "resourceSpans": base64_batches(run) } }))),
        ("Tempo", each_line(&|run| json!({ "batches": base64_batches(run) }))),
        ("Tempo v2", each_line(&|run| json!({ "trace": { "resourceSpans": base64_batches(run) }, "metrics": {} }))),
        ("byte-order mark", format!("\u{feff}{lines}").into()),
        ("CRLF", lines.replace('\n', "\r\n").into()),
        ("UTF-16", utf16(&lines.replace('\n', "\r\n"), u16::to_le_bytes)),
        ("big-endian UTF-16", utf16(&lines, u16::to_be_bytes)),
        ("gzip", each(&|run| gzip(line(run)))),
        ("zstd", each(&|run| zstd(line(run)))),
        ("UTF-16 in gzip", gzip(utf16(&lines, u16::to_le_bytes))),
        ("protobuf", each(&|run| frame(protobuf(run)))),
        ("protobuf in zstd", each(&|run| frame(zstd(protobuf(run))))),
        ("JSON in zstd", each(&|run| frame(zstd(otlp(run).to_string())))),
        ("protobuf, rotated into gzip", gzip(each(&|run| frame(protobuf(run))))),
    ]
}

#[track_caller]
fn assert_same(runs: &Runs, shape: &str) {
    assert_eq!(runs.damaged().len(), 0, "{shape}: {:?}", runs.damaged());
    assert_eq!(Vec::from_iter(runs.iter().map(Run::to_json)), [run(0).to_json(), run(1).to_json()], "{shape}");
}

#[test]
fn every_shape_gives_the_same_runs() {
    for (shape, bytes) in every_shape() {
        let runs = Runs::read(&bytes[..]).unwrap_or_else(|error| panic!("{shape}: {error}"));
        assert_same(&runs, shape);
        assert_eq!(runs.contents().warnings, [""; 0], "{shape}");
    }
}

#[test]
fn a_run_is_found_by_its_id_in_every_shape() {
    for (shape, bytes) in every_shape() {
        let found = Loader::new().reader(&bytes[..]).find(run(1).id).unwrap_or_else(|error| panic!("{shape}: {error}"));
        assert_eq!(found.to_json(), run(1).to_json(), "{shape}");
    }
}

#[test]
fn a_pipe_may_give_a_byte_at_a_time() {
    struct Trickle<'a>(&'a [u8]);

    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            (&mut self.0).take(1).read(buffer)
        }
    }

    for (shape, bytes) in every_shape() {
        assert_same(&Runs::read(Trickle(&bytes)).unwrap(), shape);
    }
}

#[test]
fn spans_may_be_doubled_shuffled_and_spread_over_files() {
    for seed in 0..20 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut lines = [0, 0, 1, 1].map(|number| line_per_span(&run(number))).concat();
        rng.shuffle(&mut lines);
        let folder = tempfile::tempdir().unwrap();
        std::fs::create_dir(folder.path().join("old")).unwrap();
        std::fs::write(folder.path().join("traces.jsonl"), lines[..5].concat()).unwrap();
        std::fs::write(folder.path().join("old/traces-1.gz"), gzip(lines[5..11].concat())).unwrap();
        let rest = lines[11..].concat();
        assert_same(&Loader::new().path(folder.path()).reader(rest.as_bytes()).load().unwrap(), "spread");
    }
}

#[test]
fn a_line_torn_anywhere_costs_no_other_run() {
    let (first, torn, last) = (line(&run(0)), otlp(&run(2)).to_string(), line(&run(1)));
    for length in (1..torn.len()).filter(|length| *length < 400 || length % 7 == 0) {
        let (first, torn, last) = (first.as_bytes(), &torn.as_bytes()[..length], last.as_bytes());
        let places: [(&str, &[&[u8]]); 4] = [
            ("last", &[first, last, torn]),
            ("first", &[torn, b"\n", first, last]),
            ("in the middle", &[first, torn, b"\n", last]),
            ("with the next line right behind it", &[first, torn, last]),
        ];
        for (place, parts) in places {
            let export = parts.concat();
            let runs = Runs::read(&export[..]).unwrap();
            assert_same(&runs, &format!("torn at {length}, {place}"));
            assert_eq!(runs.contents().skipped, 1, "torn at {length}, {place}");
        }
    }
}

#[test]
fn a_torn_line_is_named_by_its_number() {
    let export = format!("{}\n{{\"resourceSpans\":[{{\"res\n{}", line(&run(0)), line(&run(1)));
    let warnings = Runs::read(export.as_bytes()).unwrap().contents().warnings.clone();
    assert_eq!(warnings, ["line 3: its JSON stops before the end. It was cut, or is still being written"]);
}

#[test]
fn a_binary_file_that_is_still_being_written_gives_its_whole_runs() {
    let writers: [fn(&Run) -> Vec<u8>; 3] = [|run| frame(protobuf(run)), |run| gzip(line(run)), |run| zstd(line(run))];
    for write in writers {
        let last = write(&run(2));
        for length in [2, 20, last.len() / 2] {
            let runs = Runs::read(&[&write(&run(0)), &write(&run(1)), &last[..length]].concat()[..]).unwrap();
            assert_same(&runs, "unfinished");
            assert!(runs.contents().skipped > 0);
        }
    }
}

#[test]
fn a_metric_in_protobuf_is_no_span() {
    let field = |number: u8, content: &[u8]| [&[number << 3 | 2, content.len() as u8], content].concat();
    // Its name and its description have the field numbers and the lengths of a span's ids.
    let metric = [field(1, b"http.server.hits"), field(2, b"Requests")].concat();
    let export = [frame(field(1, &field(2, &field(2, &metric)))), frame(protobuf(&run(0)))].concat();
    let runs = Loader::new().reader(&export[..]).count_spans(true).load().unwrap();
    assert_eq!((runs.len(), runs.contents().spans, runs.contents().skipped), (1, 4, 0));
}

#[test]
fn a_saved_run_is_tidy_otlp() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("run.json");
    run(0).save(&path).unwrap();
    let loaded = Run::load(&path).unwrap();
    assert_eq!((loaded.service.as_deref(), loaded.build.as_deref()), (Some("shop"), Some("1.4.2")));
    assert_eq!(loaded.source, Some(path));

    let text = loaded.to_json();
    assert_eq!(serde_json::from_str::<TracesData>(&text).unwrap().resource_spans[0].scope_spans[0].spans.len(), 4);
    // This file also fixes format 2: a change to it breaks the recordings that people have committed.
    assert_eq!(text, include_str!("format-2.json"));
}

#[test]
fn format_1_gives_the_same_run() {
    assert_eq!(Run::load("tests/import/format-1.json").unwrap().to_json(), include_str!("format-2.json"));
}

#[test]
fn a_backend_cannot_shift_the_start_of_a_run() {
    let shifted = include_str!("format-2.json").replace("UnixNano\": \"1", "UnixNano\": \"2");
    assert_ne!(shifted, include_str!("format-2.json"));
    assert_eq!(Runs::read(shifted.as_bytes()).unwrap().only().unwrap().started, run(0).started);
}
