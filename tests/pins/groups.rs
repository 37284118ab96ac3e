//! A folder of many recordings that fail for few causes.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};

use axum::extract::Path as Segment;
use axum::http::Request;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::{Json as Body, Router};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_replay::review::{Pending, Remedy};

use crate::support::*;

/// Bug 1 adds a header. Bug 2 also adds a field to one route, and bug 3 a command to the other.
fn routes(bug: u8) -> Router {
    let respond = move |body: Json| {
        let mut response = Body(body).into_response();
        if bug > 0 {
            response.headers_mut().insert("x-version", "2.0".parse().unwrap());
        }
        response
    };
    let room = move |Segment(id): Segment<u64>| async move {
        let mut room = load(json!({ "id": id })).await;
        if bug >= 2 {
            room["floor"] = json!(0);
        }
        respond(if id % 4 == 0 { room } else { json!({ "rooms": [room] }) })
    };
    let member = move |Segment(id): Segment<u64>| async move {
        if bug == 3 {
            wait(0).await;
        }
        respond(load(json!({ "id": id, "email": "grace@navy.example" })).await)
    };
    Router::new().route("/rooms/{id}", get(room)).route("/members/{id}", get(member))
}

fn replay(folder: &Path, bug: u8) -> Result<usize, ReplayError> {
    Replay::all(folder, |replay| replay.service(move || routes(bug)))
}

/// 64 recordings, half of each route.
fn suite() -> Option<Folder> {
    let folder = Folder::or_pin(|folder| replay(folder, bug()).map(drop))?;
    let recorder = Recorder::in_memory();
    let app = routes(0).layer(recorder.layer());
    let runs = block_on(async {
        for id in 0..64 {
            let request = Request::get(format!("/{}/{id}", ["rooms", "members"][id % 2])).body(String::new());
            app.clone().oneshot(request.unwrap()).await.unwrap().into_body().collect().await.unwrap();
        }
        recorder.runs().await.unwrap()
    });
    runs.iter().for_each(|run| run.save(folder.path(&format!("{}.json", run.id))).unwrap());
    Some(folder)
}

