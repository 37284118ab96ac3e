//! `test` and `seal`.

use insta::assert_snapshot;
use tower_replay::run::Input;
use tower_replay::{Run, Value};

use crate::support::*;

#[test]
fn test_writes_the_recording_and_a_test() {
    let folder = project();
    let out = folder.run("test both.jsonl --run bb --service shop::routes(shop::Shop::offline())").ok();
    let files = Vec::from_iter(out.lines().map(|line| line.replace('\\', "/")));
    assert_eq!(files, ["tests/runs/post_checkout_bbbb0000.json", "tests/post_checkout_bbbb0000.rs"]);
    assert_eq!(folder.read(&files[0]), bad().to_json());
    assert_snapshot!(folder.read(&files[1]));
}

#[test]
fn test_overwrites_nothing_and_leaves_no_half() {
    let folder = project();
    std::fs::create_dir(folder.path("tests")).unwrap();
    folder.write("tests/mine.rs", "// mine");
    folder.run("test bad.json --service app() --name mine").assert_fails(2, "mine.rs exists");
    assert_eq!(folder.read("tests/mine.rs"), "// mine");
    assert!(!folder.path("tests/runs").exists());

    folder.run("test bad.json --service app() --name free-cart").ok();
    folder.run("test good.json --service app() --name free-cart").assert_fails(2, "free-cart.json exists");
    assert_eq!(folder.read("tests/runs/free-cart.json"), bad().to_json());
}

#[test]
fn test_needs_a_package_a_plain_name_and_a_whole_run() {
    Folder::new().run("test bad.json --service app() --project .").assert_fails(2, "not a package's manifest");
    project().run("test bad.json --service app() --name ../x").assert_fails(2, "lower-case letters");
    let edited = bad().to_json().replace("FREE100", "*");
    project().run_with(&["test", "--service", "app()"], &edited).assert_fails(1, "tower-replay seal");
}

#[test]
fn recorded_text_stays_out_of_file_names_and_code() {
    let mut job = bad();
    (job.flow, job.input) = ("9/../\n}fn evil(){\u{202e}".into(), Input::Value(Value::of(&1).unwrap()));
    let folder = project();
    folder.run_with(&["test", "--job", "shop::ship"], &job.to_json()).ok();
    assert_snapshot!(folder.read("tests/run_9_fn_evil_bbbb0000.rs"));
}

#[test]
fn seal_accepts_an_edit_in_place() {
    let folder = Folder::new();
    folder.write("bad.json", bad().to_json().replace("Bobby Tables", "Someone"));
    folder.run("check bad.json").assert_fails(1, "was edited");
    assert_eq!(folder.run("seal bad.json").ok(), "bad.json\n");
    folder.run("check bad.json").ok();
    assert!(folder.read("bad.json").contains("Someone"));
}

#[test]
fn seal_leaves_a_file_with_more_in_it_alone() {
    let folder = Folder::new();
    let before = folder.read("both.jsonl");
    folder.run("seal both.jsonl --run bb").assert_fails(2, "--out");
    folder.run("seal both.jsonl --run bb --out good.json").assert_fails(2, "good.json exists");
    assert_eq!(folder.run("seal both.jsonl --run bb --out -").ok(), bad().to_json());
    assert_eq!(folder.read("both.jsonl"), before);
}

#[test]
fn seal_does_not_hide_a_loss() {
    let lost = bad().to_json().replace(r#""intValue": "3""#, r#""intValue": "4""#);
    Folder::new().run_with(&["seal", "--out", "-"], &lost).assert_fails(1, "3 of its 4 steps");
}

#[test]
fn seal_redacts_more_on_request() {
    let folder = Folder::new();
    folder.run("seal bad.json --redact-name nickname --redact-pattern FREE[0-9]+").ok();
    let text = folder.read("bad.json");
    assert!(!text.contains("Bobby") && !text.contains("FREE100") && text.contains("4200"), "{text}");
    assert!(!Run::load(folder.path("bad.json")).unwrap().redacted.is_empty());
    folder.run("seal bad.json --redact-pattern (").assert_fails(2, "--redact-pattern");
}
