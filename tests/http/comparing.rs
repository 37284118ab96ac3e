//! What counts as the same response.

use std::collections::{HashMap, HashSet};

use axum::response::{AppendHeaders, IntoResponse};
use axum::{Json, Router, routing};
use http::StatusCode;
use serde_json::json;
use tower_replay::{DivergenceKind, Recorder, Redaction, Replay, Run};

use crate::support::*;

fn answering<R: IntoResponse>(answer: impl Fn() -> R + Clone + Send + Sync + 'static) -> impl Fn() -> Router + Clone {
    move || {
        let answer = answer.clone();
        let handler = move || async move {
            echo("fetch_cart", 1).await;
            answer().into_response()
        };
        Router::new().route("/cart", routing::get(handler))
    }
}

async fn recorded(app: &impl Fn() -> Router) -> Run {
    record(app(), get("/cart")).await
}

#[tokio::test]
async fn a_changed_response_is_reported_field_by_field() {
    let before = answering(|| ([("etag", "v1")], Json(json!({ "total": 40, "items": [{ "id": 1 }], "note": null }))));
    let after = answering(|| (StatusCode::CREATED, Json(json!({ "total": 0, "items": [{ "id": 2 }] }))));
    let run = recorded(&before).await;
    let report = report(Replay::of(&run).service(after.clone()), DivergenceKind::Output);
    insta::assert_snapshot!(report.replace(&run.id.to_string(), "ID"));

    let changed = Replay::of(&run).after_change().service(after).unwrap();
    assert_eq!((changed.status(), changed.differences().len()), (StatusCode::CREATED, 5));
    assert_eq!(changed.json::<serde_json::Value>()["total"], 0);
    assert_eq!(changed.header("content-type"), Some("application/json"));
}

fn scores() -> HashMap<String, u32> {
    (0..20).map(|number| (format!("n{number}"), number)).collect()
}

#[tokio::test]
async fn a_hash_map_matches_in_any_order_in_json_and_in_each_event() {
    let plain = answering(|| Json(scores()));
    let events = answering(|| {
        ([("content-type", "text/event-stream")], format!("data: {}\n\n", serde_json::to_string(&scores()).unwrap()))
    });
    let (first, second) = (recorded(&plain).await, recorded(&events).await);
    for _ in 0..10 {
        Replay::of(&first).service(plain.clone()).unwrap();
        Replay::of(&second).service(events.clone()).unwrap();
    }
}

#[tokio::test]
async fn a_hash_set_is_marked_unordered_at_the_place_that_the_report_prints() {
    let tags = |count| answering(move || Json([HashMap::from([("tags", (0..count).collect::<HashSet<u32>>())])]));
    let run = recorded(&tags(30)).await;
    let report = report(Replay::of(&run).service(tags(30)), DivergenceKind::Output);
    assert!(report.contains(r#"`.unordered("body[0].tags")`"#), "{report}");
    for _ in 0..10 {
        Replay::of(&run).unordered("body[0].tags").service(tags(30)).unwrap();
    }
    assert_eq!(places(Replay::of(&run).unordered("body[0].tags").service(tags(29))).len(), 1);
}

#[tokio::test]
async fn header_names_match_in_any_order_and_their_values_only_if_marked() {
    let with = |headers: [(&'static str, &'static str); 3]| answering(move || AppendHeaders(headers));
    let run = recorded(&with([("vary", "a"), ("vary", "b"), ("age", "1")])).await;
    Replay::of(&run).service(with([("age", "1"), ("vary", "a"), ("vary", "b")])).unwrap();
    let swapped = with([("vary", "b"), ("vary", "a"), ("age", "1")]);
    assert!(
        report(Replay::of(&run).service(swapped.clone()), DivergenceKind::Output)
            .contains(r#"unordered("headers.vary")"#)
    );
    Replay::of(&run).unordered("headers.vary").service(swapped).unwrap();
}

#[tokio::test]
async fn text_and_bytes_must_be_equal() {
    let run = recorded(&answering(|| "1.50")).await;
    assert_eq!(places(Replay::of(&run).service(answering(|| "1.5"))), ["body"]);

    let recorder = Recorder::builder().redaction(Redaction::new().keep_bodies_on_route("/cart")).in_memory();
    let run = record_with(&recorder, answering(|| vec![0xff_u8, 1])(), get("/cart")).await;
    assert!(Replay::of(&run).service(answering(|| vec![0xff_u8, 1])).unwrap().notes().is_empty());
    assert_eq!(places(Replay::of(&run).service(answering(|| vec![0xfe_u8, 1]))), ["body"]);
}

#[tokio::test]
async fn a_withheld_body_is_unchecked_and_the_rest_is_still_compared() {
    let run = recorded(&answering(|| ([("content-type", "image/png")], "an image"))).await;
    let unchecked = Replay::of(&run).service(answering(|| ([("content-type", "image/png")], "an image"))).unwrap_err();
    assert_eq!(unchecked.divergence().unwrap().kind(), DivergenceKind::Unchecked);
    assert_eq!(places(Replay::of(&run).service(answering(|| "an image"))), ["headers.content-type"]);
}

#[tokio::test]
async fn a_secret_that_the_flow_makes_may_differ_but_must_be_consistent() {
    let login = |body: &'static str, cookie: &'static str| {
        answering(move || ([("set-cookie", format!("session={cookie}; HttpOnly"))], Json(json!({ "token": body }))))
    };
    let run = recorded(&login("k3J9x7Qm2Lp8", "k3J9x7Qm2Lp8")).await;
    Replay::of(&run).dummy("Zr5Tn1Vb6Wc4Yd0H").service(login("Zr5Tn1Vb6Wc4Yd0H", "Zr5Tn1Vb6Wc4Yd0H")).unwrap();
    assert_eq!(places(Replay::of(&run).service(login("Zr5Tn1Vb6Wc4", "Aa1Bb2Cc3Dd4"))), ["headers.set-cookie"]);
}
