//! A report names a cause only on evidence.

use std::collections::HashSet;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use axum::Router;
use axum::http::{HeaderMap, Request, StatusCode};
use axum::routing::get;

use crate::messages::serve;
use crate::support::*;

#[test]
fn commands_in_hash_order_get_that_diagnosis() {
    let flow = |count: u8, bug| async move {
        let mut ids = Vec::from_iter(HashSet::<u8>::from_iter(0..count));
        if bug == 0 {
            ids.sort();
        }
        for id in ids {
            store("id", id).await?;
        }
        Ok(Json::Null)
    };
    for count in [2, 3, 20] {
        let run = record(move |bug| flow(count, bug));
        play(Replay::of(&run), move |bug| flow(count, bug), 0).unwrap();
        let report = report(play(Replay::of(&run), move |bug| flow(count, bug), 1));
        assert!(report.contains("follows the order of a `HashMap`"), "{report}");
        assert!(report.contains("a call of `store` that") && !report.contains("`store` has moved"), "{report}");
    }
}

#[test]
fn a_value_in_hash_order_is_never_pinned() {
    let flow =
        |_| store("secret", Vec::from_iter(HashSet::<char>::from_iter('a'..='m')).into_iter().collect::<String>());
    let folder = Folder::new();
    let result = play(Replay::of(&folder.keep(&record(flow))), flow, 0).unwrap_err();
    assert!(!result.to_string().contains("=accept"), "{result}");
    assert_eq!(result.divergence().unwrap().kind(), DivergenceKind::Arguments);
    assert!(result.to_string().contains("follows the order of a `HashMap`"), "{result}");
}

#[test]
fn a_branch_that_became_random_gets_that_diagnosis() {
    for is_heads in [false, true] {
        let flow = move |bug| async move {
            if bug == 0 || rand::random::<bool>() == is_heads { store("audit", 7).await } else { Ok(Json::Null) }
        };
        let report = report(play(Replay::of(&record(flow)), flow, 1));
        assert!(report.contains("other random numbers"), "{report}");
    }
}

#[test]
fn redaction_is_blamed_only_if_the_flow_acts_on_a_secret() {
    fn routes(bug: u8) -> Router {
        let handler = move |headers: HeaderMap| async move {
            if bug == 1 && headers["authorization"] != "Bearer Fig4Lantern2Oak5Harbour3" {
                return Err(StatusCode::UNAUTHORIZED);
            } else if bug == 2 {
                load(json!("a cache that was warm live")).await;
            }
            store("total", if bug == 3 { 8 } else { 7 }).await.unwrap();
            Ok(if bug == 4 { "other" } else { "done" })
        };
        Router::new().route("/", get(handler))
    }
    let request = Request::get("/").header("authorization", "Bearer Fig4Lantern2Oak5Harbour3");
    let run = serve(routes(0), request.body(String::new()).unwrap());
    Replay::of(&run).service(|| routes(0)).unwrap();
    for bug in 1..=4 {
        let report = Replay::of(&run).service(move || routes(bug)).unwrap_err().to_string();
        assert_eq!(report.contains("possible causes"), bug == 1, "{report}");
        assert_eq!(report.contains("request header authorization"), bug == 1, "{report}");
        assert!(!report.contains("now()"), "{report}");
    }
}

#[test]
fn a_new_refusal_is_not_blamed_on_a_token_that_a_command_checks() {
    fn routes(is_changed: bool) -> Router {
        let handler = move |headers: HeaderMap| async move {
            store("token", headers["authorization"].to_str().unwrap()).await.unwrap();
            if is_changed { StatusCode::FORBIDDEN } else { StatusCode::OK }
        };
        Router::new().route("/", get(handler))
    }
    let request = Request::get("/").header("authorization", "Bearer Fig4Lantern2Oak5Harbour3");
    let run = serve(routes(false), request.body(String::new()).unwrap());
    let report = Replay::of(&run).service(|| routes(true)).unwrap_err().to_string();
    assert!(report.contains("403") && !report.contains("possible causes"), "{report}");
}

