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

#[test]
fn an_amount_that_equals_a_one_time_code() {
    let run = job(json!({ "otp": "100000", "amount": 100000 })).calling(json!({ "id": "100000" })).redacted();
    assert_eq!(input(&run)["amount"], 100000);
    assert!(input(&run)["otp"] != "100000" && args(&run, 0)["id"] == input(&run)["otp"]);
}

#[test]
fn a_name_that_is_nobodys_or_has_a_word_of_the_schema() {
    keeps(job(json!({ "full_name": "Test User" })).calling("User created"));
    let own = json!({ "object": "customer", "url": "/customers/7", "wild_rose": 1 });
    let run = job(json!({ "full_name": "Customer Okonkwo" })).calling(json!({ "surname": "rose" })).calling(&own);
    assert_eq!(args(&hides(run, &["Okonkwo"]), 1), own);
}

#[test]
fn settings_masks_and_captions_under_the_name_of_a_secret() {
    keeps(job(json!({
        "password": { "minLowerCase": 1, "description": "Eight or more", "href": "https://shop.example/help" },
        "passwordChange": { "access": "ALLOW" }, "tokenLifetimeMinutes": 10080, "credentials": "include",
        "session": "Morning Keynote", "new_password": "********", "api_key": "[REDACTED]",
    })));
    let captions = json!({ "password": "Password", "first_name": "First name" });
    keeps(job(()).calling(&captions));
    hides(job(json!({ "pw": "Password" })).calling(&captions), &["Password"]);
    hides(job(json!({ "password": "enabled" })), &["enabled"]);
}

#[tokio::test]
async fn text_that_a_handler_echoes_as_bytes_is_no_file() {
    let app = || Router::new().route("/", route(async |body: axum::body::Bytes| body));
    for form in ["plan=pro&count=3", "plan=pro&pin=k3j5h2g8f1"] {
        let served = serve(app, upload("application/x-www-form-urlencoded", form)).await;
        assert!(served.hides(&["k3j5h2g8f1"]).replays().body().starts_with(b"plan=pro&"));
    }
    serve(app, upload("application/octet-stream", "a private diary")).await.hides(&["private"]).replays();
}
