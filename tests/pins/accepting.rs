//! `TOWER_REPLAY=accept`. Here bug 1 is a change that is meant.

use std::fs;
use std::time::{SystemTime, UNIX_EPOCH};

use futures_util::future::join_all;

use crate::support::*;

/// A folder with a recording of `flow`, for which another process can accept a bug.
fn recorded(flow: impl Flow) -> Option<(Folder, Run)> {
    let folder = Folder::or_pin(|folder| play(Replay::of(&Run::load(folder)?), flow.clone(), bug()))?;
    let run = folder.keep(&record(flow));
    Some((folder, run))
}

/// Once bug 1 is accepted, it passes, and neither the recorded code nor another bug does. Gives the run's pins.
#[track_caller]
fn assert_accepted(flow: impl Flow, bugs: u8) -> Option<Json> {
    let (folder, run) = recorded(flow.clone())?;
    let recording = fs::read(folder.path("run.json")).unwrap();
    assert!(play(Replay::of(&run), flow.clone(), 1).is_err());
    folder.accept(1).unwrap_or_else(|report| panic!("{report}"));
    play(Replay::of(&run), flow.clone(), 1).unwrap();
    for bug in (0..=bugs).filter(|&bug| bug != 1) {
        assert!(play(Replay::of(&run), flow.clone(), bug).is_err(), "bug {bug} passes");
    }
    assert_eq!(folder.accept(1).unwrap(), "", "nothing is written again");
    assert_eq!(fs::read(folder.path("run.json")).unwrap(), recording);
    let pins: Json = serde_json::from_slice(&fs::read(folder.path("run.pins")).unwrap()).unwrap();

    folder.accept(0).unwrap_or_else(|report| panic!("{report}"));
    play(Replay::of(&run), flow.clone(), 0).unwrap();
    assert!(play(Replay::of(&run), flow, 1).is_err(), "going back is accepted in the same way");
    Some(pins[run.id.to_string()].clone())
}

/// No bug is accepted, and nothing is written. Gives the reports.
#[track_caller]
fn assert_refused(flow: impl Flow, bugs: u8) -> Vec<String> {
    let Some((folder, _)) = recorded(flow) else { return Vec::new() };
    let reports = (1..=bugs).map(|bug| folder.accept(bug).expect_err(&format!("bug {bug} is accepted"))).collect();
    assert!(!folder.path("run.pins").exists());
    reports
}

fn seconds() -> u128 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros()
}

#[test]
fn new_changed_and_removed_places_are_written_readably_and_then_compared() {
    let flow = |bug: u8| async move {
        store("row", if bug == 0 || bug == 2 { json!({ "id": 1 }) } else { json!({ "id": 1, "floor": null }) }).await?;
        Ok(match bug {
            0 => json!({ "total": 7, "old": true }),
            3 => json!({ "total": 7 }),
            4 => json!({ "total": 9 }),
            5 => json!({ "total": 8, "old": true }),
            6 => json!({ "total": "8" }),
            7 => json!({ "total": 8, "more": 1 }),
            _ => json!({ "total": 8 }),
        })
    };
    let Some(pins) = assert_accepted(flow, 7) else { return };
    let accepted = json!({
        "step 0 args.row.floor": { "now": null },
        "output.total": { "was": 7, "now": 8 },
        "output.old": { "was": true },
    });
    assert_eq!(pins, json!({ "accepted": accepted }));
}

#[test]
fn an_added_item_is_not_taken_for_one_that_replaces_another() {
    let lists = [vec!["read", "write"], vec!["read", "admin", "write"], vec!["read", "admin"]];
    assert_accepted(move |bug: u8| store("roles", lists[usize::from(bug)].clone()), 2);
}

#[test]
fn a_replaced_item_is_not_taken_for_an_added_one() {
    let lists = [vec!["read", "write"], vec!["read", "admin"], vec!["read", "admin", "write"]];
    assert_accepted(move |bug: u8| store("roles", lists[usize::from(bug)].clone()), 2);
}

