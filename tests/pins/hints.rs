//! A report names a cause only on evidence.

use std::collections::HashSet;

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
    }
}

#[test]
fn a_value_in_hash_order_is_never_pinned() {
    let flow =
        |_| store("secret", Vec::from_iter(HashSet::<char>::from_iter('a'..='m')).into_iter().collect::<String>());
    let result = play(Replay::of(&record(flow)), flow, 0).unwrap_err();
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
