use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::task::Poll;

use axum::extract::{Path, State};
use axum::{Router, body::Body, routing::get};
use futures_util::future::BoxFuture;
use http_body_util::BodyExt;
use serde::{Deserialize, Serialize};
use sqlx::SqlitePool;
use tower::{BoxError, ServiceExt};
use tower_replay::driver::{Begun, Decision, Driver, Event, StepEnd, StepId, StepRequest, drive};
use tower_replay::run::{Answer, Marks};
use tower_replay::{Fault, Resource, Retry, Value, command, resource};

/// Notes each command as `name args -> output`. Given an answer, it gives that to all of them.
#[derive(Default)]
struct Log {
    steps: Mutex<Vec<(String, Marks, u32)>>,
    answer: Option<Answer>,
}

impl Driver for Log {
    fn begin(&self, request: &StepRequest<'_>) -> Begun {
        let mut steps = self.steps.lock().unwrap();
        let text = format!("{}{}", request.name, String::from_utf8_lossy(request.args));
        steps.push((text, request.marks, request.location.line()));
        let decision = self.answer.clone().map_or(Decision::Live, Decision::Answer);
        Begun { step: StepId(steps.len() as u32 - 1), decision, span: None }
    }

    fn end(&self, step: StepId, ending: StepEnd<'_>, _: bool) -> Poll<()> {
        self.steps.lock().unwrap()[step.0 as usize].0 += &match ending.into_answer() {
            Answer::Output(value) => format!(" -> {value}"),
            Answer::Fault(fault) => format!(" broke: {fault}"),
            _ => String::new(),
        };
        Poll::Ready(())
    }

