//! What is said about an input that does not hold exactly one run.

use std::cell::Cell;
use std::fs;

use tower_replay::import::LoadErrorKind::*;
use tower_replay::import::Loader;
use tower_replay::run::RunId;
use tower_replay::{Run, Runs};

use crate::support::*;

#[test]
fn several_runs_are_listed_with_how_to_choose() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("traces.jsonl");
    fs::write(&path, String::from_iter((0..12).rev().map(|number| line(&run(number))))).unwrap();
    let error = Run::load(&path).unwrap_err();
    assert_says(&error, SeveralRuns, "traces.jsonl: it holds 12 runs. Choose one with `Run::find(path, id)`");
    assert_says(&error, SeveralRuns, ":\n  0beffbe3ffabcd00  failure    POST /checkout\n");
    assert_says(&error, SeveralRuns, "and 2 more");
    assert_eq!(Run::find(&path, run(7).id).unwrap().started, run(7).started);
    assert_says(&Run::find(&path, RunId(1)).unwrap_err(), NoRun, "holds no run 0000000000000001");
}

#[test]
fn an_input_with_no_run_says_what_it_holds() {
    let foreign = r#"{"data":[{"spans":[{"traceID":"1","spanID":"2"},{"traceID":"1","spanID":"3"}]}]}"#;
    assert_says(&only(foreign).unwrap_err(), NoRun, "none of its spans (2) was written by tower-replay");
    for empty in ["", "\n", r#"{"data":[],"errors":null}"#] {
        assert_says(&only(empty).unwrap_err(), NoRun, "no span at all");
    }
}

#[test]
fn what_is_no_export_is_named() {
    let saved = run(0).to_json();
    let cases = [
        ("\n<!DOCTYPE html>\n<script>\n{}\n</script>", "it is an HTML page"),
        (
            r#"{"data":null,"total":0,"errors":[{"code":404,"msg":"trace not found"}]}"#,
            "Jaeger, not a trace: trace not found",
        ),
        (r#"{"error":{"httpCode":404,"message":"No traces found"}}"#, "Jaeger, not a trace: No traces found"),
        (r#"{"name":"package"}"#, "JSON, but no export of traces"),
        ("[1,2]", "JSON, but no export of traces"),
        (r#"{"resourceSpans":[,]}"#, "not valid JSON"),
        ("404 page not found", "it is not JSON"),
        ("\0\0\0\x02hi", "not OTLP in protobuf"),
        (&saved[..saved.len() / 2], "its JSON stops before the end"),
    ];
    for (export, cause) in cases {
        assert_says(&Runs::read(export.as_bytes()).unwrap_err(), NotAnExport, cause);
    }
    assert_says(&Run::load("no/such/file.json").unwrap_err(), Io, "no/such/file.json: ");
}

#[test]
fn a_folder_may_hold_other_files_but_no_broken_recording() {
    let folder = tempfile::tempdir().unwrap();
    run(0).save(folder.path().join("a.json")).unwrap();
    fs::write(folder.path().join("README.md"), "# Recordings").unwrap();
    fs::write(folder.path().join(".hidden.json"), "?").unwrap();
    let runs = Runs::load(folder.path()).unwrap();
    assert_eq!((runs.len(), runs.contents().skipped), (1, 1));
    assert_eq!(runs.only().unwrap().source, Some(folder.path().join("a.json")));

    fs::write(folder.path().join("b.json"), &run(1).to_json()[..900]).unwrap();
    assert_says(&Runs::load(folder.path()).unwrap_err(), NotAnExport, "b.json: line 1: its JSON stops");
}

#[test]
fn runs_are_handed_over_while_the_input_is_still_being_read() {
    let export = line(&run(0)) + &line(&run(1)).repeat(300);
    let (read, mut read_at_visit) = (Cell::new(0), Vec::new());
    let loader = Loader::new().reader(export.as_bytes()).on_progress(|bytes, _| read.set(bytes));
    loader.for_each(|_| read_at_visit.push(read.get())).unwrap();
    assert_eq!((read.get(), read_at_visit.len()), (export.len() as u64, 2));
    assert!(read_at_visit[1] < read.get() / 2);
}

#[test]
fn finding_a_run_does_not_parse_the_lines_of_others() {
    let too_deep = format!("{}1{}\n", r#"{"a":"#.repeat(600), "}".repeat(600));
    let export = line(&run(0)) + &too_deep + &line(&run(1));
    assert_eq!(Runs::read(export.as_bytes()).unwrap_err().kind(), Limit);
    assert_eq!(Loader::new().reader(export.as_bytes()).find(run(1).id).unwrap().started, run(1).started);
}
