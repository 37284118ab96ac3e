//! Measures durable runs on the PostgreSQL at `TOWER_REPLAY_POSTGRES`, or else on a new SQLite file.
//!
//! ```text
//! .ci/with-postgres cargo bench -p tower-replay-durable --bench durable -- steps
//! ```
//!
//! `dbos_steps.py` does the same work as `steps` with DBOS Transact.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use clap::{Parser, Subcommand};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use sqlx::{AssertSqlSafe, Connection, PgConnection, Row, SqliteConnection};
use tower::BoxError;
use tower_replay::{Fault, Value, command, parallel, sleep};
use tower_replay_durable::{Durable, Flow, Handle, Query, Status, receive};
use tracing::field::Field;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

const STEPS: Flow<u32, ()> = Flow::new("steps");
const SLEEPER: Flow<(), ()> = Flow::new("sleeper");
const LONG: Flow<u32, ()> = Flow::new("long");

const ROUNDS: usize = 3;

#[derive(Parser)]
struct Flags {
    #[command(subcommand)]
    only: Option<Measure>,
    /// Passed by `cargo bench`
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Measure {
    /// Steps a second, from the first start to the last result, for one run alone and for 100 at once
    Steps,
    /// The peak memory of a worker with this many sleeping runs
    Sleeping {
        #[arg(default_value_t = 100_000)]
        runs: u32,
    },
    /// The time to resume a run of this many steps, and one of ten times as many
    Resume {
        #[arg(default_value_t = 5000)]
        steps: u32,
    },
    /// The time to list a page of runs by each filter, among this many. The journal must be empty
    Listing {
        #[arg(default_value_t = 1_000_000)]
        runs: u32,
        /// Also print how the database finds them
        #[arg(long)]
        plans: bool,
    },
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let (flags, folder) = (Flags::parse(), tempfile::tempdir()?);
    let url = std::env::var("TOWER_REPLAY_POSTGRES").unwrap_or(format!("sqlite://{}/runs.db", folder.path().display()));
    println!("on {}", url.split(':').next().unwrap_or_default());
    let durable = Durable::open(&url).await?;
    let all = [Measure::Sleeping { runs: 100_000 }, Measure::Steps, Measure::Resume { steps: 5000 }];
    for measure in flags.only.map_or(all.into(), |only| vec![only]) {
        match measure {
            Measure::Steps => steps(&durable).await?,
            Measure::Sleeping { runs } => sleeping(&durable, runs).await?,
            Measure::Resume { steps } => resume(&durable, steps).await?,
            Measure::Listing { runs, plans } => listing(&durable, &url, runs, plans).await?,
        }
    }
    Ok(())
}

fn key() -> String {
    format!("{:x}", fastrand::u128(..))
}

async fn step(number: u32) -> Result<String, Fault> {
    command("step").arg("number", &number).run(|| async { Ok("x".repeat(250)) }).await
}

async fn one_by_one(steps: u32) -> Result<(), Fault> {
    for number in 0..steps {
        step(number).await?;
    }
    Ok(())
}

async fn steps(durable: &Durable) -> Result<(), BoxError> {
    let worker = durable.worker().flow(STEPS, one_by_one).start();
    for (runs, steps) in [(1, 1000), (100, 50)] {
        let run =
            async |_| Ok::<_, BoxError>(durable.start(STEPS, &key(), &steps).await?.ending().await?.into_result()?);
        let mut rates = Vec::new();
        // The first round only warms up.
        for _ in 0..=ROUNDS {
            let began = Instant::now();
            try_join_all((0..runs).map(run)).await?;
            rates.push(f64::from(runs * steps) / began.elapsed().as_secs_f64());
        }
        rates[1..].sort_by(f64::total_cmp);
        println!("{runs:>3} at once, {steps:>4} steps each: {:>6.0} steps/s", rates[1 + ROUNDS / 2]);
    }
    worker.shutdown().await;
    Ok(())
}

async fn sleeping(durable: &Durable, runs: u32) -> Result<(), BoxError> {
    let sleeper = |()| async {
        step(0).await?;
        sleep(Duration::from_secs(30 * 24 * 3600)).await;
        Ok::<_, Fault>(())
    };
    let (worker, began) = (durable.worker().flow(SLEEPER, sleeper).start(), Instant::now());
    let starts = stream::iter(0..runs).map(|_| durable.start(SLEEPER, &key(), &()));
    starts.buffer_unordered(6).try_for_each(async |_| Ok(())).await?;
    for status in [Status::Queued, Status::Running] {
        while !durable.list(&Query::new().flow(SLEEPER.name()).status(status).limit(1)).await?.is_empty() {
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
    let about = std::fs::read_to_string("/proc/self/status")?;
    let peak = about.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or_default().trim();
    println!("{runs} runs were asleep after {:.0?}; the process peaked at {peak}", began.elapsed());
    worker.shutdown().await;
    Ok(())
}

async fn resume(durable: &Durable, steps: u32) -> Result<(), BoxError> {
    // A hundred chains side by side, so that the journal is quick to make and the schedule has work to do.
    let long = |steps: u32| async move {
        parallel(0..100).run(|_| one_by_one(steps / 100)).await?;
        receive::<()>("go").await
    };
    let worker = durable.worker().linger(Duration::ZERO).flow(LONG, long).start();
    for steps in [steps, 10 * steps] {
        let run: Handle<()> = durable.start(LONG, &key(), &steps).await?;
        while run.status().await? != Status::Waiting {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        let began = Instant::now();
        run.signal("go", &()).await?;
        run.ending().await?.into_result()?;
        let took = began.elapsed();
        println!("{steps:>6} steps resumed in {took:.0?}: {:.1?} a step", took / steps.max(1));
    }
    worker.shutdown().await;
    Ok(())
}

/// Ten runs a second, with scattered ids. Most are orders that have completed, and one in a hundred is a child.
/// Each has three entries of data.
const FILL: &str = "
    INSERT INTO durable_runs (id, owner, parent, flow, queue, key, input, origin, status, began, ended)
    SELECT n * 2654435761 % 4294967311, n * 2654435761 % 4294967311,
        CASE WHEN n % 1000 BETWEEN 1 AND 10 THEN (n - n % 1000) * 2654435761 % 4294967311 END,
        CASE WHEN n % 10000 = 7 THEN 'audit' WHEN n % 10 = 3 THEN 'mail' ELSE 'order' END, 'default', 'order ' || n,
        '{}', '{padding}',
        CASE WHEN n % 50000 = 9 THEN 'parked' WHEN n % 1000 = 5 THEN 'failed' WHEN n % 50 = 1 THEN 'waiting'
            ELSE 'completed' END,
        n * 100, CASE WHEN n % 50000 <> 9 AND n % 50 <> 1 THEN n * 100 + 50 END
    FROM numbers;
    INSERT INTO durable_data (owner, name, value, began, seq)
    SELECT id, name, CAST(seq / stretch % kinds AS TEXT), began, seq FROM durable_runs,
        (SELECT 'customer' AS name, 100000 AS kinds, 1 AS stretch UNION SELECT 'store', 501, 1 UNION SELECT 'stage', 3, {third}) names
    ORDER BY id, name";

/// Keeps the statements that sqlx has logged, and the plans that PostgreSQL has sent it.
#[derive(Clone, Default)]
struct Overheard(Arc<Mutex<Vec<String>>>);

impl<S: tracing::Subscriber> Layer<S> for Overheard {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &Field, value: &dyn Debug| {
            let text = format!("{value:?}");
            if text.contains("FROM durable_runs r") {
                self.0.lock().push(serde_json::from_str(&text).unwrap_or(text));
            }
        });
    }
}

async fn listing(durable: &Durable, url: &str, runs: u32, plans: bool) -> Result<(), BoxError> {
    let is_sqlite = url.starts_with("sqlite");
    let fill = FILL.replace("{padding}", &"x".repeat(250)).replace("{third}", &(runs / 3 + 1).to_string());
    let count = format!(
        "WITH RECURSIVE numbers (n) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT n + 1 FROM numbers WHERE n < {runs})"
    );
    if is_sqlite {
        let script = format!("PRAGMA cache_size = -1000000; {count} {fill}");
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut SqliteConnection::connect(url).await?).await?;
    } else {
        // As autovacuum would have by now.
        let mut connection = PgConnection::connect(url).await?;
        for script in [format!("{count} {fill}"), "VACUUM ANALYZE".to_owned()] {
            sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut connection).await?;
        }
    }
    let at = |part: u64| SystemTime::UNIX_EPOCH + Duration::from_millis(u64::from(runs) * 10 * part);
    let (all, one) = (Query::new(), Value::of(&1)?);
    let middle = durable.list(&all.clone().since(at(5)).limit(1)).await?.remove(0);
    let filters = [
        ("nothing", all.clone()),
        ("nothing, a page in the middle", all.clone().after(&middle)),
        ("a common flow", all.clone().flow("order")),
        ("a rare flow", all.clone().flow("audit")),
        ("a common status", all.clone().status(Status::Completed)),
        ("a rare status", all.clone().status(Status::Parked)),
        ("a flow and a status that never meet", all.clone().flow("mail").status(Status::Waiting)),
        ("a key", all.clone().key("order", middle.key.clone().unwrap_or_default())),
        ("a parent", all.clone().parent(middle.id)),
        ("two times", all.clone().since(at(4)).until(at(6))),
        (
            "all of flow, status, times and page",
            all.clone().flow("order").status(Status::Failed).since(at(1)).until(at(9)).after(&middle),
        ),
        ("data of 1 run in 100,000", all.clone().data("customer", &one)),
        ("data of 1 in 501", all.clone().data("store", &one)),
        ("data of the middle third of the runs", all.clone().data("stage", &one)),
        ("the same, and a rare status", all.clone().data("stage", &one).status(Status::Parked)),
        ("the same, and a status of 1 in 50", all.clone().data("stage", &one).status(Status::Waiting)),
        ("the same, and data of 1 in 100,000", all.clone().data("stage", &one).data("customer", &one)),
    ];
    println!("{:38} rows  oldest first  newest first", "by");
    for (name, query) in &filters {
        let (rows, oldest) = fastest(async || Ok(durable.list(query).await?.len())).await?;
        let (_, newest) = fastest(async || durable.list(&query.clone().newest_first()).await).await?;
        println!("{name:38} {rows:4}  {oldest:12.1?}  {newest:12.1?}");
    }
    println!("counting them all: {:.0?}", fastest(async || durable.health().await).await?.1);
    if plans { explain(url, &filters).await } else { Ok(()) }
}

