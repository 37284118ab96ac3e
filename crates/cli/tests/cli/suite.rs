//! `suite` and `review`.

use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use insta::assert_snapshot;
use serde_json::{Value as Json, json};
use tower_replay::run::{Answer, Input, Omission, Output};
use tower_replay::{Run, Value};

use crate::support::*;

const SERVICE: &str = "--service shop::routes()";

fn save(folder: &Folder, name: &str, runs: impl IntoIterator<Item = Run>) {
    folder.write(name, String::from_iter(runs.into_iter().map(|run| run.to_json().replace('\n', "") + "\n")));
}

fn names(folder: &Folder, name: &str) -> Vec<String> {
    let mut names = Vec::from_iter(
        fs::read_dir(folder.path(name)).unwrap().map(|it| it.unwrap().file_name().into_string().unwrap()),
    );
    names.sort();
    names
}

fn answering(number: u64, body: Json) -> Run {
    let mut run = numbered(good(), number);
    let Output::Response(response) = &mut run.output else { unreachable!() };
    response.body.bytes = body.to_string().into_bytes();
    run
}

/// The good order, as code with another last step handles it.
fn renamed(number: u64) -> Run {
    let mut run = numbered(good(), number);
    (run.steps[3].name, run.started) = ("insert_order".into(), run.started + Duration::from_secs(60));
    run
}

#[test]
fn it_keeps_one_run_of_each_path_and_writes_the_test() {
    let folder = project();
    save(&folder, "traffic.jsonl", (1..=5).map(|number| numbered(good(), number)).chain([bad(), renamed(6)]));
    assert_snapshot!(
        folder.run(&format!("suite traffic.jsonl {SERVICE}")).ok() + "\n" + &folder.read("tests/suite.rs")
    );
    assert_eq!(folder.run("check tests/suite --json").json()["runs"], 3);
}

#[test]
fn run_again_it_adds_only_what_is_new_under_the_same_names() {
    let (folder, other) = (project(), Folder::new());
    folder.run(&format!("suite good.json {SERVICE}")).ok();
    folder.write("tests/suite.rs", "// mine");
    let first = names(&folder, "tests/suite").remove(0);
    save(&folder, "later.jsonl", [answering(1, json!({})), numbered(bad(), 2)]);
    assert!(folder.run("suite later.jsonl").ok().contains("2 recordings, 1 of them new"));
    assert!(folder.run("suite later.jsonl").ok().contains("2 recordings, 0 of them new"));
    assert_eq!(folder.read(&format!("tests/suite/{first}")), good().to_json());
    assert_eq!(folder.read("tests/suite.rs"), "// mine");

    other.run("suite both.jsonl --out a/b").ok();
    assert_eq!(names(&other, "a/b"), names(&folder, "tests/suite"));
    assert!(!other.path("tests").exists());
}

#[test]
fn the_run_that_is_kept_is_small_but_not_empty_whatever_the_order() {
    let bodies = [
        json!({ "items": [] }),
        json!({ "items": [1, 2, 3] }),
        json!({ "items": [1] }),
        json!({ "items": vec![1; 50_000], "more": 1 }),
    ];
    let mut runs = Vec::from_iter(bodies.into_iter().zip(1..).map(|(body, number)| answering(number, body)));
    let best = runs[2].to_json();
    for _ in 0..runs.len() {
        let folder = Folder::new();
        save(&folder, "traffic.jsonl", runs.clone());
        folder.run("suite traffic.jsonl --out suite").ok();
        assert_eq!(
            Vec::from_iter(names(&folder, "suite").iter().map(|name| folder.read(&format!("suite/{name}")))),
            [&*best]
        );
        runs.rotate_left(1);
    }
}

#[test]
fn each_keeps_more_runs_of_a_path_as_long_as_they_are_unlike() {
    let folder = Folder::new();
    let totals = (100..300).chain([-5, 70_000]);
    save(&folder, "traffic.jsonl", totals.zip(1..).map(|(total, number)| answering(number, json!({ "total": total }))));
    for (each, expected) in [(2, 2), (9, 3), (9, 3)] {
        folder.run(&format!("suite traffic.jsonl --out suite --each {each}")).ok();
        assert_eq!(names(&folder, "suite").len(), expected);
    }
}

