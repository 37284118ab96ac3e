use std::time::Duration;

use axum::Router;
use axum::body::Body;
use http::Request;
use http_body_util::BodyExt;
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_replay::{Recorder, Replay};

use crate::shop::{Shop, World, routes};

async fn send(app: &Router, request: Request<Body>) -> (u16, Value) {
    let (head, body) = app.clone().oneshot(request).await.unwrap().into_parts();
    (head.status.as_u16(), serde_json::from_slice(&body.collect().await.unwrap().to_bytes()).unwrap())
}

fn login(password: &str) -> Request<Body> {
    let body = json!({ "email": "customer@example.com", "password": password }).to_string();
    Request::post("/login").header("content-type", "application/json").body(body.into()).unwrap()
}

fn orders(token: &str) -> Request<Body> {
    Request::get("/orders").header("authorization", format!("Bearer {token}")).body(Body::empty()).unwrap()
}

#[tokio::test]
async fn logins_and_authenticated_requests_leak_nothing_and_replay_after_the_token_has_expired() {
    let (world, recorder) = (World::start().await.unwrap(), Recorder::in_memory());
    // The token must outlive one request on however slow a machine, so its life doubles until it does.
    let (mut shop, mut tokens) = (world.shop.clone(), Vec::new());
    shop.token_lifetime = Duration::from_millis(100);
    let (app, token) = loop {
        shop.token_lifetime *= 2;
        let app = routes(shop.clone()).layer(recorder.layer());
        let token = send(&app, login("open sesame 42")).await.1["token"].as_str().unwrap().to_owned();
        tokens.push(token.clone());
        if send(&app, orders(&token)).await.0 == 200 {
            break (app, token);
        }
    };
    assert_eq!(send(&app, login("not the password")).await.0, 401);
    tokio::time::sleep(shop.token_lifetime).await;
    assert_eq!(send(&app, orders(&token)).await.0, 401);
    world.stop().await.unwrap();

    let exported = format!("{:?}", recorder.spans().await);
    let signatures = tokens.iter().map(|token| token.rsplit('.').next().unwrap());
    for secret in signatures.chain(["open sesame 42", "not the password", "customer@example.com"]) {
        assert!(!exported.contains(secret), "{secret} leaked");
    }
    let mut runs = recorder.runs().await.unwrap();
    runs.sort_by_key(|run| run.started);
    let replay = |run| Replay::of(run).service(|| routes(Shop::offline())).unwrap().status().as_u16();
    assert!(runs.iter().map(replay).collect::<Vec<_>>().ends_with(&[200, 200, 401, 401]));
}
