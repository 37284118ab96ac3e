//! Sends the service seeded, random requests, right and wrong, on a database that has a past.
//!
//! ```sh
//! TOWER_REPLAY_FILE=runs.jsonl cargo run --example traffic -- 5000
//! ```

use std::error::Error;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::body::to_bytes;
use axum::http::Request;
use fastrand::Rng;
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_replay::Recorder;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut numbers = std::env::args().skip(1).map(|number| number.parse::<u64>());
    let (count, seed) = (numbers.next().ok_or("usage: traffic REQUESTS [SEED]")??, numbers.next().unwrap_or(Ok(1))?);
    let (folder, recorder) = (tempfile::tempdir()?, Recorder::from_env()?);
    let url = format!("sqlite://{}", folder.path().join("rooms.db").display());
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs().cast_signed();
    let mut users = Users { rng: Rng::with_seed(seed), midnight: now - now % DAY, rooms: 1, members: 1, bookings: 3 };

    let past = "INSERT INTO rooms VALUES (1, 'Attic', 6, 1000, TRUE); INSERT INTO members VALUES (1, 'ada@example.org', 0);
        INSERT INTO bookings VALUES (1, 1, 1, 36000, 39600, 1000), (2, 1, 1, 43200, 46800, 1000), (3, 1, 1, 50400, 54000, 1000)";
    sqlx::raw_sql(past).execute(&rooms::open(&url).await?).await?;
    let app = recorder.startup(rooms::app(&url)).await?.layer(recorder.layer());
    for _ in 0..count {
        let (method, uri, body) = users.request();
        let request = Request::builder().method(method).uri(&uri).header("content-type", "application/json");
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = app.clone().oneshot(request.body(body)?).await?;
        let created = i64::from(response.status() == 201);
        to_bytes(response.into_body(), usize::MAX).await?;
        match uri.as_str() {
            "/rooms" => users.rooms += created,
            "/members" => users.members += created,
            _ => users.bookings += created,
        }
    }
    Ok(recorder.shutdown().await?)
}

/// The counts say how many of each have been created.
struct Users {
    rng: Rng,
    midnight: i64,
    rooms: i64,
    members: i64,
    bookings: i64,
}

impl Users {
    fn request(&mut self) -> (&'static str, String, Value) {
        let (room, member) = (self.id(self.rooms), self.id(self.members));
        let (seats, price) = (self.mostly(2..=20, &[0, 1, 200, 201]), self.mostly(0..=30, &[-1, 1000, 1001]) * 100);
        let day = self.midnight + self.mostly(0..=10, &[-1, 60]) * DAY;
        match self.rng.u8(0..100) {
            0..3 => {
                let label = self.text("Room #", &["", "  ", " Attic ", &"long".repeat(10), &"longer".repeat(7)]);
                ("POST", "/rooms".into(), json!({ "label": label, "seats": seats, "cents_per_hour": price }))
            }
            3..13 => {
                let filters = [("seats", seats), ("after", room), ("limit", self.mostly(1..=5, &[0, 100, 101]))];
                let query = filters.iter().filter(|_| self.rng.bool()).map(|(name, value)| format!("{name}={value}"));
                ("GET", format!("/rooms?{}", Vec::from_iter(query).join("&")), Value::Null)
            }
            13..18 => ("GET", format!("/rooms/{room}"), Value::Null),
            18..22 => {
                let fields = [
                    ("seats", json!(seats)),
                    ("cents_per_hour", json!(price)),
                    ("is_open", json!(self.rng.u8(..4) > 0)),
                ];
                ("PATCH", format!("/rooms/{room}"), fields.into_iter().filter(|_| self.rng.bool()).collect())
            }
            22..24 => ("DELETE", format!("/rooms/{room}"), Value::Null),
            24..34 => {
                ("GET", format!("/rooms/{room}/free?day={}", self.mostly(day..=day + DAY, &[-1, 0])), Value::Null)
            }
            34..37 => {
                let email =
                    self.text("member#@example.org", &["ada@example.org", "nobody", "@example.org", "ada@home"]);
                ("POST", "/members".into(), json!({ "email": email }))
            }
            37..45 => ("GET", format!("/members/{member}"), Value::Null),
            45..55 => {
                let cents = self.mostly(1..=40, &[0, 200, 201]) * 500;
                ("POST", format!("/members/{member}/credit"), json!({ "cents": cents }))
            }
            55..90 => {
                let starts_at = day + self.mostly(15..=38, &[0, 44]) * HOUR / 2 + self.mostly(0..=0, &[600]);
                let ends_at = starts_at + self.mostly(1..=10, &[0, -2]) * HOUR / 2 + self.mostly(0..=0, &[600]);
                let people = self.mostly(1..=8, &[0, -1, 50]);
                let booking = json!({ "room_id": room, "member_id": member, "people": people, "starts_at": starts_at, "ends_at": ends_at });
                ("POST", "/bookings".into(), booking)
            }
            _ => ("DELETE", format!("/bookings/{}", self.id(self.bookings)), Value::Null),
        }
    }

    /// One time in eight, it is one of the odd values.
    fn mostly(&mut self, usual: std::ops::RangeInclusive<i64>, odd: &[i64]) -> i64 {
        if self.rng.u8(..8) > 0 { self.rng.i64(usual) } else { odd[self.rng.usize(..odd.len())] }
    }

    fn text(&mut self, usual: &str, odd: &[&str]) -> String {
        let number = self.rng.u32(..).to_string();
        if self.rng.u8(..3) > 0 { usual.replace('#', &number) } else { odd[self.rng.usize(..odd.len())].to_owned() }
    }

    /// Most are among the latest, and a few are of nothing.
    fn id(&mut self, count: i64) -> i64 {
        self.mostly((count - 9).max(1)..=count, &[1, 99_999])
    }
}
