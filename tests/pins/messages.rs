//! Requests, responses and outgoing calls.

use std::convert::Infallible;

use axum::http::{HeaderMap, Request, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt, service_fn};
use tower_replay::ClientLayer;

use crate::support::*;

pub(crate) fn serve(routes: Router, request: Request<String>) -> Run {
    let recorder = Recorder::in_memory();
    block_on(async {
        routes.layer(recorder.layer()).oneshot(request).await.unwrap().into_body().collect().await.unwrap();
        recorder.runs().await.unwrap().remove(0)
    })
}

fn assert_service_pinned(routes: fn(u8) -> Router, bugs: u8) {
    let play = |run: &Run, bug| Replay::of(run).service(move || routes(bug)).map(drop);
    assert_pinned_by(|| serve(routes(0), Request::default()), play, bugs);
}

#[test]
fn a_session_cookie_that_the_flow_made() {
    assert_service_pinned(
        |bug| {
            let cookie = move || format!("session={}; Path=/", sha(&format!("{}user={bug}", new_token())));
            Router::new().route("/", get(move || async move { [("set-cookie", cookie())] }))
        },
        1,
    );
}

#[test]
fn a_page_that_looks_like_json_keeps_its_escapes() {
    let routes = |page: &'static str| Router::new().route("/", get(move || async move { axum::response::Html(page) }));
    let run = serve(routes(r#"["\u003cscript\u003e"]"#), Request::default());
    assert_eq!(kind(Replay::of(&run).service(move || routes(r#"["<script>"]"#)).map(drop)), DivergenceKind::Output);
}

#[test]
fn a_response_over_the_limit() {
    assert_service_pinned(
        |bug| {
            let rows =
                move || Vec::from_iter((0..if bug == 1 { 0 } else { 300_000 }).map(|row| row ^ u32::from(bug / 2)));
            Router::new().route("/", get(move || async move { axum::Json(rows()) }))
        },
        2,
    );
}

#[test]
fn a_form_with_a_session_cookie_needs_no_pin() {
    fn routes(bug: u8) -> Router {
        let handler = move |headers: HeaderMap, Form(form): Form<Json>| async move {
            store("session", headers["cookie"].to_str().unwrap().strip_prefix("session=")).await.unwrap();
            store("email", &form["email"]).await.unwrap();
            format!("Saved {} for {}", 1 + bug, text(&form["email"]))
        };
        Router::new().route("/", post(handler))
    }
    let request = Request::post("/").header("cookie", "session=Fig4Lantern2Oak5Harbour3");
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let run = serve(routes(0), request.body("email=grace%40navy.example".to_owned()).unwrap());
    Replay::of(&run).service(|| routes(0)).unwrap();
    assert_eq!(kind(Replay::of(&run).service(|| routes(1)).map(drop)), DivergenceKind::Output);
}

async fn send(request: Request<String>) -> Ending {
    let server = service_fn(async |_| Ok::<_, Infallible>(Response::new(String::new())));
    let request = request.map(|body| http_body_util::Full::new(bytes::Bytes::from(body)));
    let status = ClientLayer::new().layer(server).oneshot(request).await.unwrap().status();
    Ok(json!(status.as_u16()))
}

#[test]
fn an_outgoing_multipart_boundary_is_fresh() {
    let flow = |bug| {
        let boundary = hex(&fastrand::u128(..).to_le_bytes());
        let body =
            format!("--{boundary}\r\nContent-Disposition: form-data; name=\"n\"\r\n\r\n{bug}\r\n--{boundary}--\r\n");
        let request = Request::post("http://files.example/")
            .header("content-type", format!("multipart/form-data; boundary={boundary}"));
        send(request.body(body).unwrap())
    };
    let redaction = tower_replay::Redaction::new().keep_bodies_of_type("multipart/*");
    let run = record_with(&Recorder::builder().redaction(redaction).in_memory(), flow);
    play(Replay::of(&run), flow, 0).unwrap();
    assert_eq!(kind(play(Replay::of(&run), flow, 1)), DivergenceKind::Arguments);
}

#[test]
fn a_sent_body_over_the_limit() {
    assert_pinned(|bug| send(Request::post("http://files.example/").body(bug.to_string().repeat(2 << 20)).unwrap()), 1);
}

#[test]
fn a_report_never_points_into_the_library() {
    let run = record(|_| store("total", 7));
    let through_reqwest = |_| async {
        let client = reqwest_middleware::ClientBuilder::new(reqwest::Client::new()).with(ClientLayer::new()).build();
        Ok(json!(client.get("http://127.0.0.1:9/").send().await.is_ok()))
    };
    let report_on_call = report(play(Replay::of(&run), through_reqwest, 0));
    assert!(report_on_call.contains("GET 127.0.0.1") && !report_on_call.contains("  at "), "{report_on_call}");
    assert!(report(play(Replay::of(&run), |_| store("total", 8), 0)).contains("  at tests/pins/support.rs:"));
}