/// The least time that it takes, which other work on the machine changes least.
async fn fastest<T>(work: impl AsyncFn() -> Result<T, tower_replay_durable::Error>) -> Result<(T, Duration), BoxError> {
    let (mut result, mut least) = (work().await?, Duration::MAX);
    for _ in 0..3 * ROUNDS {
        let began = Instant::now();
        result = work().await?;
        least = least.min(began.elapsed());
    }
    Ok((result, least))
}

async fn explain(url: &str, filters: &[(&str, Query)]) -> Result<(), BoxError> {
    let (heard, is_sqlite) = (Overheard::default(), url.starts_with("sqlite"));
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(heard.clone()))?;
    let sends_plans = "?options[session_preload_libraries]=auto_explain&options[auto_explain.log_min_duration]=0\
                       &options[auto_explain.log_level]=warning";
    let durable = Durable::open(&format!("{url}{}", if is_sqlite { "" } else { sends_plans })).await?;
    for (name, query) in filters {
        heard.0.lock().clear();
        durable.list(query).await?;
        // SQLite's thread logs a statement after it has given the rows.
        tokio::time::sleep(Duration::from_millis(200)).await;
        let mut plan = String::new();
        let texts = heard.0.lock().clone();
        for text in texts {
            if is_sqlite {
                let explain = sqlx::query(AssertSqlSafe(format!("EXPLAIN QUERY PLAN {text}")));
                let rows = explain.fetch_all(&mut SqliteConnection::connect(url).await?).await?;
                plan.extend(rows.iter().map(|row| row.get::<String, _>(3) + "\n"));
            } else if text.contains("plan:") {
                plan += &(text + "\n");
            }
        }
        println!("{name}:");
        let is_access =
            |line: &&str| ["Scan", "Sort  ", "SEARCH", "SCAN", "B-TREE"].iter().any(|word| line.contains(word));
        plan.lines()
            .filter(is_access)
            .for_each(|line| println!("    {}", line.split("  (cost").next().unwrap_or(line).trim()));
    }
    Ok(())
}
