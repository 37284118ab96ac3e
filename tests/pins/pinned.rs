//! What the recording cannot check fails until it is pinned, and is checked from then on.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sha2::Digest;

use crate::support::*;

#[test]
fn the_arguments_of_a_secret_command() {
    let flow = |bug| async move {
        let cents = load(json!(1250)).await.as_u64().unwrap() * (2 + 99 * u64::from(bug));
        Ok(json!(command("charge").secret().arg("cents", &cents).run_infallible(|| async {}).await))
    };
    assert_pinned(flow, 1);
}

#[test]
fn an_address_in_the_code() {
    let flow = |bug| async move {
        let buyer = load(json!("grace@navy.example")).await;
        store("to", ["audit@shop.example", "sales@shop.example", text(&buyer)][usize::from(bug)]).await
    };
    assert_pinned(flow, 2);
}

#[test]
fn a_hash_of_a_secret() {
    let flow = |bug| async move {
        let request = load(json!({ "token": "Fig4Lantern2Oak5Harbour3", "email": "grace@navy.example" })).await;
        store("token_hash", sha(if bug == 1 { "" } else { text(&request["token"]) })).await?;
        Ok(json!({ "etag": sha(text(&request[if bug == 2 { "token" } else { "email" }]))[..16] }))
    };
    assert_pinned(flow, 2);
}

#[test]
fn a_random_token_that_comes_back_in_an_answer() {
    let flow = |bug| async move {
        let token = if bug == 1 { "A".repeat(32) } else { new_token() };
        assert_eq!(insert("token", &token).await, json!(token));
        Ok(json!({ "token": if bug == 2 { new_token() } else { token } }))
    };
    assert_pinned(flow, 2);
}

