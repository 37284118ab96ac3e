//! What stays marked by hand: a token, a password, a task and a cache. Each is one line, and a report shows that line.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex};

use argon2::password_hash::{self, PasswordHasher, PasswordVerifier};
use argon2::{Argon2, PasswordHash};
use axum::body::Body;
use axum::http::{HeaderMap, Request, StatusCode, Uri};
use axum::response::Response;
use axum::{Json, Router, routing};
use serde_json::{Value, json};
use tower::ServiceExt;
use tower_replay::{Recorder, Replay, Run, capture, command};

use crate::support::{echo, empty, get, record, whole};

/// jsonwebtoken's shapes: neither the result nor the error has serde impls.
mod jwt {
    #[derive(Debug)]
    pub(super) struct Error(pub(super) Box<ErrorKind>);

    #[derive(Debug)]
    pub(super) enum ErrorKind {
        ExpiredSignature,
        InvalidSignature,
        InvalidToken,
    }

    impl From<ErrorKind> for Error {
        fn from(kind: ErrorKind) -> Self {
            Self(Box::new(kind))
        }
    }

    pub(super) struct TokenData<T> {
        pub(super) header: String,
        pub(super) claims: T,
    }

    pub(super) const GOOD: &str = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOjd9.k3Jd8sLq0Zx5Vb7Nm2Wc4Rt6Yh1Pg9Fa";
    pub(super) const OLD: &str = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOjh9.Qw2Er4Ty6Ui8Op0As1Df3Gh5Jk7Lz9Xc";

    pub(super) fn decode(token: &str) -> Result<TokenData<u64>, Error> {
        match token {
            GOOD => Ok(TokenData { header: "HS256".to_owned(), claims: 7 }),
            OLD => Err(ErrorKind::ExpiredSignature.into()),
            _ => Err(ErrorKind::InvalidSignature.into()),
        }
    }
}

use jwt::{ErrorKind, TokenData};

#[command(refusals(ErrorKind::ExpiredSignature, ErrorKind::InvalidToken), fields = TokenData { header, claims })]
fn marked_decode(token: &str) -> Result<TokenData<u64>, jwt::Error> {
    jwt::decode(token)
}

fn guarded(decode: fn(&str) -> Result<TokenData<u64>, jwt::Error>, banned: u64) -> Router {
    let me = async move |headers: HeaderMap| match decode(&headers["authorization"].to_str().unwrap()[7..]) {
        Ok(token) if token.claims == banned => Err((StatusCode::FORBIDDEN, "banned")),
        Ok(token) => Ok(format!("{} {}", token.header, echo("load_user", token.claims).await)),
        Err(error) if matches!(*error.0, ErrorKind::ExpiredSignature) => Err((StatusCode::UNAUTHORIZED, "expired")),
        Err(_) => Err((StatusCode::UNAUTHORIZED, "forged")),
    };
    Router::new().route("/", routing::get(me))
}

fn bearing(token: &str) -> Request<Body> {
    empty(Request::get("/").header("authorization", format!("Bearer {token}")))
}

fn report(run: &Run, app: impl FnMut() -> Router + Send + 'static) -> String {
    Replay::of(run).service(app).unwrap_err().to_string()
}

#[tokio::test]
async fn a_marked_token_replays_with_each_verdict() {
    for (token, body) in [(jwt::GOOD, "HS256 7"), (jwt::OLD, "expired"), (&jwt::GOOD.replace("k3J", "x9P"), "forged")] {
        let run = record(guarded(marked_decode, 0), bearing(token)).await;
        assert!(!run.to_json().contains(token));
        assert_eq!(Replay::of(&run).service(|| guarded(marked_decode, 0)).unwrap().output().body(), body);
    }
}

