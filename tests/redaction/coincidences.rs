//! Text and numbers of the flow's own that equal a secret, or look like one. They stay, so no pin is needed.

use axum::response::Html;
use axum::routing::post as route;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::served::{serve, upload};
use crate::support::*;

#[tokio::test]
async fn a_name_that_is_also_a_word() {
    const PAGE: &str = "<p>Mark as read</p><p>Ships 3 May. We will write.</p><p>Page 1 of a test order</p>";
    let app = || {
        let greet = async |Json(user): Json<Value>| Html(format!("<h1>Hi {}</h1>{PAGE}", text(&user["first_name"])));
        Router::new().route("/", route(greet))
    };
    for name in ["Mark", "May", "Will", "Page", "Test"] {
        let served = serve(app, upload("application/json", json!({ "first_name": name }).to_string())).await;
        assert!(response(&served.replays().run).body.bytes.ends_with(PAGE.as_bytes()), "{name}");
    }
    for sentence in ["Mark has left", "Invited Mark as admin", "hello mark"] {
        let run = job(json!({ "first_name": "Mark" })).calling(sentence).redacted();
        assert!(!text(&args(&run, 0)).to_lowercase().contains("mark"), "{sentence}");
    }
}

#[test]
fn an_amount_that_equals_a_cvv() {
    let order = json!({ "total_cents": 900, "amount": "900", "code": 900, "it": "900" });
    let run = job(json!({ "cvv": "900" })).calling(order).redacted();
    let cvv = text(&input(&run)["cvv"]).to_owned();
    let code: u32 = cvv.parse().unwrap();
    assert_eq!(args(&run, 0), json!({ "total_cents": 900, "amount": "900", "code": code, "it": cvv }));
    assert_ne!(code, 900);
}

#[tokio::test]
async fn the_examples_on_a_page() {
    const PAGE: &str = "<input name=email placeholder='ada@engine.example'><input placeholder='(555) 555-0100'>\
                        <p>Such as you@example.com</p>";
    serve(|| Router::new().route("/", route(async || Html(PAGE))), upload("text/plain", "")).await.replays();
    hides(job("you@example.com").calling("mailed you@example.com"), &["you@example.com"]);
}
