//! `list`, `show`, `diff` and `check`.

use insta::assert_snapshot;
use serde_json::json;
use tower_replay::run::{Answer, Omission};
use tower_replay::{Fault, Value};

use crate::support::*;

#[test]
fn list_gives_a_table_oldest_first() {
    assert_snapshot!(Folder::new().run("list both.jsonl").ok());
}

#[test]
fn list_filters_by_each_column_and_by_command() {
    let folder = Folder::new();
    let cases = [
        ("--run BBBB", "b"),
        ("--run 00000000000000aaaa00000000000100", "a"),
        ("--since 2026-01-01T01:30:00+01:00", "b"),
        ("--until 2026-01-01T00:30:00Z", "a"),
        ("--since 2026-01-01 --until 1h", "ab"),
        ("--since 7d", ""),
        ("--flow /checkout", "ab"),
        ("--flow /login", ""),
        ("--outcome failure,panic", "b"),
        ("--status 200", "a"),
        ("--status 404,5XX", "b"),
        ("--min-duration 1ms", "a"),
        ("--max-duration 900us", "b"),
        ("--min-steps 4", "a"),
        ("--max-steps 3", "b"),
        ("--command charge_card --command save_order", "a"),
        ("--service gateway", ""),
    ];
    for (filter, expected) in cases {
        let rows = folder.run(&format!("list . --json {filter}")).json();
        let found: String = rows.as_array().unwrap().iter().map(|row| &row["id"].as_str().unwrap()[..1]).collect();
        assert_eq!(found, expected, "{filter}");
    }
    folder.run("list . --status 50").assert_fails(2, "such as 404");
    folder.run("list . --since 2026-01-01T09:30").assert_fails(2, "2027-01-31T09:30:00Z");
}

#[test]
fn show_draws_a_tree_with_a_waterfall() {
    let folder = Folder::new();
    assert_snapshot!(folder.run("show good.json").ok() + "\n" + &folder.run("show both.jsonl --run bb --full").ok());
}

#[test]
fn show_gives_json_with_numbers_as_they_are() {
    let mut run = bad();
    run.steps[0].answer = Answer::Output(Value::of(&u128::MAX).unwrap());
    let ran = Folder::new().run_with(&["show", "--json"], &run.to_json());
    assert!(ran.out.contains(&format!(r#""answer":{}"#, u128::MAX)), "{ran:?}");
    assert_eq!(ran.json()["steps"][2]["args"], json!({ "total": 0 }));
    assert_eq!(ran.json()["input"]["body"]["json"]["promo"], "FREE100");
}

#[test]
fn several_runs_need_a_choice() {
    let folder = Folder::new();
    folder
        .run("show both.jsonl")
        .assert_fails(1, "holds 2 runs. Choose one with --run ID\n  bbbb000000000001  failure");
    folder.run("show both.jsonl --run c").assert_fails(1, "no run whose id starts with c");
    assert!(folder.run("show both.jsonl --run aaaa000000000001").ok().contains("save_order"));
}

#[test]
fn diff_says_where_the_runs_part() {
    let folder = Folder::new();
    let ran = folder.run("diff good.json bad.json");
    assert_eq!(ran.code, 1);
    assert_snapshot!(ran.out);
    assert_eq!(folder.run("diff both.jsonl --run aa --run bb").out, ran.out);

    let report = folder.run("diff good.json bad.json --json").json();
    assert_eq!(report["steps"][report["parts_at"].as_u64().unwrap() as usize]["name"], "charge_card");
    assert_eq!(report["steps"][2]["changes"][0], json!({ "at": "args.total", "left": 4200, "right": 0 }));
    assert!(folder.run("diff good.json good.json").ok().ends_with("The runs are the same.\n"));
    folder.run("diff good.json").assert_fails(1, "holds 1 run to compare");
    folder.run("diff both.jsonl --run aa --run cc").assert_fails(1, "starts with cc");
}

#[test]
fn check_tells_whole_from_damaged_from_unreadable() {
    let folder = Folder::new();
    let counts =
        |spans, traces, runs, broken| json!({ "spans": spans, "traces": traces, "runs": runs, "broken": broken });
    let ran = folder.run("check . --json");
    assert_eq!((ran.code, ran.json(), &*ran.err), (0, counts(9, 2, 2, 0), ""));
    assert_eq!(folder.run("check good.json").ok(), "1 whole run, 0 damaged, among 5 spans of 1 trace\n");

    let ran = folder.run_with(&["check", "--json", "good.json", "-"], &bad().to_json().replace("FREE100", "*"));
    ran.assert_fails(1, "run bbbb000000000001 (POST /checkout) was edited");
    assert_eq!(ran.json(), counts(9, 2, 1, 1));

    let ran = folder.run_with(&["check", "--json"], r#"{"spans":[{"traceID":"1","spanID":"2"}]}"#);
    ran.assert_fails(1, "holds no run");
    assert_eq!(ran.json(), counts(1, 1, 0, 0));

    for (input, cause) in [("<html>", "HTML page"), (&*"[".repeat(600), "limit of 512")] {
        let ran = folder.run_with(&["check", "--json"], input);
        ran.assert_fails(2, cause);
        assert_eq!(ran.out, "");
    }
    folder.run("check missing.json").assert_fails(2, "missing.json: ");
    folder.run("check good.json --max-run-mib 0").assert_fails(2, "over the limit");
}

#[test]
fn a_torn_line_is_a_warning() {
    let folder = Folder::new();
    let ran = folder.run_with(&["check", "--json"], &(folder.read("both.jsonl") + r#"{"resourceSpans":[{"#));
    assert_eq!((ran.code, &ran.json()["runs"]), (0, &json!(2)));
    assert!(ran.err.starts_with("warning: passed over line 3: "), "{ran:?}");
}

#[test]
fn recorded_text_cannot_steer_a_terminal() {
    const HOSTILE: &str = "\x1b[2J\u{9b}2J\u{202e}\r\nforged";
    let mut run = bad();
    (run.flow, run.service, run.build) = (HOSTILE.into(), Some(HOSTILE.into()), Some(HOSTILE.into()));
    run.omitted.push(Omission { place: HOSTILE.into(), reason: HOSTILE.into() });
    (run.steps[0].name, run.steps[0].path) = (HOSTILE.into(), HOSTILE.to_owned().into());
    run.steps[2].args = Some(Value::of(&json!({ HOSTILE: HOSTILE })).unwrap());
    run.steps[2].answer = Answer::Fault(Fault::new(HOSTILE));
    let folder = Folder::new();
    folder.write("bad.json", run.to_json());

    for line in ["list bad.json", "show bad.json", "show bad.json --full", "diff good.json bad.json"] {
        for ran in [folder.run(line), folder.run(&format!("{line} --json"))] {
            assert!(ran.out.contains("forged") && !ran.out.contains("\nforged"), "{line}: {ran:?}");
            assert!(!ran.out.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']), "{line}: {ran:?}");
        }
    }
    assert_eq!(folder.run("list bad.json --json").json()[0]["flow"], HOSTILE);
}

#[test]
fn completions_name_the_subcommands() {
    assert!(Folder::new().run("completions bash").ok().contains("list show pull test suite review diff check seal"));
}
