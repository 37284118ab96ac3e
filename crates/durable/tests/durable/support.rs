//! Journals to test on, and a stand-in for the outside world.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;
use tokio::sync::Semaphore;
use tower_replay::{Fault, Recorder, Redaction, Run, command, idempotency_key};
use tower_replay_durable::journal::{Journal, MemoryJournal, SqlJournal};
use tower_replay_durable::{Durable, Ending, ErrorKind, Handle, Status, WorkerBuilder};

pub(crate) const MILLI: Duration = Duration::from_millis(1);
pub(crate) const DAY: Duration = Duration::from_secs(24 * 3600);

/// Makes a test on each journal from a function that takes a [`Backend`]. Attributes go to the test on SQLite.
macro_rules! on_each_journal {
    ($($(#[$sqlite:meta])* $test:ident),* $(,)?) => {$(
        mod $test {
            use crate::support::{Backend, soon};

            #[tokio::test]
            async fn memory() {
                soon(super::$test(Backend::Memory)).await;
            }

            #[tokio::test]
            $(#[$sqlite])*
            async fn sqlite() {
                soon(super::$test(Backend::sqlite())).await;
            }

            #[tokio::test]
            #[ignore = "needs PostgreSQL at TOWER_REPLAY_POSTGRES"]
            async fn postgres() {
                soon(super::$test(Backend::Postgres)).await;
            }
        }
    )*};
}

pub(crate) enum Backend {
    Memory,
    Sqlite(TempDir),
    Postgres,
}

impl Backend {
    pub(crate) fn sqlite() -> Self {
        Self::Sqlite(TempDir::new().unwrap())
    }

    /// The URL of a journal that is not there yet.
    pub(crate) async fn url(&self) -> String {
        let name = format!("journal_{:x}", fastrand::u64(..));
        if let Self::Sqlite(folder) = self {
            return format!("sqlite://{}/{name}.db", folder.path().display());
        }
        let server = std::env::var("TOWER_REPLAY_POSTGRES").expect("TOWER_REPLAY_POSTGRES names no server");
        let mut connection = PgConnection::connect(&server).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(format!("CREATE SCHEMA {name}"))).execute(&mut connection).await.unwrap();
        format!("{server}{}options[search_path]={name}", if server.contains('?') { '&' } else { '?' })
    }

    pub(crate) async fn journal(&self) -> Arc<dyn Journal> {
        match self {
            Self::Memory => Arc::new(MemoryJournal::new()),
            _ => Arc::new(SqlJournal::open(&self.url().await).await.unwrap()),
        }
    }

    pub(crate) async fn durable(&self) -> Durable {
        Durable::shared(self.journal().await)
    }
}

/// A worker that keeps no waiting run in memory, and never loses a lease however slow the machine is.
pub(crate) fn brisk(durable: &Durable) -> WorkerBuilder {
    durable
        .worker()
        .linger(Duration::ZERO)
        .poll_interval(5 * MILLI)
        .lease(DAY)
        .shutdown_timeout(Duration::from_secs(600))
}

/// One whose runs are soon taken over. No other worker may be up while it should keep them.
pub(crate) fn mortal(durable: &Durable) -> WorkerBuilder {
    brisk(durable).lease(150 * MILLI)
}

/// Turns a hang into a failure. No other limit in these tests may depend on how busy the machine is.
pub(crate) async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(600), work).await.expect("it never finished")
}

pub(crate) async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        let mut pause = MILLI;
        while !holds().await {
            tokio::time::sleep(pause).await;
            pause = (2 * pause).min(32 * MILLI);
        }
    };
    soon(wait).await;
}

pub(crate) async fn reaches<T>(run: &Handle<T>, status: Status) {
    until(async || run.status().await.unwrap() == status).await;
}

pub(crate) async fn ending<T: serde::de::DeserializeOwned>(run: &Handle<T>) -> Ending<T> {
    soon(run.ending()).await.unwrap_or_else(|error| panic!("{error}"))
}

/// Waits for a parked run to be picked up and to end.
pub(crate) async fn recovery<T: serde::de::DeserializeOwned>(run: &Handle<T>) -> Ending<T> {
    until(async || run.status().await.unwrap().has_ended()).await;
    ending(run).await
}

/// Waits for a run to be parked, and gives its report.
pub(crate) async fn report<T: serde::de::DeserializeOwned + std::fmt::Debug>(run: &Handle<T>) -> String {
    let error = soon(run.ending()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Parked);
    error.to_string()
}

/// The run as it comes back from its spans.
pub(crate) async fn from_spans<T>(run: &Handle<T>) -> Run {
    let recorder = Recorder::builder().redaction(Redaction::off()).in_memory();
    recorder.submit(run.recording().await.unwrap(), true);
    recorder.runs().await.unwrap().remove(0)
}

/// Notes every real call. A call whose name starts with `broken` fails until it is [mended](Self::mend).
///
/// A call whose name starts with `slow` goes on only once it is [let go](Self::let_go).
#[derive(Clone)]
pub(crate) struct World {
    calls: Arc<Mutex<Vec<(String, String)>>>,
    gate: Arc<Semaphore>,
    mended: Arc<Mutex<HashSet<String>>>,
}

impl World {
    pub(crate) fn new() -> Self {
        Self { calls: Arc::default(), gate: Arc::new(Semaphore::new(0)), mended: Arc::default() }
    }

    /// Gives a flow its world.
    pub(crate) fn with<I, Fut>(&self, flow: fn(Self, I) -> Fut) -> impl Fn(I) -> Fut + Clone + use<I, Fut> {
        let world = self.clone();
        move |input| flow(world.clone(), input)
    }

    /// The body of a command. Its output names the call and its key.
    pub(crate) async fn effect(self, name: String) -> Result<String, Fault> {
        let key = idempotency_key().to_string();
        self.calls.lock().push((name.clone(), key.clone()));
        if name.starts_with("slow") {
            _ = self.gate.acquire().await;
        }
        let is_broken = name.starts_with("broken") && !self.is_mended(&name);
        if is_broken { Err(Fault::new(name)) } else { Ok(format!("{name} {key}")) }
    }

    #[track_caller]
    pub(crate) fn call(&self, name: &str) -> impl Future<Output = Result<String, Fault>> + Send + use<> {
        let (world, name) = (self.clone(), name.to_owned());
        command(name.clone()).run(move || world.effect(name))
    }

    /// A call that a saga undoes by calling `undo`.
    #[track_caller]
    pub(crate) fn undoable(
        &self,
        name: &str,
        undo: &'static str,
    ) -> impl Future<Output = Result<String, Fault>> + Send + use<> {
        let world = self.clone();
        tower_replay::undoable(name.to_owned(), self.call(name), move |_| world.call(undo))
    }

    pub(crate) fn mend(&self, name: &str) {
        self.mended.lock().insert(name.to_owned());
    }

    pub(crate) fn is_mended(&self, name: &str) -> bool {
        self.mended.lock().contains(name)
    }

    pub(crate) fn let_go(&self) {
        self.gate.close();
    }

    /// The names and keys of the calls so far.
    pub(crate) fn calls(&self) -> Vec<(String, String)> {
        self.calls.lock().clone()
    }

    pub(crate) fn names(&self) -> Vec<String> {
        self.calls().into_iter().map(|(name, _)| name).collect()
    }

    pub(crate) async fn has_had(&self, calls: usize) {
        until(async || self.calls.lock().len() >= calls).await;
    }
}