#[tokio::test]
async fn an_awaited_check_takes_the_apps_own_error() {
    #[derive(Debug, PartialEq)]
    enum AppError {
        Unauthorized(&'static str),
    }

    #[command(refusals(AppError::Unauthorized("no")), fields = TokenData { header, claims })]
    async fn check(token: &str) -> Result<TokenData<u64>, AppError> {
        jwt::decode(token).map_err(|_| AppError::Unauthorized("no"))
    }

    let me = async |headers: HeaderMap| {
        format!("{:?}", check(&headers["authorization"].to_str().unwrap()[7..]).await.map(|token| token.claims))
    };
    let app = move || Router::new().route("/", routing::get(me));
    for (token, body) in [(jwt::GOOD, "Ok(7)"), (jwt::OLD, "Err(Unauthorized(\"no\"))")] {
        let run = record(app(), bearing(token)).await;
        assert_eq!(Replay::of(&run).service(app).unwrap().output().body(), body);
    }
}

#[tokio::test]
async fn a_refusal_is_no_reason_to_keep_a_run() {
    let recorder = Recorder::builder().sampler(tower_replay::Sampler::off()).in_memory();
    whole(guarded(marked_decode, 0).layer(recorder.layer()).oneshot(bearing(jwt::OLD)).await.unwrap()).await;
    assert_eq!((recorder.runs().await.unwrap().len(), recorder.stats().unsampled), (0, 1));
}

#[tokio::test]
async fn only_an_unmarked_token_is_blamed() {
    let run = record(guarded(jwt::decode, 0), bearing(jwt::GOOD)).await;
    let unmarked = report(&run, || guarded(jwt::decode, 0));
    assert!(unmarked.contains("The check of the token is no command"), "{unmarked}");
    assert!(unmarked.contains("+ #[tower_replay::command(refusals("), "{unmarked}");

    let run = record(guarded(marked_decode, 0), bearing(jwt::GOOD)).await;
    let changed = report(&run, || guarded(marked_decode, 7));
    assert!(!changed.contains("Mark it"), "{changed}");
}

#[tokio::test]
async fn the_refusals_of_an_unmarked_check_are_one_group_and_cannot_be_accepted() {
    let app = || {
        let crash = guarded(jwt::decode, 0).layer(axum::middleware::map_response(async |response: Response| {
            assert!(!response.status().is_success(), "a bug behind the check");
            response
        }));
        guarded(jwt::decode, 0).nest("/crash", crash).nest("/login", login(verify, "greet"))
    };
    let at = |path: &'static str, mut request: Request<Body>| {
        *request.uri_mut() = Uri::from_static(path);
        request
    };
    let (folder, recorder) = (tempfile::tempdir().unwrap(), Recorder::in_memory());
    for request in [bearing(jwt::GOOD), at("/crash", bearing(jwt::GOOD)), at("/login", logging_in(PASSWORD))] {
        let response = app().layer(recorder.layer()).oneshot(request);
        _ = tokio::spawn(async { whole(response.await.unwrap()).await }).await;
    }
    for run in recorder.runs().await.unwrap() {
        run.save(folder.path().join(format!("{}.json", run.id))).unwrap();
    }
    let report = Replay::all(folder.path(), |replay| replay.service(app)).unwrap_err().to_string();
    assert!(report.contains("2 × the check of a token is not marked"), "{report}");
    assert!(report.contains("1 × the check of a password is not marked"), "{report}");
    assert!(!report.contains("can be accepted") && !folder.path().join(".pending").exists(), "{report}");
}

const PASSWORD: &str = "Tr0ub4dor&3";

fn verify(password: &str, hash: &str) -> Result<(), password_hash::Error> {
    Argon2::default().verify_password(password.as_bytes(), &PasswordHash::new(hash)?)
}

#[command(refusals(password_hash::Error::PasswordInvalid))]
fn marked_verify(password: &str, hash: &str) -> Result<(), password_hash::Error> {
    verify(password, hash)
}

fn login(verify: fn(&str, &str) -> Result<(), password_hash::Error>, next: &'static str) -> Router {
    let login = async move |Json(form): Json<Value>| {
        let stored = || async { Argon2::default().hash_password(PASSWORD.as_bytes()).unwrap().to_string() };
        let hash = command("load_hash").run_infallible(stored).await;
        verify(form["password"].as_str().unwrap(), &hash).map_err(|_| StatusCode::UNAUTHORIZED)?;
        Ok::<_, StatusCode>(echo(next, 1).await.to_string())
    };
    Router::new().route("/", routing::post(login))
}

fn logging_in(password: &str) -> Request<Body> {
    let body = json!({ "password": password }).to_string();
    Request::post("/").header("content-type", "application/json").body(body.into()).unwrap()
}

