//! Exports that other projects have published. They are not in this repository.

use std::path::PathBuf;

use tower_replay::import::Loader;

/// Each file with its distinct spans and traces.
const SAMPLES: [(&str, usize, usize); 12] = [
    ("otlp-spec-example.json", 1, 1),
    ("otlp-duplicate-span.json", 1, 1),
    ("otlp-base64-envoy.json", 2, 1),
    ("otlp-base64-lines.jsonl", 19, 19),
    ("collector-file-lines.jsonl", 4, 1),
    ("jaeger-api-short-trace-id.json", 2, 1),
    ("jaeger-ui-download.json", 4, 1),
    ("jaeger-bare-trace.json", 4, 1),
    ("jaeger-v3.json", 1, 1),
    ("jaeger-v3-base64.json", 1, 1),
    ("tempo-batches.json", 8, 1),
    ("tempo-batches-hex.json", 86, 1),
];

fn folder() -> PathBuf {
    std::env::var_os("TOWER_REPLAY_EXPORTS").expect("TOWER_REPLAY_EXPORTS names the folder of samples").into()
}

fn counts(loader: Loader<'_>) -> (usize, usize) {
    let contents = loader.count_spans(true).for_each(|run| panic!("no sample holds a run: {run:?}")).unwrap();
    assert_eq!(contents.warnings, [""; 0]);
    (contents.spans, contents.traces)
}

#[test]
#[ignore = "needs other projects' exports, in the folder that TOWER_REPLAY_EXPORTS names"]
fn every_sample_gives_its_counts() {
    let folder = folder();
    for (file, spans, traces) in SAMPLES {
        assert_eq!(counts(Loader::new().path(folder.join(file))), (spans, traces), "{file}");
    }
}

#[test]
#[ignore = "needs other projects' exports, in the folder that TOWER_REPLAY_EXPORTS names"]
fn one_trace_in_two_shapes_counts_once() {
    let folder = folder();
    let both =
        Loader::new().path(folder.join("collector-file-lines.jsonl")).path(folder.join("jaeger-ui-download.json"));
    assert_eq!(counts(both), (4, 1));
}