/// The report on this code names one cause, or none.
#[track_caller]
fn assert_cause(flow: impl Flow, bug: u8, cause: Option<&str>) {
    let report = report(play(Replay::of(&record(flow.clone())), flow, bug));
    let causes =
        report.lines().skip_while(|line| *line != "possible causes:").skip(1).take_while(|line| !line.is_empty());
    let found: Vec<_> = causes.map(|line| cause.is_some_and(|cause| line.contains(cause))).collect();
    assert_eq!(found, Vec::from_iter(cause.map(|_| true)), "{report}");
}

fn is_live() -> bool {
    setting("live", "test") == "live"
}

#[test]
fn fresh_ids_that_are_sorted_or_hashed_get_that_diagnosis() {
    let flow = |bug| async move {
        let mut ids = Vec::from_iter((0..12).map(|_| new_id()));
        store("made", &ids).await?;
        match bug {
            1 => ids.sort(),
            2 => ids = Vec::from_iter(HashSet::<_>::from_iter(ids)),
            3 => ids.swap(0, 1),
            _ => {}
        }
        store("locked", ids).await
    };
    assert_cause(flow, 1, Some("if they are sorted"));
    assert_cause(flow, 2, Some("the order of a `HashMap`"));
    assert_cause(flow, 3, Some("must be the same wherever"));
}

#[test]
fn a_duration_by_stds_instant_gets_that_diagnosis() {
    let units: [fn(Duration) -> u128; 3] =
        [|time| time.as_secs().into(), |time| time.as_millis(), |time| time.as_nanos()];
    for unit in units {
        let flow = move |_| async move {
            let started = Instant::now();
            wait(2).await;
            store("took", json!(unit(started.elapsed() + Duration::from_secs(if is_live() { 3600 } else { 0 })) as u64))
                .await
        };
        assert_cause(flow, 0, Some("std's `Instant`"));
    }
    let polls = |_| async {
        let deadline = Instant::now() + Duration::from_secs(60);
        // Live, the deadline passes after 70 polls.
        for _ in (0..).take_while(|&done| Instant::now() < deadline && !(is_live() && done == 70)) {
            store("poll", 1).await?;
        }
        Ok(Json::Null)
    };
    assert_cause(polls, 0, Some("std's `Instant`"));
    let only_reads = |bug| store("total", json!((Instant::now(), bug).1));
    assert_cause(only_reads, 1, None);
    static CALLS: AtomicU64 = AtomicU64::new(0);
    let also_counts = |_| store("total", json!((Instant::now(), CALLS.fetch_add(1, Relaxed)).1));
    assert_cause(also_counts, 0, Some("as shared state does"));
}

#[test]
fn a_duration_by_the_wall_clock_gets_that_diagnosis() {
    let flow = |bug| {
        let started = SystemTime::now();
        std::thread::sleep(Duration::from_millis(if is_live() { 5 } else { 0 }));
        store("took", started.elapsed().unwrap().as_millis() as u64 + u64::from(bug))
    };
    assert_cause(flow, 0, Some("between two readings"));
    let expiry = |bug| {
        let in_days = SystemTime::now() + Duration::from_secs(86_400 * u64::from(bug));
        store("expires", jiff::Timestamp::try_from(in_days).unwrap().strftime("%F").to_string())
    };
    assert_cause(expiry, 1, None);
}

#[test]
fn an_id_or_a_time_in_a_static_gets_that_diagnosis() {
    // The first is that of the live process, and the second that of the test's.
    static WORKERS: [LazyLock<Json>; 2] = [const { LazyLock::new(|| json!(new_id())) }; 2];
    static STARTS: [LazyLock<Json>; 2] = [const { LazyLock::new(|| json!(jiff::Timestamp::now().to_string())) }; 2];
    for values in [&WORKERS, &STARTS] {
        assert_cause(move |_| store("since", &*values[usize::from(!is_live())]), 0, Some("as in a `static`"));
    }
    assert_cause(|bug| store("total", 7 + bug), 1, None);
    let constants =
        [["2020-01-31", "2020-02-29"], ["2020-01-31T09:00:00Z", "2020-01-31T10:00:00Z"], ["5500000001", "5500000002"]];
    for texts in constants {
        assert_cause(move |bug| store("since", texts[usize::from(bug)]), 1, None);
    }
}
