//! A run that is not whole is refused, with the cause.

use serde_json::{Value as Json, json};
use tower_replay::import::LoadErrorKind::*;
use tower_replay::import::Loader;
use tower_replay::run::{Answer, RunId};
use tower_replay::{LoadError, Run, Runs, Value};

use crate::support::*;

fn changed(run: &Run, change: impl FnOnce(&mut Vec<Json>)) -> String {
    let mut otlp = otlp(run);
    change(spans(&mut otlp));
    otlp.to_string()
}

fn with_text(span: usize, key: &str, text: &str) -> String {
    changed(&run(0), |spans| *attribute(&mut spans[span], key) = json!({ "stringValue": text }))
}

fn accepting_edits(export: &str) -> Result<Run, LoadError> {
    Loader::new().reader(export.as_bytes()).accept_edits(true).load()?.only()
}

#[test]
fn a_lost_span_is_incomplete_even_if_edits_are_accepted() {
    let error = accepting_edits(&changed(&run(0), |spans| drop(spans.remove(1)))).unwrap_err();
    assert_says(&error, Incomplete, "(POST /checkout) is incomplete: 2 of its 3 steps are there. Either the export");
    let error = accepting_edits(&changed(&run(0), |spans| drop(spans.remove(0)))).unwrap_err();
    assert_says(&error, Incomplete, "its own span is missing");
    assert_eq!(error.run_id(), Some(RunId(ID)));
}

#[test]
fn a_lost_answer_is_incomplete() {
    let error = accepting_edits(&with_text(1, "replay.output", "")).unwrap_err();
    assert_says(&error, Incomplete, "step 0 (fetch_cart) has no attribute replay.output");
}

#[test]
fn a_cut_value_names_the_limit_and_cannot_be_accepted() {
    let mut long = run(0);
    long.steps[0].answer = Answer::Output(Value::of(&"x".repeat(5000)).unwrap());
    for (limit, cause) in [(2048, "2,048 bytes, probably by Tempo"), (300, "300 bytes, probably by a length limit")] {
        let export = changed(&long, |spans| {
            let value = &mut attribute(&mut spans[1], "replay.output")["stringValue"];
            *value = value.as_str().unwrap()[..limit].into();
        });
        let message = format!("replay.output of step 0 (fetch_cart) was cut at {cause}");
        assert_says(&only(&export).unwrap_err(), Edited, &message);
        assert_says(&accepting_edits(&export).unwrap_err(), Edited, &message);

        let whole = line(&long);
        assert_eq!(only(format!("{export}\n{whole}")).unwrap().to_json(), long.to_json());
        let cut = spans(&mut serde_json::from_str(&export).unwrap()).remove(1);
        let mut mixed = line_per_span(&long);
        mixed.insert(2, changed(&long, |spans| *spans = vec![cut]));
        assert_eq!(only(mixed.concat()).unwrap().to_json(), long.to_json());
    }
}

#[test]
fn an_edit_loads_only_on_request_and_saving_seals_it() {
    let export = with_text(3, "replay.args", r#"{"total":5}"#);
    assert_says(&only(&export).unwrap_err(), Edited, "its checksum differs");
    let sealed = only(accepting_edits(&export).unwrap().to_json()).unwrap();
    assert_eq!(sealed.steps[2].args.as_ref().unwrap().as_str(), r#"{"total":5}"#);
}

#[test]
fn an_edit_that_breaks_a_value_says_where() {
    let error = accepting_edits(&with_text(3, "replay.args", r#"{"total":****}"#)).unwrap_err();
    assert_says(&error, Edited, "replay.args of step 1/0 (charge_card) is no longer JSON");
}

#[test]
fn a_renamed_or_moved_step_is_an_edit() {
    let renamed = changed(&run(0), |spans| spans[1]["name"] = "fetch_user".into());
    let moved = changed(&run(0), |spans| spans[3]["parentSpanId"] = spans[0]["spanId"].clone());
    for export in [renamed, moved] {
        assert_says(&only(export).unwrap_err(), Edited, "its checksum differs");
    }
}

#[test]
fn what_backends_add_and_change_is_no_edit() {
    let export = changed(&run(0), |spans| {
        spans[0]["name"] = "renamed by a processor".into();
        *attribute(&mut spans[0], "url.path") = json!({ "stringValue": "****" });
        spans[1]["startTimeUnixNano"] = "5".into();
        spans[1]["attributes"].as_array_mut().unwrap().insert(0, json!({ "key": "span.kind", "value": {} }));
    });
    assert_eq!(only(export).unwrap().to_json(), run(0).to_json());
}

#[test]
fn a_format_from_the_future_says_to_upgrade() {
    let format = json!({ "key": "replay.format", "value": { "intValue": 3 } });
    let reshaped = changed(&run(0), |spans| spans[0]["attributes"] = json!([format]));
    for export in [with_text(0, "replay.format", "3"), reshaped] {
        assert_says(
            &only(export).unwrap_err(),
            FutureFormat,
            "is in format 3, and this version reads formats up to 2. Upgrade",
        );
    }
}

#[test]
fn steps_that_no_replay_could_follow_are_refused_despite_a_right_checksum() {
    type Flaw = fn(&mut Run);
    let flaws: [(&str, Flaw); 4] = [
        ("neither the run nor an earlier step", |run| run.steps[2].begin.order = 1),
        ("begins at the same place", |run| run.steps[1].begin.order = 0),
        ("replay.order of step 1/0", |run| run.steps[2].end.order = 0),
        ("replay.order of step 1/0", |run| run.steps[2].end.at = std::time::Duration::from_secs(1 << 40)),
    ];
    for (cause, flaw) in flaws {
        let mut run = run(0);
        flaw(&mut run);
        assert_says(&only(run.to_json()).unwrap_err(), Invalid, cause);
    }
}

#[test]
fn a_damaged_run_does_not_hide_the_others() {
    let export = changed(&run(0), |spans| drop(spans.pop())) + &line(&run(1));
    let runs = Runs::read(export.as_bytes()).unwrap();
    assert_eq!((runs.len(), runs.damaged().len()), (1, 1));
    assert!(runs.get(run(1).id).is_ok());
    assert_eq!(runs.get(run(0).id).unwrap_err().kind(), Incomplete);
    assert_eq!(runs.clone().only().unwrap_err().kind(), SeveralRuns);
    assert_eq!(runs.all().unwrap_err().kind(), Incomplete);
}

#[test]
fn recorded_text_in_an_error_cannot_steer_a_terminal() {
    let mut hostile = run(0);
    (hostile.flow, hostile.steps[0].name) = ("\x1b[2J".into(), "\x1b[2J".into());
    let lost = changed(&hostile, |spans| *attribute(&mut spans[1], "replay.output") = json!({}));
    let reply = json!({ "errors": [{ "msg": "\x1b[2J" }] }).to_string();
    for export in [lost, reply, line(&hostile) + &line(&run(1)), with_text(1, "replay.order", "\x1b[2J")] {
        let message = accepting_edits(&export).unwrap_err().to_string();
        assert!(message.contains(r"\u{1b}[2J") && !message.contains('\x1b'), "{message:?}");
    }
}
