//! Times, fresh UUIDs and dummies need no pin.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use tower_replay::run::Output;
use tower_replay::{Value, spawn, timeout};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn a_time_may_differ_within_its_bracket_however_it_is_written() {
    let forms: [fn(SystemTime) -> Json; 8] = [
        |time| json!(time),
        |time| json!(Timestamp::try_from(time).unwrap().to_string()),
        |time| json!(format!("/log?since={}&n=1", Timestamp::try_from(time).unwrap().to_string().replace(':', "%3A"))),
        |time| json!(Timestamp::try_from(time).unwrap().strftime("%a, %d %b %Y %H:%M:%S GMT").to_string()),
        |time| json!(time.duration_since(UNIX_EPOCH).unwrap().as_secs()),
        |time| json!(time.duration_since(UNIX_EPOCH).unwrap().as_secs_f64()),
        |time| json!(format!("report-{}.csv", time.duration_since(UNIX_EPOCH).unwrap().as_micros())),
        |time| {
            // As the `time` crate stores a date and a time with an offset.
            let parts = Timestamp::try_from(time).unwrap().strftime("%Y %j %H %M %S %N 0 0 0").to_string();
            json!(Vec::from_iter(parts.split(' ').map(|part| part.parse::<u32>().unwrap())))
        },
    ];
    for form in forms {
        let flow = move |bug| async move {
            wait(2).await;
            store("expires", form(SystemTime::now() + HOUR * (1 + u32::from(bug)))).await?;
            Ok(form(SystemTime::now()))
        };
        assert_free(flow, 1);
    }
}

#[test]
fn a_time_in_an_unknown_form_may_equal_one_end_of_its_bracket() {
    let flow = |bug| async move {
        let before: SystemTime = command("stamp").run_infallible(|| async { SystemTime::now() }).await;
        store("state", if SystemTime::now() >= before + HOUR * u32::from(bug) { "due" } else { "early" }).await
    };
    let mut run = record(flow);
    // However busy the machine was, the bracket now holds the stamp.
    run.steps[0].end.at = Duration::ZERO;
    run.steps[1].begin.at += Duration::from_secs(60);
    play(Replay::of(&run), flow, 0).unwrap();
    assert_eq!(kind(play(Replay::of(&run), flow, 1)), DivergenceKind::Arguments);
}

#[test]
fn a_coin_that_takes_turns_as_the_clock_does_is_no_time() {
    static TOSSED: Mutex<Vec<Vec<bool>>> = Mutex::new(Vec::new());
    let flow = |bug: u8| {
        let (coins, _) = (Vec::from_iter((0..256).map(|_| rand::random::<bool>())), SystemTime::now());
        TOSSED.lock().unwrap().push(coins.clone());
        store("role", if bug > 0 && coins[usize::from(bug)] { "admin" } else { "viewer" })
    };
    let run = record(flow);
    play(Replay::of(&run), flow, 0).unwrap();
    let trials = TOSSED.lock().unwrap().split_off(1);
    let takes_turns =
        |&coin: &u8| trials.windows(2).all(|pair| pair[0][usize::from(coin)] != pair[1][usize::from(coin)]);
    assert!(play(Replay::of(&run), flow, (1..=255).find(takes_turns).unwrap()).is_err());
}

#[test]
fn a_time_from_the_other_side_of_a_slow_call_differs() {
    let stamped = |is_after: bool| {
        move |bug| async move {
            let before = SystemTime::now();
            wait(30).await;
            store("at", if is_after == (bug == 0) { SystemTime::now() } else { before }).await
        }
    };
    assert_free(stamped(true), 1);
    assert_free(stamped(false), 1);
}

#[test]
fn each_task_has_a_bracket_of_its_own() {
    let flow = |bug| async move {
        let task = move |number: u64| async move {
            wait(1 + number).await;
            let at = SystemTime::now() + HOUR * u32::from(bug);
            // Other tasks' events fall between reading the clock and using it.
            tokio::time::sleep(Duration::from_millis(8)).await;
            store("row", json!({ "number": number, "id": new_id(), "at": at })).await
        };
        for task in Vec::from_iter((0..4).map(|number| spawn(task(number)))) {
            task.await.unwrap()?;
        }
        Ok(Json::Null)
    };
    assert_free(flow, 1);
}

#[test]
fn a_recording_does_not_go_stale() {
    let flow = |bug| async move {
        let expires: SystemTime = command("expiry").run_infallible(|| async { UNIX_EPOCH + 2 * HOUR }).await;
        Ok(json!((SystemTime::now() < expires) == (bug == 0)))
    };
    let mut run = record(flow);
    // As if it had been recorded in 1970, an hour before that expiry.
    (run.started, run.output) = (UNIX_EPOCH + HOUR, Output::Value(Value::of(&true).unwrap()));
    play(Replay::of(&run), flow, 0).unwrap();
    assert_eq!(kind(play(Replay::of(&run), flow, 1)), DivergenceKind::Output);
}

#[test]
fn a_branch_on_a_time_inside_the_bracket_replays() {
    let flow = |_| async {
        let deadline: SystemTime = command("deadline").run_infallible(|| async { SystemTime::now() }).await;
        if SystemTime::now() >= deadline { store("late", true).await } else { Ok(Json::Null) }
    };
    assert_free(flow, 0);
}

#[test]
fn a_timer_may_be_off_by_the_flows_own_running_time() {
    let flow = |bug| async move {
        let deadline = tokio::time::Instant::now() + HOUR / (1 + u32::from(bug));
        for _ in 0..3 {
            timeout(deadline - tokio::time::Instant::now(), wait(2)).await?;
        }
        Ok(Json::Null)
    };
    (0..20).for_each(|_| assert_free(flow, 1));
    let constant =
        |bug| async move { Ok(json!(timeout(HOUR + Duration::from_millis(u64::from(bug)), wait(2)).await?)) };
    assert_free(constant, 1);
}