    fn notify(&self, _: Event<'_>) {}

    fn next_poll(&self) -> u32 {
        1
    }
}

async fn logged(flow: impl Future<Output = ()> + Send) -> Vec<(String, Marks, u32)> {
    let log = Arc::new(Log::default());
    drive(log.clone(), None, flow).await;
    log.steps.lock().unwrap().clone()
}

async fn steps(flow: impl Future<Output = ()> + Send) -> Vec<String> {
    logged(flow).await.into_iter().map(|(text, ..)| text).collect()
}

type Outcome<T> = Result<T, BoxError>;

#[derive(Serialize, Deserialize)]
struct SearchResult(u8);

#[command]
async fn parse(text: &str, mut r#loop: u8) -> Outcome<u8> {
    if text.is_empty() {
        return Err(Box::new(Fault::new("empty")));
    }
    r#loop += text.parse::<u8>()?;
    Ok(r#loop)
}

#[tokio::test]
async fn the_type_of_the_result_decides_whether_a_command_can_break() {
    #[command]
    async fn search() -> SearchResult {
        SearchResult(1)
    }
    #[command]
    fn open(path: String) -> io::Result<()> {
        Err(io::Error::other(path))?
    }
    #[command]
    fn ring() {}

    let steps = steps(async {
        assert_eq!(parse("2", 1).await.unwrap(), 3);
        parse("", 0).await.unwrap_err();
        search().await;
        open("a.txt".into()).unwrap_err();
        ring();
    });
    let expected = [
        r#"parse{"text":"2","loop":1} -> 3"#,
        r#"parse{"text":"","loop":0} broke: empty"#,
        "search -> 1",
        r#"open{"path":"a.txt"} broke: a.txt"#,
        "ring -> null",
    ];
    assert_eq!(steps.await, expected);
}

#[tokio::test]
async fn an_answered_command_does_not_run_its_body() {
    let log = Arc::new(Log { answer: Some(Answer::Output(Value::of(&9).unwrap())), ..Log::default() });
    assert_eq!(drive(log, None, parse("not a number", 0)).await.unwrap(), 9);
}

#[derive(Default)]
struct Counter(u32);

impl Counter {
    #[command]
    async fn add(&mut self, (first, _): (u32, std::fs::File), [second, ..]: &[u32; 2]) -> u32 {
        self.0 += first + second;
        self.0
    }

    #[command]
    async fn finish<T: Serialize + for<'de> Deserialize<'de> + From<u32>>(self, _note: impl Serialize) -> T {
        self.0.into()
    }
}

#[tokio::test]
async fn methods_take_any_receiver_generics_and_patterns() {
    let steps = steps(async {
        let mut counter = Counter::default();
        counter.add((1, tempfile::tempfile().unwrap()), &[2, 9]).await;
        assert_eq!(counter.finish::<u64>("done").await, 3);
    });
    assert_eq!(steps.await, [r#"add{"first":1,"second":2} -> 3"#, r#"finish{"_note":"done"} -> 3"#]);
}

#[tokio::test]
async fn every_way_to_write_an_async_trait_method_works() {
    trait Native {
        async fn plain(&self, id: u8) -> io::Result<u8>;
        fn bounded(&self, id: u8) -> impl Future<Output = io::Result<u8>> + Send;
        fn boxed(&self, id: u8) -> BoxFuture<'_, u32>;
    }
    impl Native for Counter {
        #[command]
        async fn plain(&self, id: u8) -> io::Result<u8> {
            Ok(id)
        }
        #[command]
        fn bounded(&self, id: u8) -> impl Future<Output = io::Result<u8>> + Send {
            std::future::ready(Ok(id))
        }
        #[command]
        fn boxed(&self, id: u8) -> BoxFuture<'_, u32> {
            Box::pin(async move { self.0 + u32::from(id) })
        }
    }
    #[async_trait::async_trait]
    trait Dynamic: Send + Sync {
        async fn login(&mut self, user: &str, pair: (u8, u8), unused: std::fs::File) -> io::Result<String>;
        #[command(retries = 1)]
        async fn provided(&self, text: String) -> io::Result<String> {
            Ok(text)
        }
    }
    #[async_trait::async_trait]
    impl Dynamic for Counter {
        #[command]
        async fn login(&mut self, user: &str, (pin, _): (u8, u8), _: std::fs::File) -> io::Result<String> {
            self.0 += 1;
            Ok(format!("{user}{pin}"))
        }
    }

    let steps = steps(async {
        let mut counter = Counter::default();
        counter.plain(1).await.unwrap();
        counter.bounded(2).await.unwrap();
        counter.boxed(3).await;
        let dynamic: &mut dyn Dynamic = &mut counter;
        dynamic.login("ann", (4, 5), tempfile::tempfile().unwrap()).await.unwrap();
        dynamic.provided("x".into()).await.unwrap();
    });
    let expected = [
        r#"plain{"id":1} -> 1"#,
        r#"bounded{"id":2} -> 2"#,
        r#"boxed{"id":3} -> 3"#,
        r#"login{"user":"ann","pin":4} -> "ann4""#,
        r#"provided{"text":"x"} -> "x""#,
    ];
    assert_eq!(steps.await, expected);
}

#[tokio::test]
async fn options_rename_skip_and_mark_secrets_and_the_line_is_the_functions() {
    struct Badge(u8);
    #[derive(Serialize, Deserialize)]
    struct Row(u8);
    impl From<&Badge> for Row {
        fn from(badge: &Badge) -> Self {
            Self(badge.0)
        }
    }
    impl From<Row> for Badge {
        fn from(row: Row) -> Self {
            Self(row.0)
        }
    }
    const LINE: u32 = line!() + 2;
    #[command(name = "unlock", skip(badge), secret(pin), stored_as = Row)]
    fn check(door: u8, badge: Badge, pin: u16, #[cfg(false)] absent: u8) -> Badge {
        Badge(badge.0 + door + u8::from(pin > 0))
    }
    #[command(secret, cancellable)]
    async fn mint() {}

    let steps = logged(async {
        check(1, Badge(1), 1234);
        mint().await;
    })
    .await;
    let mut marks = Marks::default();
    marks.secret_args = 0b10;
    assert_eq!(steps[0], (r#"unlock{"door":1,"pin":1234} -> 3"#.to_owned(), marks, LINE));
    assert!(steps[1].1.secret);
}

#[tokio::test(start_paused = true)]
async fn each_attempt_gets_its_own_parameters() {
    #[command(retry = Retry::times(5).when(|error: &Fault| error.message() == "busy"), skip(calls))]
    async fn send(calls: &AtomicU32, mut text: String) -> Result<String, Fault> {
        text.push('!');
        if calls.fetch_add(1, Ordering::Relaxed) == 0 { Err(Fault::new("busy")) } else { Ok(text) }
    }

    let mut steps = steps(async { drop(send(&AtomicU32::new(0), "hi".into()).await) }).await;
    steps.retain(|step| step != "backoff");
    assert_eq!(steps, [r#"send{"text":"hi"} broke: busy"#, r#"send{"text":"hi"} -> "hi!""#]);
}

type Tx = sqlx::Transaction<'static, sqlx::Sqlite>;

#[command(resource = tx)]
async fn share(tx: &mut Resource<Tx>, number: i64) -> sqlx::Result<i64> {
    sqlx::query_scalar("SELECT 100 / ? WHERE ?1 > 0").bind(number).fetch_one(&mut **tx).await
}

#[command(resource = tx)]
async fn commit(tx: Resource<Tx>) -> sqlx::Result<()> {
    tx.commit().await
}

#[tokio::test]
async fn an_axum_handler_uses_a_transaction_and_a_fault_is_a_bare_500() {
    async fn handler(State(pool): State<SqlitePool>, Path(number): Path<i64>) -> Result<String, Fault> {
        let mut tx = resource("begin", || pool.begin()).await.map_err(Fault::of)?;
        let share = share(&mut tx, number).await.map_err(Fault::of)?;
        commit(tx).await.map_err(Fault::of)?;
        Ok(share.to_string())
    }

    let pool = SqlitePool::connect("sqlite::memory:").await.unwrap();
    let app = Router::new().route("/{number}", get(handler)).with_state(pool);
    let steps = steps(async {
        for (uri, status, body) in [("/4", 200, "25"), ("/0", 500, "")] {
            let response = app.clone().oneshot(http::Request::get(uri).body(Body::empty()).unwrap()).await.unwrap();
            assert_eq!(response.status(), status);
            assert_eq!(response.into_body().collect().await.unwrap().to_bytes(), body);
        }
    });
    assert_eq!(steps.await[..3], ["begin -> null", r#"share{"number":4} -> 25"#, "commit -> null"]);
}

#[test]
fn importing_the_macro_leaves_claps_attribute_of_the_same_name_alone() {
    #[derive(clap::Parser)]
    #[command(name = "shop")]
    struct Cli {}

    assert_eq!(<Cli as clap::CommandFactory>::command().get_name(), "shop");
}