#[tokio::test]
async fn a_marked_password_replays_and_only_an_unmarked_one_is_blamed() {
    for (password, status) in [(PASSWORD, 200), ("hunter2hunter2", 401)] {
        let run = record(login(marked_verify, "greet"), logging_in(password)).await;
        assert!(!run.to_json().contains(password));
        assert_eq!(Replay::of(&run).service(|| login(marked_verify, "greet")).unwrap().status(), status);
    }
    let run = record(login(marked_verify, "greet"), logging_in(PASSWORD)).await;
    assert!(!report(&run, || login(marked_verify, "welcome")).contains("Mark it"));

    let run = record(login(verify, "greet"), logging_in(PASSWORD)).await;
    let unmarked = report(&run, || login(verify, "greet"));
    assert!(unmarked.contains("does not fit the hash from `load_hash`"), "{unmarked}");
}

fn cached(is_marked: bool, query: &'static str) -> Router {
    let cache = Arc::new(Mutex::new(None));
    let price = async move || {
        let read = || *cache.lock().unwrap();
        let price = match if is_marked { capture("cache", read) } else { read() } {
            Some(price) => price,
            None => echo(query, 12).await,
        };
        cache.lock().unwrap().insert(price).to_string()
    };
    Router::new().route("/", routing::get(price))
}

/// A request that misses the cache, and one that hits it.
async fn cold_and_warm(is_marked: bool) -> [Run; 2] {
    let recorder = Recorder::in_memory();
    let app = cached(is_marked, "price").layer(recorder.layer());
    for _ in 0..2 {
        whole(app.clone().oneshot(get("/")).await.unwrap()).await;
    }
    recorder.runs().await.unwrap().try_into().unwrap()
}

#[tokio::test]
async fn a_cache_is_blamed_only_for_a_call_that_the_process_had_made() {
    for run in cold_and_warm(true).await {
        Replay::of(&run).service(|| cached(true, "price")).unwrap();
    }
    let [_, warm] = cold_and_warm(false).await;
    assert!(report(&warm, || cached(false, "price")).contains("+ let cached = tower_replay::capture("));
    assert!(!report(&warm, || cached(false, "new_query")).contains("capture"));
}

#[tokio::test]
async fn a_cache_in_a_static_is_found_by_replaying_again() {
    static CACHE: LazyLock<Mutex<HashMap<u64, u64>>> = LazyLock::new(Mutex::default);
    let price = async || {
        // Chance makes the replay run more than once.
        let _request_id = rand::random::<u64>();
        if !CACHE.lock().unwrap().contains_key(&1) {
            let price = echo("price", 12).await;
            CACHE.lock().unwrap().insert(1, price);
        }
    };
    let app = move || Router::new().route("/", routing::get(price));
    let run = record(app(), get("/")).await;
    CACHE.lock().unwrap().clear();
    let report = report(&run, app);
    assert!(report.contains("state in a `static`"), "{report}");
}

#[tokio::test]
async fn a_stray_task_is_shown_its_line() {
    let task = || Router::new().route("/", routing::get(async || _ = tokio::spawn(echo("audit", 1)).await));
    let blocking = async || _ = tokio::task::spawn_blocking(|| capture("hash", || 1)).await;
    let thread = move || Router::new().route("/", routing::get(blocking));
    assert!(report(&record(task(), get("/")).await, task).contains("+ tower_replay::spawn(..)"));
    assert!(report(&record(thread(), get("/")).await, thread).contains("+ tower_replay::spawn_blocking(..)"));
}

#[tokio::test]
async fn the_error_of_a_task_converts_to_tokios() {
    let crash = async || {
        let task = tower_replay::spawn_blocking(|| -> () { std::panic::resume_unwind(Box::new("no memory")) });
        let error: tokio::task::JoinError = task.await.unwrap_err().into();
        *error.into_panic().downcast::<&str>().unwrap()
    };
    let app = move || Router::new().route("/", routing::get(crash));
    let run = record(app(), get("/")).await;
    assert_eq!(Replay::of(&run).service(app).unwrap().output().body(), "no memory");

    let task = tower_replay::spawn(std::future::pending::<()>());
    task.abort();
    assert!(tokio::task::JoinError::from(task.await.unwrap_err()).is_cancelled());
}