/// The report of another process, which has no `CI` and so leaves what is pending.
fn fail(folder: &Folder, bug: u8) -> String {
    let output = folder.try_pin(&[("TOWER_REPLAY", ""), ("BUG", &bug.to_string())]);
    assert!(!output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn one_difference_is_reported_once_and_diagnosed_once() {
    let Some(folder) = suite() else { return };
    let builds = Arc::new(AtomicUsize::new(0));
    let counted = |bug| {
        let result = Replay::all(folder.path(""), |replay| {
            let builds = builds.clone();
            replay.service(move || (builds.fetch_add(1, Relaxed), routes(bug)).1)
        });
        (result, builds.swap(0, Relaxed))
    };
    let ((passed, to_pass), (failed, to_fail)) = (counted(0), counted(1));
    assert_eq!(passed.unwrap(), 64);
    let error = failed.unwrap_err();
    let report = error.to_string();
    assert!(report.contains("--- 64 × the response has a new `x-version` ---"), "{report}");
    assert!(report.lines().count() < 30 && report.contains("tower-replay review"), "{report}");
    assert!(error.failures().iter().all(|failure| failure.divergence().unwrap().kind() == DivergenceKind::Output));
    assert_eq!(replay(&folder.path(""), 1).unwrap_err().to_string(), report, "the example is always the same");
    // Each thread may be diagnosing a recording before the cause is known.
    let threads = std::thread::available_parallelism().unwrap().get();
    assert!(to_fail <= to_pass + 64 + 2 * 60 * threads, "{to_fail} runs to fail, and {to_pass} to pass");
}

#[test]
fn groups_are_accepted_one_by_one() {
    let Some(folder) = suite() else { return };
    let report = fail(&folder, 2);
    assert!(report.contains("32 × the response has a new `floor` ---\nin GET /rooms/{id} (32)"), "{report}");
    for mut pending in Pending::find(&folder.path("")).unwrap() {
        pending.accept(|change| change.title.contains("x-version")).unwrap();
    }
    assert_eq!(Pending::find(&folder.path("")).unwrap().len(), 32);
    assert!(fail(&folder, 2).contains("32 of 64 recordings failed"));
    assert!(folder.try_pin(&[("TOWER_REPLAY", ""), ("BUG", "1")]).status.success());
    assert!(!folder.path(".pending").exists(), "a recording that passes is no longer pending");
    assert!(fail(&folder, 0).contains("64 × the response no longer has `x-version`"));
}

#[test]
fn the_report_names_the_changes_behind_the_first() {
    let Some(folder) = suite() else { return };
    let report = replay(&folder.path(""), 2).unwrap_err().to_string();
    assert!(report.contains("(32)\nalso, in 32 of them: the response has a new `x-version`"), "{report}");
    let without_routes = Replay::all(folder.path(""), |replay| replay.service(Router::new));
    let report = without_routes.unwrap_err().to_string();
    assert!(report.contains("64 × the code no longer calls `load`"), "{report}");
    assert!(report.contains("(32)\nalso, in 64 of them: the status is 404, and was 200"), "{report}");
}

#[test]
fn a_folder_that_only_lacks_pins_is_told_to_pin() {
    let (folder, flow) = (Folder::new(), |_| store("to", "audit@shop.example"));
    folder.keep(&record(flow));
    let report = report(Replay::all(folder.path(""), |replay| play(replay, flow, 0)).map(drop));
    assert!(report.contains("TOWER_REPLAY=pin") && !report.contains("accept"), "{report}");
}

#[test]
fn accepting_all_leaves_those_that_need_a_new_recording() {
    let Some(folder) = suite() else { return };
    let report = folder.accept(3).unwrap_err();
    assert!(report.contains("32 of 64") && report.contains("32 × the code asks for `wait`"), "{report}");
    assert!(report.contains("(needs a new recording)") && report.contains("--replace"), "{report}");
    let pending = Pending::find(&folder.path("")).unwrap();
    assert_eq!(pending.len(), 32);
    let lacks_wait = |remedy: &Remedy| matches!(remedy, Remedy::Record { lacks: Some(name), .. } if name == "wait");
    assert!(pending.iter().all(|it| it.flow == "GET /members/{id}" && lacks_wait(&it.remedy)));
}

#[test]
fn nothing_is_pending_under_ci() {
    let Some(folder) = suite() else { return };
    assert!(!folder.try_pin(&[("TOWER_REPLAY", "accept"), ("BUG", "1"), ("CI", "1")]).status.success());
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 64);
}

#[test]
fn a_secret_from_the_settings_is_not_left_pending() {
    let flow = |bug: u8| store("settings", if bug == 0 { json!({}) } else { json!({ "password": "hunter2" }) });
    let replay = |folder: &Path| Replay::all(folder, |replay| play(replay, flow, bug())).map(drop);
    let Some(folder) = Folder::or_pin(replay) else { return };
    (0..4).for_each(|number| record(flow).save(folder.path(&format!("{number}.json"))).unwrap());
    let report = fail(&folder, 1);
    assert!(report.contains("4 × a changed value looks like a real secret") && !report.contains("hunter2"), "{report}");
    assert!(report.contains("`.dummy(value)`") && report.contains("--replace"), "{report}");
    let pending = Pending::find(&folder.path("")).unwrap();
    assert_eq!(
        pending.iter().filter(|it| matches!(it.remedy, Remedy::Record { has_other_steps: false, .. })).count(),
        4
    );
    for file in fs::read_dir(folder.path(".pending")).unwrap() {
        assert!(!fs::read_to_string(file.unwrap().path()).unwrap().contains("hunter2"));
    }
}

#[test]
fn recordings_are_replayed_side_by_side() {
    // With fewer threads than this, the barrier would never open.
    let barrier = Barrier::new(4);
    let Some(folder) = Folder::or_pin(|folder| Replay::all(folder, |_| Ok(barrier.wait())).map(drop)) else { return };
    let runs: String = (0..4).map(|_| record(|_| store("total", 7)).to_json()).collect();
    fs::write(folder.path("runs.jsonl"), runs).unwrap();
    assert!(folder.try_pin(&[("RUST_TEST_THREADS", "4")]).status.success());
}