#[test]
fn all_of_a_long_new_key_counts() {
    let key = |bug: u8| format!("https://shop.example/{}{bug}", "page/".repeat(30));
    assert_accepted(move |bug: u8| store("hits", if bug == 0 { json!({}) } else { json!({ key(bug): 1 }) }), 2);
}

#[test]
fn times_and_fresh_ids_beside_a_change_stay_free() {
    let flow = |bug: u8| async move {
        let id = insert("id", new_id()).await;
        wait(3).await;
        let at = seconds() + if bug == 2 { 1_000_000 } else { 0 };
        Ok(json!({ "id": id, "at": at as u64, "version": bug.min(1) }))
    };
    let Some(pins) = assert_accepted(flow, 2) else { return };
    assert_eq!(pins["accepted"], json!({ "output.version": { "was": 0, "now": 1 } }));
}

#[test]
fn a_new_place_may_hold_a_time_an_id_a_token_or_a_stand_in() {
    let flow = |bug: u8| async move {
        let user = load(json!({ "email": "grace@navy.example" })).await;
        let mut page = json!({});
        if bug > 0 {
            page["id"] = if bug == 2 { json!("none") } else { json!(new_id()) };
            page["token"] = json!(if bug == 3 { String::new() } else { new_token() });
            page["email"] = if bug == 4 { json!("ada@shop.example") } else { user["email"].clone() };
            page["at"] = json!(seconds() as u64 + if bug == 5 { 1_000_000 } else { 0 });
        }
        Ok(page)
    };
    assert_accepted(flow, 5);
}

#[test]
fn another_expiry_is_accepted_though_it_looks_like_a_time() {
    let flow = |bug: u8| store("expires", seconds() + 3_600_000_000 * (u128::from(bug) + 1));
    assert_accepted(flow, 2);
}

#[test]
fn every_call_of_a_loop_is_accepted_at_once() {
    let flow = |bug: u8| async move {
        let row = |id| if bug == 0 || (bug, id) == (2, 17) { json!({ "id": id }) } else { json!({ "id": id, "v": 2 }) };
        for id in 0..20 {
            insert("row", row(id)).await;
        }
        join_all((20..30).map(|id| store("row", row(id)))).await;
        Ok(Json::Null)
    };
    let Some(pins) = assert_accepted(flow, 2) else { return };
    assert_eq!(pins["accepted"].as_object().unwrap().len(), 30);
}

#[test]
fn a_removed_command_is_accepted_and_the_others_keep_their_order() {
    let flow = |bug: u8| async move {
        if bug != 2 {
            load(json!(1)).await;
        }
        if bug == 0 {
            wait(1).await;
        }
        tower_replay::now();
        store("total", if bug == 3 { 8 } else { 7 }).await?;
        if bug == 2 {
            load(json!(1)).await;
        }
        Ok(Json::Null)
    };
    let Some(pins) = assert_accepted(flow, 3) else { return };
    assert_eq!(pins, json!({ "removed": { "step 1": "wait" } }));
}

#[test]
fn what_the_recording_cannot_answer_needs_a_new_one() {
    let flow = |bug: u8| async move {
        store("total", bug).await?;
        match bug {
            1 => wait(1).await,
            2 => panic!("a bug"),
            3 => return Err(Fault::new("no such column")),
            _ => {}
        }
        Ok(Json::Null)
    };
    for report in assert_refused(flow, 3) {
        assert!(report.contains("cannot be accepted, since the recording has no answers"), "{report}");
    }
}

#[test]
fn a_value_that_would_not_repeat_is_refused() {
    static CALLS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
    let flow = |bug: u8| async move {
        let order = Vec::from_iter(std::collections::HashSet::<u8>::from_iter(0..20));
        Ok(match bug {
            0 => json!({}),
            1 => json!({ "order": order }),
            _ => json!({ "calls": CALLS.fetch_add(1, std::sync::atomic::Ordering::Relaxed) }),
        })
    };
    assert_refused(flow, 2);
}