#[test]
fn so_may_one_that_is_left_of_a_deadline_by_std() {
    let flow = |bug| async move {
        let deadline = std::time::Instant::now() + [HOUR, HOUR / 2, HOUR * 2][usize::from(bug)];
        for _ in 0..3 {
            timeout(deadline - std::time::Instant::now(), wait(15)).await?;
        }
        Ok(Json::Null)
    };
    (0..5).for_each(|_| assert_free(flow, 2));
}

#[test]
fn a_fresh_uuid_must_be_used_consistently() {
    let flow = |bug| async move {
        let (order, line) = (new_id(), new_id());
        assert_eq!(insert("order", order).await, json!(order), "an answer has the replay's own id");
        store("line", if bug == 1 { order } else { line }).await?;
        let shown =
            [order, order, new_id(), line, uuid::Uuid::from_u128(rand::random::<u128>() >> 52)][usize::from(bug)];
        Ok(json!(format!("/orders/{}", shown.simple())))
    };
    assert_free(flow, 4);
    assert!(report(play(Replay::of(&record(flow)), flow, 2)).contains("must be the same wherever"));
}

#[test]
fn an_answer_may_echo_a_fresh_uuid_in_another_spelling() {
    let flow = |bug| async move {
        let id = new_id();
        let put = command("put").arg("id", &id).run_infallible(|| async { format!("{}.png", id.simple()) });
        let file = put.await;
        store("file", if bug == 1 { format!("{}.png", new_id().simple()) } else { file }).await
    };
    assert_free(flow, 1);
}

#[test]
fn a_time_keeps_what_stands_between_its_date_and_its_hour() {
    let format = |bug| if bug == 1 { "%F %T%.6fZ" } else { "%FT%T%.6fZ" };
    assert_free(move |bug| store("at", Timestamp::now().strftime(format(bug)).to_string()), 1);
}

#[test]
fn a_uuid_that_was_handed_cannot_become_fresh() {
    let flow = |bug| async move {
        let order = load(json!({ "id": new_id() })).await;
        store("order", if bug == 1 { json!(new_id()) } else { order["id"].clone() }).await
    };
    assert_eq!(kind(play(Replay::of(&record(flow)), flow, 1)), DivergenceKind::Arguments);
}

#[test]
fn nor_can_one_of_two_copies_of_it() {
    let flow = |bug| async move {
        let id = load(json!(new_id())).await;
        store("path", format!("{}/{}", text(&id), if bug == 1 { new_id().to_string() } else { text(&id).to_owned() }))
            .await
    };
    assert_free(flow, 1);
}

#[test]
fn a_dummy_stands_for_one_hidden_value() {
    let flow = |bug| async move {
        let (key, other) = (setting("Fig4Lantern2Oak5Harbour3", "key-1"), setting("Plum7Kettle9Elm2Anchor8", "key-2"));
        store("authorization", format!("Bearer {}", [key, "", other, key][usize::from(bug)])).await?;
        store("url", format!("https://pay.example/v{}?api_key={key}", 1 + bug / 3)).await?;
        store("api_key", other).await
    };
    let run = record(flow);
    let with_dummies = |bug| play(Replay::of(&run).dummy("key-1").dummy("key-2"), flow, bug);
    with_dummies(0).unwrap();
    assert!((1..=3).all(|bug| kind(with_dummies(bug)) == DivergenceKind::Arguments));
    assert_eq!(kind(play(Replay::of(&run).dummy("key-1"), flow, 0)), DivergenceKind::Unchecked);
}

#[test]
fn a_dummy_does_not_stand_for_a_visible_or_a_handed_value() {
    let flow = |bug| async move {
        let login = load(json!({ "password": "Plum7Kettle9" })).await;
        store("password", if bug == 1 { "dummy" } else { text(&login["password"]) }).await?;
        store("role", if bug == 2 { "dummy" } else { "viewer" }).await
    };
    let run = record(flow);
    assert!((1..=2).all(|bug| kind(play(Replay::of(&run).dummy("dummy"), flow, bug)) == DivergenceKind::Arguments));
}

#[test]
fn an_ignored_place_may_be_anything_and_its_neighbours_may_not() {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    let flow = |bug| async move {
        let calls = CALLS.fetch_add(1, SeqCst);
        store("rows", [json!({ "stats": vec![0; calls as usize], "total": 7 + bug })]).await?;
        Ok(json!(calls))
    };
    let run = record(flow);
    let ignoring = |bug| play(Replay::of(&run).ignore("rows[].stats").ignore("output"), flow, bug);
    ignoring(0).unwrap();
    assert_eq!(kind(ignoring(1)), DivergenceKind::Arguments);
    assert!(report(play(Replay::of(&run).ignore("step 0 args.rows"), flow, 1)).contains("from one replay to the next"));
}

#[test]
fn raw_values_are_no_changes_after_a_change() {
    let flow = |bug| async move {
        let id = new_id();
        insert("row", json!({ "id": id, "at": SystemTime::now() })).await;
        Ok(json!({ "id": id, "total": 7 + bug }))
    };
    let run = record(flow);
    let changed = Replay::of(&run).after_change().job(move |()| flow(1)).unwrap();
    assert_eq!(Vec::from_iter(changed.differences().iter().map(|difference| &*difference.at)), ["total"]);
    assert!(changed.changed_args().is_empty());
}
