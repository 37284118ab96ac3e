//! An axum server whose handler makes three SQLite queries, under `wrk`: with no layer, with ours, and with
//! tower-http's `TraceLayer` on tracing-opentelemetry. Needs `wrk` on the path.

#[path = "support/sink.rs"]
mod sink;
#[path = "support/stats.rs"]
mod stats;

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use axum::extract::{Path, State};
use axum::{Json, Router, routing::get};
use clap::Parser;
use cpu_time::ThreadTime;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::{BatchConfigBuilder, BatchSpanProcessor, SdkTracerProvider};
use sqlx::sqlite::{SqliteConnectOptions, SqlitePool, SqlitePoolOptions};
use tower_http::trace::{DefaultMakeSpan, TraceLayer};
use tower_replay::{Fault, Recorder, command};
use tracing::{Instrument, Level};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use self::stats::median;

const SYSTEMS: [&str; 3] = ["no layer", "tower-replay", "TraceLayer"];

#[derive(Parser)]
struct Options {
    /// How many times each system is loaded
    #[arg(long, default_value_t = 7)]
    rounds: usize,
    /// How long each load lasts
    #[arg(long, default_value_t = 3)]
    seconds: u32,
    /// Serve as this one system until standard input closes
    #[arg(long, hide = true)]
    system: Option<usize>,
    /// Passed by `cargo bench`
    #[arg(long, hide = true)]
    bench: bool,
}

type Product = (i64, String, String, i64);

async fn product<const SYSTEM: usize>(pool: &SqlitePool, id: i64) -> sqlx::Result<Product> {
    let query = || sqlx::query_as("SELECT * FROM products WHERE id = ?").bind(id % 1000).fetch_one(pool);
    match SYSTEM {
        0 => query().await,
        1 => command("product").arg("id", &id).run(query).await,
        // The usual span for a query: it has the argument, and no result.
        _ => query().instrument(tracing::info_span!("product", id)).await,
    }
}

async fn related<const SYSTEM: usize>(
    State(pool): State<SqlitePool>,
    Path(id): Path<i64>,
) -> Result<Json<Vec<Product>>, Fault> {
    let mut products = Vec::new();
    for id in id..id + 3 {
        products.push(product::<SYSTEM>(&pool, id).await.map_err(Fault::of)?);
    }
    Ok(Json(products))
}

#[tokio::main]
async fn serve(system: usize) {
    let folder = tempfile::tempdir().unwrap();
    let file = SqliteConnectOptions::new().filename(folder.path().join("shop.db")).create_if_missing(true);
    let pool = SqlitePoolOptions::new().max_connections(2).test_before_acquire(false).connect_with(file).await.unwrap();
    let fill = "CREATE TABLE products (id INTEGER PRIMARY KEY, title TEXT, description TEXT, cents INTEGER);
                WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
                INSERT INTO products SELECT i, 'Lamp ' || i, 'A folding oak desk lamp with a linen shade, model ' || i, 7 * i FROM n";
    sqlx::raw_sql(fill).execute(&pool).await.unwrap();
    let route = |handler| Router::new().route("/products/{id}", handler).with_state(pool);
    let app = match system {
        0 => route(get(related::<0>)),
        1 => route(get(related::<1>)).layer(Recorder::builder().exporter(sink::exporter()).unwrap().layer()),
        _ => {
            let config = BatchConfigBuilder::default().with_max_queue_size(32_768).build();
            let processor = BatchSpanProcessor::builder(sink::exporter()).with_batch_config(config).build();
            let tracer = SdkTracerProvider::builder().with_span_processor(processor).build().tracer("bench");
            let filter = Targets::new().with_default(Level::INFO);
            tracing_subscriber::registry().with(filter).with(tracing_opentelemetry::layer().with_tracer(tracer)).init();
            route(get(related::<2>))
                .layer(TraceLayer::new_for_http().make_span_with(DefaultMakeSpan::new().level(Level::INFO)))
        }
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("http://{}/products/7", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, app).into_future());
    tokio::task::spawn_blocking(|| std::io::stdin().lines().count()).await.unwrap();
    println!("{}", sink::SPANS.load(Relaxed));
}

/// Requests a second, the 99th percentile in milliseconds, and spans exported for each request.
fn load(system: usize, seconds: u32) -> [f64; 3] {
    let mut server = Command::new(std::env::current_exe().unwrap());
    let mut server =
        server.arg(format!("--system={system}")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
    let (url, duration) = (lines.next().unwrap(), format!("-d{seconds}s"));
    let wrk = Command::new("wrk").args(["-t1", "-c16", "--latency", &duration, &url]).output();
    server.wait().unwrap();
    let report = String::from_utf8(wrk.expect("this benchmark needs `wrk`").stdout).unwrap();
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let field = |label| report.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap().trim();
    let per_second: f64 = field("Requests/sec:").parse().unwrap();
    let (p99, unit) = field("99%").split_at(field("99%").find(char::is_alphabetic).unwrap());
    let scale = [("us", 1e-3), ("ms", 1.0), ("s", 1e3)].into_iter().find(|(name, _)| *name == unit).unwrap().1;
    let spans: f64 = lines.next().unwrap().parse().unwrap();
    [per_second, p99.parse::<f64>().unwrap() * scale, spans / (per_second * f64::from(seconds))]
}

/// CPU microseconds on its own thread for each run of five commands, while `threads` threads record through one recorder.
fn contention(threads: usize) -> f64 {
    const RUNS: u32 = 5000;
    let recorder = Recorder::builder().exporter(sink::exporter()).unwrap();
    let flow = async |()| {
        for id in 0..5 {
            command("read").arg("id", &id).run_infallible(|| async { id }).await;
        }
        Ok::<_, Fault>(())
    };
    let record = || {
        let started = ThreadTime::now();
        (0..RUNS).for_each(|_| futures_executor::block_on(recorder.run("job", (), flow)).unwrap());
        started.elapsed() / RUNS
    };
    median((0..21).map(|_| {
        let times: Duration = std::thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|_| scope.spawn(record)).collect();
            threads.into_iter().map(|thread| thread.join().unwrap()).sum()
        });
        futures_executor::block_on(recorder.flush()).unwrap();
        times.as_secs_f64() * 1e6 / threads as f64
    }))
}

fn main() {
    let options = Options::parse();
    if let Some(system) = options.system {
        return serve(system);
    }
    let rounds: Vec<_> = (0..options.rounds).map(|_| [0, 1, 2].map(|system| load(system, options.seconds))).collect();
    let of = |system: usize, column: usize| median(rounds.iter().map(|round| round[system][column]));
    println!("{:14} {:>10} {:>8} {:>8} {:>14}", "", "requests/s", "lost", "p99 ms", "spans/request");
    for (system, name) in SYSTEMS.iter().enumerate() {
        let lost = 100.0 * (1.0 - of(system, 0) / of(0, 0));
        println!("{name:14} {:10.0} {lost:7.1}% {:8.2} {:14.1}", of(system, 0), of(system, 1), of(system, 2));
    }
    println!("\nCPU µs a run on its own thread: {:.2} with one thread, {:.2} with two", contention(1), contention(2));
}