#[test]
fn a_signed_token_with_an_expiry() {
    let flow = |bug| async move {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
        let claims = json!({ "sub": if bug == 1 { 1 } else { 7 }, "exp": now + if bug == 2 { 90_000 } else { 900 } });
        let signed = format!("{}.{}", base64(r#"{"alg":"HS256"}"#), base64(claims.to_string()));
        Ok(json!({ "token": format!("{signed}.{}", &sha(&format!("{}{signed}", setting("live", "test")))[..43]) }))
    };
    assert_pinned(flow, 2);
}

#[test]
fn an_amount_with_noise() {
    assert_pinned(|bug| store("cents", 2000 * (1 + u32::from(bug)) + rand::random_range(0..1000)), 1);
}

#[test]
fn a_page_with_a_nonce() {
    let page = |bug| async move {
        Ok(json!(format!("<script nonce=\"{}\"></script><p>{}</p>", hex(&rand::random::<[u8; 8]>()), 42 + bug)))
    };
    assert_pinned(page, 1);
}

/// A generator that no replay can seed, as one in a `static` is.
fn unseeded() -> fastrand::Rng {
    tower_replay::replay::unguarded(|| std::thread::spawn(fastrand::Rng::new).join().unwrap())
}

#[test]
fn fastrand_is_seeded_so_that_what_is_made_with_it_is_checked() {
    let flow = |bug| async move {
        let user = load(json!({ "email": "grace@navy.example", "password": "Plum7Kettle9" })).await;
        store("jitter", fastrand::u32(..if bug == 1 { 10 } else { 1_000_000 })).await?;
        let hashed = text(&user[if bug == 2 { "email" } else { "password" }]);
        store("password_hash", sha(&format!("{}{hashed}", fastrand::u64(..)))).await
    };
    assert_pinned(flow, 2);
}

#[test]
fn the_claims_beside_an_id_that_no_seed_repeats_are_checked() {
    let flow = |bug| {
        let role = if bug == 1 { "root" } else { "user" };
        let claims = base64(json!({ "role": role, "jti": base64(unseeded().u128(..).to_le_bytes()) }).to_string());
        store("token", format!("{}.{claims}.{}", base64(r#"{"alg":"HS256"}"#), base64(sha2::Sha256::digest(&claims))))
    };
    assert_pinned(flow, 1);
}

#[test]
fn a_token_that_no_seed_repeats_is_pinned_by_its_shape() {
    let flow = |bug| {
        let id = if bug == 1 { u64::MAX } else { unseeded().u64(1 << 62..) };
        store("path", format!("{}/{id}", if bug == 2 { "public" } else { "private" }))
    };
    assert_pinned(flow, 2);
}

#[test]
fn a_value_that_equals_a_short_secret_by_chance() {
    let flow = |bug| async move {
        let row = load(json!({ "cvv": "737", "room": "737", "floor": "120" })).await;
        store("secret", &row[if bug == 1 { "floor" } else { "room" }]).await
    };
    assert_pinned(flow, 1);
}

#[test]
fn pinning_keeps_a_constant_from_turning_into_a_fresh_uuid() {
    let flow =
        |bug| store("plan", if bug == 1 { new_id() } else { uuid::uuid!("0b9e7c1d-52aa-4f06-8d3e-71c4a9e2f650") });
    let Some(folder) = Folder::or_pin(|folder| play(Replay::of(&Run::load(folder)?), flow, 0)) else { return };
    let run = folder.keep(&record(flow));
    folder.pin();
    play(Replay::of(&run), flow, 0).unwrap();
    assert!(report(play(Replay::of(&run), flow, 1)).contains("was not when the run was pinned"));
}

#[test]
fn pinning_keeps_two_dummies_from_changing_places() {
    let flow = |bug| async move {
        let keys = [setting("Fig4Lantern2Oak5Harbour3", "pay-key"), setting("Plum7Kettle9Elm2Anchor8", "mail-key")];
        store("api_key", keys[usize::from(bug)]).await?;
        store("api_key", keys[usize::from(1 - bug)]).await
    };
    let with_dummies = |run: &Run, bug| play(Replay::of(run).dummy("pay-key").dummy("mail-key"), flow, bug);
    let Some(folder) = Folder::or_pin(|folder| with_dummies(&Run::load(folder)?, 0)) else { return };
    let run = folder.keep(&record(flow));
    folder.pin();
    with_dummies(&run, 0).unwrap();
    assert!(report(with_dummies(&run, 1)).contains("another dummy"));
    assert!(!std::fs::read_to_string(folder.path("run.pins")).unwrap().contains("pay-key"));
}

#[test]
fn a_visible_change_beside_a_hidden_token_is_a_difference_that_no_pin_accepts() {
    for draw in [new_token, || new_id().to_string()] {
        let flow = move |bug| async move {
            let token = draw();
            store("token", &token).await?;
            store("line", format!("session={token}; Path=/; {}", ["HttpOnly", "Secure"][usize::from(bug)])).await
        };
        assert_eq!(kind(play(Replay::of(&record(flow)), flow, 1)), DivergenceKind::Arguments);
    }
}

#[test]
fn a_token_that_no_seed_repeats_keeps_its_length() {
    let flow = |bug| {
        let mut rng = unseeded();
        let mut letter = || if bug == 2 { rng.digit(10) } else { rng.alphanumeric() };
        store("token", String::from_iter((0..[32, 16, 32, 64][usize::from(bug)]).map(|_| letter())))
    };
    assert_pinned(flow, 3);
}

#[test]
fn a_run_in_memory_takes_its_pins_in_code() {
    let flow = |bug| store("to", ["audit@shop.example", "sales@shop.example"][usize::from(bug)]);
    let run = record(flow);
    assert!(report(play(Replay::of(&run), flow, 0)).contains(r#"`.pin("step 0 args.to", "audit@shop.example")`"#));
    let pinned = || Replay::of(&run).pin("step 0 args.to", "audit@shop.example");
    play(pinned(), flow, 0).unwrap();
    assert_eq!(kind(play(pinned(), flow, 1)), DivergenceKind::Arguments);
    assert!(report(play(pinned().pin("step 3 args.to", "x"), flow, 0)).contains("step 3 args.to"));
}

#[test]
fn pins_hold_after_a_change_too() {
    let flow = |bug| store("to", ["audit@shop.example", "sales@shop.example"][usize::from(bug)]);
    let run = record(flow);
    assert!(Replay::of(&run).after_change().job(move |()| flow(0)).is_err());
    let pinned = || Replay::of(&run).after_change().pin("step 0 args.to", "audit@shop.example");
    pinned().job(move |()| flow(0)).unwrap();
    assert!(pinned().job(move |()| flow(1)).is_err());
    assert_eq!(pinned().allow_args("store").job(move |()| flow(1)).unwrap().changed_args().len(), 1);
}

#[test]
fn another_users_secret_is_a_difference_that_no_pin_accepts() {
    let flow = |bug| async move {
        let users = load(json!(["grace@navy.example", "alan@park.example"])).await;
        store("to", &users[usize::from(bug)]).await
    };
    assert_eq!(kind(play(Replay::of(&record(flow)), flow, 1)), DivergenceKind::Arguments);
}

/// A command that never ends, beside one that is ready at once. With `is_coin`, either may be polled first.
async fn drop_at_once(name: &'static str, value: impl serde::Serialize, is_coin: bool) -> Ending {
    let call = command("notify").arg(name, &value).run_infallible(std::future::pending::<()>);
    if is_coin {
        tokio::select! { () = call => {}, _ = load(json!(1)) => {} }
    } else {
        tokio::select! { biased; () = call => {}, _ = load(json!(1)) => {} }
    }
    Ok(Json::Null)
}

#[test]
fn the_hidden_arguments_of_a_command_that_is_dropped_at_once() {
    let flow = |is_coin| {
        move |bug: u8| async move {
            for to in ["audit@shop.example", ["legal@shop.example", "sales@shop.example"][usize::from(bug)]] {
                drop_at_once("to", to, is_coin).await?;
            }
            Ok(Json::Null)
        }
    };
    let with_coins = |run: &Run, bug| {
        (0..5)
            .map(|_| play(Replay::of(run), flow(true), bug))
            .reduce(if bug == 0 { Result::and } else { Result::or })
            .unwrap()
    };
    assert_pinned_by(|| record(flow(false)), with_coins, 1);
}

#[test]
fn a_command_that_is_dropped_at_once_may_have_a_fresh_id() {
    assert_free(|bug| drop_at_once("row", json!({ "id": new_id(), "total": bug }), false), 1);
}

#[test]
fn pinning_keeps_a_tokio_timeout_from_getting_shorter_than_a_quick_call() {
    let flow = |bug: u8| async move {
        // Half of all tries end at this coin, before they get to the timeout.
        let side = tokio::select! { side = async { "left" } => side, side = async { "right" } => side };
        command(side).run_infallible(|| async {}).await;
        let limit = Duration::from_millis([3_600_000, 5, 0][usize::from(bug)]);
        Ok(json!(tokio::time::timeout(limit, wait(1)).await.is_ok()))
    };
    let Some(folder) = Folder::or_pin(|folder| play(Replay::of(&Run::load(folder)?), flow, bug())) else { return };
    let mut run = record(flow);
    run.duration = Duration::from_millis(31);
    (run.steps[0].begin.at, run.steps[0].end.at) = (Duration::ZERO, Duration::ZERO);
    (run.steps[1].begin.at, run.steps[1].end.at) = (Duration::ZERO, Duration::from_millis(30));
    let run = folder.keep(&run);
    folder.pin();
    play(Replay::of(&run), flow, 0).unwrap();
    for bug in [1, 2].repeat(8) {
        let report = report(play(Replay::of(&run), flow, bug));
        assert!(report.contains("step 1 timer") && report.contains("would drop this call"), "{report}");
    }
    // Had this been the recorded code, only a stalled thread could have let the call win.
    assert!(folder.try_pin(&[("BUG", "1")]).status.success());
    play(Replay::of(&run), flow, 1).unwrap();
}

#[test]
fn a_stand_in_that_is_passed_on_in_another_way_is_a_difference_and_no_leak() {
    let flow = |bug| async move {
        let user = load(json!({ "email": "Grace.Hopper@Navy.example" })).await;
        let email = text(&user["email"]);
        store("email", if bug == 0 { email.to_lowercase() } else { email.to_owned() }).await
    };
    let run = record(flow);
    play(Replay::of(&run), flow, 0).unwrap();
    let report = report(play(Replay::of(&run), flow, 1));
    assert!(report.contains("has other arguments") && !report.contains("real one away"), "{report}");
}