#[test]
fn a_secret_from_the_settings_is_neither_written_nor_printed() {
    const SECRETS: [&str; 4] = ["hunter2", "Plum7Kettle9Elm2Anchor8", "correct-horse", "opensesame"];
    let flow = |bug: u8| async move {
        let call = command("call");
        let call = match bug {
            1 => call.arg("password", SECRETS[0]),
            2 => call.arg("note", SECRETS[1]),
            3 => call.arg("url", &format!("postgres://app:{}@db.internal/shop", SECRETS[2])),
            4 => call.secret_arg("word", SECRETS[3]),
            _ => call,
        };
        call.run_infallible(|| async {}).await;
        Ok(Json::Null)
    };
    for (report, secret) in assert_refused(flow, 4).iter().zip(SECRETS) {
        assert!(report.contains("`.dummy(value)`") && !report.contains(secret), "{report}");
    }
}

#[test]
fn a_dummy_is_written_as_its_number() {
    const KEY: &str = "Plum7Kettle9Elm2Anchor8";
    let flow = |bug: u8| store("settings", if bug == 0 { json!({}) } else { json!({ "api_key": KEY }) });
    let replay = |run: &Run, bug| play(Replay::of(run).dummy(KEY), flow, bug);
    let Some(folder) = Folder::or_pin(|folder| replay(&Run::load(folder)?, bug())) else { return };
    let run = folder.keep(&record(flow));
    let printed = folder.accept(1).unwrap();
    let pins = fs::read_to_string(folder.path("run.pins")).unwrap();
    assert!(pins.contains("<dummy 1>") && !(pins + &printed).contains(KEY));
    replay(&run, 1).unwrap();
    assert!(play(Replay::of(&run).dummy("another-key"), flow, 1).is_err());
}

