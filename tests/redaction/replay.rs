//! Redacted runs replay, and a flow that mixes up its secrets does not.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value as Json, json};
use tower_replay::{Fault, Recorder, Redaction, Replay, Run, command};

use crate::support::text;

async fn record<Fut>(input: Json, flow: impl FnOnce(Json) -> Fut) -> Run
where
    Fut: Future<Output = Result<Json, Fault>>,
{
    let recorder = Recorder::in_memory();
    let _ = recorder.run("job", input, flow).await;
    recorder.runs().await.unwrap().remove(0)
}

async fn send(name: &str, value: impl Serialize) {
    command("send").arg(name, &value).run_infallible(|| async {}).await;
}

fn two_users() -> Json {
    json!(["Ada@Engine.example", "Bob@Engine.example"])
}

async fn mail(users: Json, which: usize) -> Result<Json, Fault> {
    send("to", text(&users[which]).to_lowercase()).await;
    Ok(json!(format!("sent to {}", text(&users[which]))))
}

#[tokio::test]
async fn emailing_the_wrong_user_is_a_divergence() {
    let run = record(two_users(), |users| mail(users, 0)).await;
    Replay::of(&run).job(|users| mail(users, 0)).unwrap();
    let report = format!("{:?}", Replay::of(&run).job(|users| mail(users, 1)).unwrap_err());
    assert!(report.contains("`send` has other arguments"), "{report}");
}

/// Makes a token, and gives out `again` wherever the token belongs after that.
async fn issue(token: &str, again: &str) -> Result<Json, Fault> {
    send("token", token).await;
    send("link", format!("https://shop.example/in?t={again}&next=%2F")).await;
    send("owners", BTreeMap::from([(again, 7)])).await;
    Ok(json!(format!("{again} and {}", again.to_uppercase())))
}

#[tokio::test]
async fn a_secret_that_the_flow_made_needs_a_dummy_and_must_stay_the_same() {
    let run = record(json!(null), |_| issue("k3j5h2g8f1", "k3j5h2g8f1")).await;
    let replay = || Replay::of(&run).dummy("another-length-9").dummy("z9x8c7v6b5").dummy("a1s2d3f4g5");
    replay().job(|_: Json| issue("another-length-9", "another-length-9")).unwrap();
    replay().job(|_: Json| issue("z9x8c7v6b5", "a1s2d3f4g5")).unwrap_err();
    replay().job(|_: Json| issue("z9x8c7v6b5", "Z9x8c7v6b5")).unwrap_err();
}

#[tokio::test]
async fn the_text_around_a_made_secret_must_be_equal() {
    let call = |url: &'static str| async move {
        send("url", url).await;
        Ok::<_, Fault>(json!(null))
    };
    let run = record(json!(null), |_| call("https://pay.example/v1?api_key=k3j5h2g8f1")).await;
    Replay::of(&run).dummy("dummy").job(move |_: Json| call("https://pay.example/v1?api_key=dummy")).unwrap();
    Replay::of(&run).dummy("dummy").job(move |_: Json| call("https://pay.example/v2?api_key=dummy")).unwrap_err();
    Replay::of(&run)
        .dummy("dummy")
        .job(move |_: Json| call("https://pay.example/v1?api_key=dummy&live=1"))
        .unwrap_err();
}

#[tokio::test]
async fn a_short_code_that_the_flow_made_replays() {
    let text_code = |otp: u32| async move {
        send("otp", otp).await;
        send("text", format!("Your code is {otp}.")).await;
        Ok::<_, Fault>(json!(null))
    };
    let run = record(json!(null), |_| text_code(481_516)).await;
    assert!(!format!("{:?}", run.steps).contains("481516"));
    Replay::of(&run).dummy(234_200).job(move |_: Json| text_code(234_200)).unwrap();
}

#[tokio::test]
async fn a_secret_that_equals_the_flows_own_words_replays() {
    let refuse = |login: Json| async move {
        send("password", &login["password"]).await;
        send("attempts", 737).await;
        Ok::<_, Fault>(json!({ "error": "wrong password" }))
    };
    for password in ["password", "wrong", "wrong password", "737"] {
        let run = record(json!({ "password": password }), refuse).await;
        // A text that has the password as one of its words is hidden as a whole.
        let hidden = if password == "737" { password } else { "wrong password" };
        Replay::of(&run).dummy(hidden).job(refuse).unwrap();
    }
}

#[tokio::test]
async fn a_marked_command_replays_with_its_output_and_its_error() {
    let flow = |_: Json| async {
        let (id, seed): (u8, String) = command("enrol").secret().run_infallible(|| async { (7, "abc".into()) }).await;
        send("pair", (id, seed)).await;
        command("confirm").secret().run(|| async { Err::<Json, _>(Fault::new("code 55 has expired")) }).await
    };
    Replay::of(&record(json!(null), flow).await).job(flow).unwrap();
}

#[tokio::test]
async fn redacting_again_with_more_rules_keeps_the_run_replayable_and_strict() {
    let flow = |token: &'static str, which| {
        move |input: Json| async move {
            send("where", &input["street"]).await;
            mail(input["users"].clone(), which).await?;
            issue(token, token).await
        }
    };
    let mut run =
        record(json!({ "street": "12 St James's Square", "users": two_users() }), flow("k3j5h2g8f1", 0)).await;
    for _ in 0..3 {
        Redaction::new().secret_name("street").apply(&mut run);
        assert!(!run.to_json().contains("James"));
        assert_eq!(run.redacted.iter().flat_map(|redacted| &redacted.made).count(), 1);
        Replay::of(&run).dummy("dummy").job(flow("dummy", 0)).unwrap();
        Replay::of(&run).dummy("dummy").job(flow("dummy", 1)).unwrap_err();
    }
}