#[test]
fn runs_are_unlike_if_an_answer_has_a_time_that_is_much_further_off() {
    let now = good().started.duration_since(UNIX_EPOCH).unwrap().as_secs();
    let runs = [1, 2, 3, 9 * 24, 10 * 24].map(|hours| {
        let mut run = numbered(good(), hours);
        run.steps[0].answer = Answer::Output(Value::of(&json!({ "expires": now + hours * 3600 })).unwrap());
        run
    });
    let folder = Folder::new();
    save(&folder, "traffic.jsonl", runs);
    folder.run("suite traffic.jsonl --out suite --each 5").ok();
    assert_eq!(names(&folder, "suite").len(), 2);
}

#[test]
fn another_statement_or_a_step_that_fails_is_another_path() {
    let query = |number, sql: &str, id: u64| {
        let mut run = numbered(good(), number);
        run.steps[0].args = Some(Value::from_encoded(format!(r#"{{"sql":"{sql}","binds":{{"id":{id}}}}}"#)));
        run
    };
    let mut failing = query(4, "SELECT a", 1);
    failing.steps[3].answer = Answer::Fault(tower_replay::Fault::new("down"));
    let folder = Folder::new();
    save(
        &folder,
        "traffic.jsonl",
        [query(1, "SELECT a", 1), query(2, "SELECT a", 2), query(3, "SELECT b", 1), failing],
    );
    assert_eq!(folder.run("suite traffic.jsonl --out suite --json").json()[0]["paths"], 3);
}

#[test]
fn an_incident_stays_out_of_the_suite() {
    let folder = project();
    folder.run("test bad.json --service app()").ok();
    save(&folder, "traffic.jsonl", [good(), numbered(bad(), 1)]);
    let ran = folder.run(&format!("suite traffic.jsonl {SERVICE}"));
    assert!(ran.err.contains("left out 1 failing path"), "{ran:?}");
    assert_eq!(names(&folder, "tests/suite").len(), 1);
}

#[test]
fn an_incident_takes_its_failure_out_of_a_suite_that_was_built_before() {
    let folder = project();
    folder.run(&format!("suite both.jsonl {SERVICE}")).ok();
    let [fine, failing] = <[String; 2]>::try_from(names(&folder, "tests/suite")).unwrap();
    folder.write(&format!("tests/suite/{}", failing.replace(".json", ".pins")), "{}");
    folder.write("tests/suite/mine.json", numbered(bad(), 1).to_json());
    folder.run("test good.json --service app()").ok();
    let ran = folder.run("test bad.json --service app()");
    assert!(ran.code == 0 && ran.err.contains(&format!("removed tests/suite/{failing}")), "{ran:?}");
    assert_eq!(names(&folder, "tests/suite"), ["mine.json", &fine]);
}

#[test]
fn a_start_up_is_saved_once_and_the_test_uses_it() {
    let (folder, (startup, runs)) = (project(), with_startup());
    save(&folder, "traffic.jsonl", runs.into_iter().chain([startup.clone()]));
    folder.run("suite traffic.jsonl --service shop::app()").ok();
    assert_eq!(folder.run("check tests/suite --json").json()["spans"], 10);
    assert_eq!(folder.read(&format!("tests/suite/startup-{}.json", startup.id)), startup.to_json());
    folder.run("test traffic.jsonl --run bb --service shop::app() --name incident").ok();
    for test in ["tests/suite.rs", "tests/incident.rs"] {
        assert!(folder.read(test).contains(".try_service(|| shop::app())"));
    }
    assert!(Run::load(folder.path("tests/runs/incident.json")).unwrap().startup.unwrap().run.is_some());
}

#[test]
fn jobs_get_an_arm_each_and_their_names_stay_text() {
    let mut job = numbered(bad(), 1);
    (job.flow, job.input, job.output) = ("../\"ship\n".into(), Input::Value(Value::of(&1).unwrap()), Output::None);
    let folder = project();
    save(&folder, "traffic.jsonl", [good(), job]);
    folder.run(&format!("suite traffic.jsonl {SERVICE}")).assert_fails(2, "add --job");
    folder.run(&format!("suite traffic.jsonl {SERVICE} --job other=shop::ship")).assert_fails(2, "add --job");
    folder.run(&format!("suite traffic.jsonl {SERVICE} --job shop::ship")).ok();
    assert!(names(&folder, "tests/suite")[1].starts_with("ship-failure-"));
    assert_snapshot!(folder.read("tests/suite.rs"));
}

#[test]
fn bad_input_is_explained_and_writes_nothing() {
    let folder = project();
    let mut other = bad();
    other.service = Some("gateway".into());
    save(&folder, "two.jsonl", [good(), other]);
    folder.write("edited.json", bad().to_json().replace("FREE100", "*"));
    folder.run("suite good.json").assert_fails(2, "--service EXPR");
    folder.run(&format!("suite two.jsonl {SERVICE}")).assert_fails(1, "several services: gateway, shop");
    folder.run(&format!("suite edited.json {SERVICE}")).assert_fails(1, "was edited");
    folder.run(&format!("suite good.json --status 404 {SERVICE}")).assert_fails(1, "no whole run that matches");
    folder.run(&format!("suite missing.json {SERVICE}")).assert_fails(2, "missing.json");
    folder.run("suite good.json --out bad.json").assert_fails(2, "needs a folder");
    folder.run("suite both.jsonl --out .").assert_fails(2, "is in the suite's folder");
    assert!(!folder.path("tests").exists());
    folder.run(&format!("suite two.jsonl --recorded-by shop {SERVICE}")).ok();
}

#[test]
fn a_run_that_cannot_replay_is_passed_over() {
    let mut run = numbered(good(), 1);
    let Input::Request(request) = &mut run.input else { unreachable!() };
    (request.body.bytes, request.body.omitted) = (Vec::new(), Some("it is too large".to_owned()));
    run.omitted.push(Omission { place: "request body".into(), reason: "it is too large".to_owned() });
    let folder = Folder::new();
    save(&folder, "traffic.jsonl", [run, bad()]);
    let ran = folder.run("suite traffic.jsonl --out suite");
    assert!(ran.err.contains("passed over 1 run") && ran.out.contains("nothing"), "{ran:?}");
    assert_eq!(names(&folder, "suite").len(), 1);
}

#[test]
fn a_damaged_suite_is_not_added_to() {
    let folder = Folder::new();
    folder.run("suite good.json --out suite").ok();
    let file = names(&folder, "suite").remove(0);
    for damaged in [String::new(), good().to_json().replace("Bobby", "Robby")] {
        folder.write(&format!("suite/{file}"), damaged);
        folder.run("suite good.json --out suite").assert_fails(1, &file);
        assert_eq!(names(&folder, "suite"), [&*file]);
    }
}

/// Leaves what a failed `Replay::all` does.
fn leave_pending(folder: &Folder, file: &str, run: &Run, remedy: Json) {
    fs::create_dir_all(folder.path("suite/.pending")).unwrap();
    let pending =
        json!({ "recording": format!("elsewhere/{file}"), "run": run.id, "flow": run.flow, "remedy": remedy });
    folder.write(&format!("suite/.pending/{}.json", run.id), pending.to_string());
}

#[test]
fn an_outdated_recording_is_replaced_on_request() {
    for (has_other_steps, new) in [
        (true, renamed(2)),
        (false, {
            let mut run = numbered(good(), 2);
            run.started = renamed(2).started;
            run
        }),
    ] {
        let folder = Folder::new();
        folder.run("suite both.jsonl --out suite").ok();
        let [old, kept] = <[String; 2]>::try_from(names(&folder, "suite")).unwrap();
        folder.write(&format!("suite/{}", old.replace(".json", ".pins")), "{}");
        leave_pending(
            &folder,
            &old,
            &good(),
            json!({ "record": { "reason": "a new step", "has_other_steps": has_other_steps } }),
        );
        assert!(folder.run("review").ok().contains(&format!("Needs a new recording: a new step\n  ./suite/{old}")));

        let ran = folder.run("suite both.jsonl --out suite --replace");
        assert!(ran.err.contains("nothing to replace 1 outdated recording"), "{ran:?}");
        save(&folder, "traffic.jsonl", [good(), numbered(good(), 1), new.clone()]);
        assert!(folder.run("suite traffic.jsonl --out suite").err.contains("add --replace"));
        assert_eq!(folder.read(&format!("suite/{old}")), good().to_json());

        folder.run("suite traffic.jsonl --out suite --replace").ok();
        let files = Vec::from_iter(names(&folder, "suite").iter().map(|name| folder.read(&format!("suite/{name}"))));
        assert_eq!(files, [new.to_json(), folder.read(&format!("suite/{kept}"))]);
    }
}

#[test]
fn one_new_path_replaces_only_one_outdated_path() {
    let ending_in = |name: &'static str, mut run: Run| {
        run.steps[3].name = name.into();
        run
    };
    let (folder, old) = (Folder::new(), [good(), ending_in("save_gift", numbered(good(), 1))]);
    save(&folder, "old.jsonl", old.clone());
    folder.run("suite old.jsonl --out suite").ok();
    for file in names(&folder, "suite") {
        let run = Run::load(folder.path(&format!("suite/{file}"))).unwrap();
        leave_pending(&folder, &file, &run, json!({ "record": { "reason": "", "has_other_steps": true } }));
    }
    let new = [renamed(2), ending_in("insert_gift", renamed(3))];
    for (count, outdated) in [(1, 1), (2, 0)] {
        save(&folder, "new.jsonl", new[..count].to_vec());
        let row = folder.run("suite new.jsonl --out suite --replace --json").json()[0].take();
        assert_eq!((&row["paths"], row["outdated"].as_array().unwrap().len()), (&json!(2), outdated), "{row}");
    }
    assert_eq!(names(&folder, "suite").len(), 2);
}

#[test]
fn nothing_is_replaced_without_a_failed_test_or_by_a_run_that_lacks_the_new_command_too() {
    let folder = Folder::new();
    folder.run("suite good.json --out suite").ok();
    let old = names(&folder, "suite").remove(0);
    save(&folder, "later.jsonl", [renamed(2)]);
    folder.run("suite later.jsonl --out suite --replace").assert_fails(1, "Run the tests first");
    assert_eq!(names(&folder, "suite"), [&*old]);

    let remedy = json!({ "record": { "reason": "", "has_other_steps": true, "lacks": "check_fraud" } });
    leave_pending(&folder, &old, &good(), remedy);
    let ran = folder.run("suite later.jsonl --out suite --replace");
    assert!(ran.err.contains(&format!("is gone:\n  suite/{old}")), "{ran:?}");
    let mut new = renamed(3);
    new.steps[2].name = "check_fraud".into();
    save(&folder, "new.jsonl", [new]);
    folder.run("suite new.jsonl --out suite --replace").ok();
    assert!(!names(&folder, "suite").contains(&old));
}

#[test]
fn review_writes_only_the_groups_that_are_accepted() {
    let folder = Folder::new();
    folder.run("suite both.jsonl --out suite").ok();
    let files = names(&folder, "suite");
    let change = |title, place, before: Option<&str>, after| json!({ "title": title, "place": place, "before": before, "after": after });
    let header = change("the response has a new `x-version`", "response.headers.x-version", None, "\"2\"");
    let total =
        change("`body.order` in the response has another value", "response.body.order", Some("7"), "\"\x1b[2J\"");
    let accepted =
        json!({ "response.headers.x-version": { "now": "2" }, "response.body.order": { "was": 7, "now": 8 } });
    let proposal = |changes| json!({ "accept": { "changes": changes, "pinned": { "accepted": accepted, "free": ["step 0 args.id"] } } });
    leave_pending(&folder, &files[0], &good(), proposal(json!([total, header])));
    leave_pending(&folder, &files[1], &bad(), proposal(json!([header])));
    let pins = |file: &str| folder.path(&format!("suite/{file}")).with_extension("pins");

    folder.run_in(&["review"], "y\ny\n", &[("CI", "true")]).assert_fails(2, "`CI` is set");
    assert!(folder.run("review").ok().ends_with("0 accepted, 2 left\n"), "no answer is no yes");
    assert!(!pins(&files[0]).exists());
    assert_snapshot!(folder.run_with(&["review"], "what\r\nY\r\nn\r\n").ok());
    let written: Json = serde_json::from_slice(&fs::read(pins(&files[0])).unwrap()).unwrap();
    let entry = json!({ "accepted": { "response.headers.x-version": { "now": "2" } }, "free": ["step 0 args.id"] });
    assert_eq!(written, json!({ "aaaa000000000001": entry }));

    assert!(folder.run_with(&["review", "suite"], "y\n").ok().ends_with("1 accepted, 0 left\n"));
    assert!(fs::read_to_string(pins(&files[0])).unwrap().contains("response.body.order"));
    assert!(!folder.path("suite/.pending").exists());
    assert_eq!(folder.read(&format!("suite/{}", files[0])), good().to_json());
}
