//! Drives every route against a real database, deletes the database, and replays each request.

use std::time::{SystemTime, UNIX_EPOCH};

use axum::body::to_bytes;
use axum::http::Request;
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_replay::{Recorder, Replay};

/// Each request with its body, and the status and a part of the body that must come back.
fn traffic() -> Vec<(String, Value, u16, &'static str)> {
    let today = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() / 86_400;
    let at = |days: u64, hour: u64| ((today + days) * 24 + hour) * 3600;
    let booking = |days, from, to, people| json!({ "room_id": 1, "member_id": 1, "people": people, "starts_at": at(days, from), "ends_at": at(days, to) });
    let room = |label, seats| json!({ "label": label, "seats": seats, "cents_per_hour": 1000 });
    let (none, free) = (|| Value::Null, format!("GET /rooms/1/free?day={}", at(10, 0)));
    let traffic = [
        ("POST /rooms", room("Attic", 6), 201, r#""id":1"#),
        ("POST /rooms", room("Cellar", 20), 201, r#""id":2"#),
        ("POST /rooms", room(" Attic ", 6), 409, "that label"),
        ("POST /rooms", room("Cupboard", 0), 422, "seats"),
        ("GET /rooms?limit=1", none(), 200, r#""next":1"#),
        ("GET /rooms?seats=10&after=1", none(), 200, "Cellar"),
        ("GET /rooms/9", none(), 404, "no such room"),
        ("PATCH /rooms/2", json!({ "is_open": false }), 200, r#""is_open":false"#),
        ("POST /members", json!({ "email": "ada@example.org" }), 201, r#""id":1"#),
        ("POST /members", json!({ "email": "ada@example.org" }), 409, "that address"),
        ("POST /bookings", booking(10, 9, 10, 2), 402, "1000 cents"),
        ("POST /members/1/credit", json!({ "cents": 10_000 }), 200, "10500"),
        ("POST /bookings", booking(10, 9, 13, 2), 201, r#""price_cents":3200"#),
        ("POST /bookings", booking(10, 12, 14, 2), 409, "booked then"),
        ("POST /bookings", booking(10, 19, 21, 2), 422, "open from"),
        ("POST /bookings", booking(10, 14, 15, 7), 422, "too small"),
        ("POST /bookings", booking(3, 8, 9, 6), 201, r#""price_cents":1000"#),
        (&*free, none(), 200, "],["),
        ("GET /members/1", none(), 200, r#""upcoming_hours":5.0"#),
        ("DELETE /rooms/1", none(), 409, "still booked"),
        ("DELETE /bookings/1", none(), 200, "3200"),
        ("DELETE /bookings/2", none(), 200, "500"),
        ("DELETE /rooms/1", none(), 204, ""),
    ];
    traffic.map(|(line, body, status, part)| (line.to_owned(), body, status, part)).into()
}

#[tokio::test]
async fn every_request_replays_without_the_database() {
    let (folder, recorder) = (tempfile::tempdir().unwrap(), Recorder::in_memory());
    let url = format!("sqlite://{}", folder.path().join("rooms.db").display());
    let app = recorder.startup(rooms::app(&url)).await.unwrap().layer(recorder.layer());
    for (line, body, status, part) in traffic() {
        let (method, uri) = line.split_once(' ').unwrap();
        let request = Request::builder().method(method).uri(uri).header("content-type", "application/json");
        let response = app.clone().oneshot(request.body(body.to_string()).unwrap()).await.unwrap();
        assert_eq!(response.status(), status, "{line}");
        let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
        assert!(String::from_utf8_lossy(&body).contains(part), "{line}: {body:?}");
    }
    drop(app);
    folder.close().unwrap();

    let mut runs = recorder.runs().await.unwrap();
    runs.retain(|run| !run.is_startup());
    assert_eq!(runs.len(), traffic().len());
    for run in &runs {
        Replay::of(run).try_service(|| rooms::app("sqlite://unused.db")).unwrap();
    }
}