#[test]
fn a_short_dummy_is_written_as_its_number_where_it_is_a_whole_word() {
    let settings = json!({ "password": "test", "authorization": "Bearer test", "tag": "latest" });
    let flow = move |bug: u8| store("settings", if bug == 0 { json!({}) } else { settings.clone() });
    let replay = |run: &Run, bug| play(Replay::of(run).dummy("test"), flow.clone(), bug);
    let Some(folder) = Folder::or_pin(|folder| replay(&Run::load(folder)?, bug())) else { return };
    let run = folder.keep(&record(flow.clone()));
    folder.accept(1).unwrap_or_else(|report| panic!("{report}"));
    let pins = fs::read_to_string(folder.path("run.pins")).unwrap();
    assert!(pins.contains(r#""<dummy 1>""#) && pins.contains("Bearer <dummy 1>") && pins.contains("latest"), "{pins}");
    replay(&run, 1).unwrap();
}

#[test]
fn accepting_names_every_change() {
    let flow = |bug: u8| async move { Ok(json!({ "version": bug, "total": bug })) };
    let replay = |folder: &std::path::Path| Replay::all(folder, |replay| play(replay, flow, bug())).map(drop);
    let Some(folder) = Folder::or_pin(replay) else { return };
    folder.keep(&record(flow));
    let printed = folder.accept(1).unwrap();
    assert!(printed.contains("`version` in the result") && printed.contains("`total` in the result"), "{printed}");
}

#[test]
fn a_changed_call_gets_the_answer_of_the_recorded_one_that_it_is_most_like() {
    let flow = |bug: u8| async move {
        let mut last = 0;
        for n in if bug == 0 { 1..=2 } else { 2..=2 } {
            let call = if bug == 0 { command("price") } else { command("price").arg("currency", "EUR") };
            last = call.arg("n", &n).run_infallible(|| async { n * 10 }).await;
        }
        Ok(json!(last))
    };
    let Some(pins) = assert_accepted(flow, 1) else { return };
    let accepted = json!({ "step 1 args.currency": { "now": "EUR" } });
    assert_eq!(pins, json!({ "removed": { "step 0": "price" }, "accepted": accepted }));
}

#[test]
fn an_accepted_fresh_id_may_be_any_fresh_id() {
    let flow = |bug: u8| async move {
        (bug == 2).then(new_id);
        Ok(if bug == 0 { json!({}) } else { json!({ "meta": { "id": new_id() } }) })
    };
    let Some((folder, run)) = recorded(flow) else { return };
    folder.pin();
    folder.accept(1).unwrap_or_else(|report| panic!("{report}"));
    play(Replay::of(&run), flow, 2).unwrap();
    folder.try_pin(&[("BUG", "1")]);
    play(Replay::of(&run), flow, 2).unwrap();
}

#[test]
fn accepting_also_pins() {
    let flow = |bug: u8| async move {
        store("to", if bug == 2 { "sales@shop.example" } else { "audit@shop.example" }).await?;
        Ok(json!(bug.min(1)))
    };
    let Some(pins) = assert_accepted(flow, 2) else { return };
    assert_eq!(pins["pins"], json!({ "step 0 args.to": "audit@shop.example" }));
}

#[test]
fn a_mistyped_request_is_an_error() {
    let Some((folder, _)) = recorded(|bug: u8| store("total", bug)) else { return };
    let output = folder.try_pin(&[("TOWER_REPLAY", "acept")]);
    assert!(String::from_utf8_lossy(&output.stdout).contains(r#"TOWER_REPLAY is "acept""#));
}

#[test]
fn a_report_says_that_it_compares_with_an_accepted_value() {
    let flow = |bug: u8| store("total", bug);
    let Some((folder, run)) = recorded(flow) else { return };
    assert!(!report(play(Replay::of(&run), flow, 2)).contains("is the accepted value"));
    folder.accept(1).unwrap();
    assert!(report(play(Replay::of(&run), flow, 2)).contains("is the accepted value"));
}

#[test]
fn nothing_is_accepted_under_ci() {
    let Some((folder, _)) = recorded(|bug: u8| store("total", bug)) else { return };
    let output = folder.try_pin(&[("TOWER_REPLAY", "accept"), ("BUG", "1"), ("CI", "true")]);
    assert!(String::from_utf8_lossy(&output.stdout).contains("because `CI` is set"));
    assert!(!output.status.success() && !folder.path("run.pins").exists());
}

#[test]
fn answer_new_answers_only_the_calls_that_the_recording_lacks() {
    let flow = |bug: u8| async move {
        let mut prices = Vec::new();
        for id in 0..30 + u64::from(bug) {
            prices.push(command("price").arg("id", &id).run_infallible(|| async { id + 100 }).await);
        }
        Ok(json!(prices))
    };
    let run = record(flow);
    assert!(report(play(Replay::of(&run), flow, 1)).contains(".answer_new(name, value)"));
    let unanswered = Replay::of(&run).after_change().job(move |()| flow(1)).unwrap_err();
    assert!(unanswered.to_string().contains(r#".answer_new("price", value)"#), "{unanswered}");
    let fixed = Replay::of(&run).after_change().answer_new("price", 1).answer_new("price", 2).job(move |()| flow(3));
    assert_eq!(fixed.unwrap().into_output().unwrap(), json!(Vec::from_iter((100..130).chain([1, 2, 2]))));
}

#[test]
fn answer_new_does_not_hide_changed_arguments() {
    let flow = |bug: u8| async move {
        for id in [vec![1, 2], vec![0, 1, 2], vec![1, 9, 3]][usize::from(bug)].clone() {
            command("price").arg("id", &id).run_infallible(|| async { id + 100 }).await;
        }
        Ok(Json::Null)
    };
    let run = record(flow);
    let replay = || Replay::of(&run).after_change().answer_new("price", 5);
    replay().job(move |()| flow(1)).unwrap();
    assert_eq!(kind(replay().job(move |()| flow(2)).map(drop)), DivergenceKind::Arguments);
    replay().allow_args("price").job(move |()| flow(2)).unwrap();
}
