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

/// A span for the request, and one for each query.
const SPANS: u64 = 4;
const CONNECTIONS: u64 = 16;

#[derive(Parser)]
struct Options {
    /// How many times each system is loaded
    #[arg(long, default_value_t = 9)]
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
    let (mut recorder, mut provider) = (None::<Recorder>, None);
    let app = match system {
        0 => route(get(related::<0>)),
        1 => route(get(related::<1>)).layer(recorder.insert(sink::recorder().from_env().unwrap()).layer()),
        _ => {
            let config = BatchConfigBuilder::default().with_max_queue_size(32_768).build();
            let processor = BatchSpanProcessor::builder(sink::exporter()).with_batch_config(config).build();
            let tracer =
                provider.insert(SdkTracerProvider::builder().with_span_processor(processor).build()).tracer("bench");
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
    if let Some(recorder) = recorder {
        recorder.shutdown().await.unwrap();
    }
    provider.iter().for_each(|provider| provider.force_flush().unwrap());
    println!("{}", sink::SPANS.load(Relaxed));
}

/// Requests a second, and the 99th percentile in milliseconds. Panics unless every request's spans were exported.
fn load(system: usize, seconds: u32) -> [f64; 2] {
    let mut server = Command::new(std::env::current_exe().unwrap());
    let mut server =
        server.arg(format!("--system={system}")).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
    let (url, duration) = (lines.next().unwrap(), format!("-d{seconds}s"));
    let mut wrk = Command::new("wrk");
    wrk.args(["-H", "authorization: Bearer 4f9Kq2LmZx81TbWc7HsPd0VyRn63EaJu"]);
    wrk.args(["-H", "cookie: sid=9b1d4c7e2a6f8035; theme=dark"]);
    let wrk = wrk.args(["-t1", &format!("-c{CONNECTIONS}"), "--latency", &duration, &url]).output();
    server.wait().unwrap();
    let report = String::from_utf8(wrk.expect("this benchmark needs `wrk`").stdout).unwrap();
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    let field = |label| report.lines().find_map(|line| line.trim().strip_prefix(label)).unwrap().trim();
    let per_second: f64 = field("Requests/sec:").parse().unwrap();
    let (p99, unit) = field("99%").split_at(field("99%").find(char::is_alphabetic).unwrap());
    let scale = [("us", 1e-3), ("ms", 1.0), ("s", 1e3)].into_iter().find(|(name, _)| *name == unit).unwrap().1;
    let requests =
        report.lines().find_map(|line| line.trim().split_once(" requests in")?.0.parse::<u64>().ok()).unwrap();
    let spans: u64 = lines.next().unwrap().parse().unwrap();
    // `wrk` does not count the requests that are under way when it stops.
    let expected = if system == 0 { 0..=0 } else { SPANS * requests..=SPANS * (requests + CONNECTIONS) };
    assert!(expected.contains(&spans), "void: {} exported {spans} spans for {requests} requests", SYSTEMS[system]);
    [per_second, p99.parse::<f64>().unwrap() * scale]
}

/// CPU microseconds on its own thread for each run of five commands, while `threads` threads record through one
/// recorder.
fn contention(threads: usize) -> f64 {
    const RUNS: u32 = 5000;
    let recorder = sink::recorder().from_env().unwrap();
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
    let mut rounds = vec![[[0.0; 2]; SYSTEMS.len()]; options.rounds];
    for (number, round) in rounds.iter_mut().enumerate() {
        // Each round starts with another system.
        for system in (number..).take(SYSTEMS.len()).map(|turn| turn % SYSTEMS.len()) {
            round[system] = load(system, options.seconds);
        }
    }
    println!("{:14} {:>10} {:>8} {:>8}  lost, from least to most", "", "requests/s", "p99 ms", "lost");
    for (system, name) in SYSTEMS.iter().enumerate() {
        let of = |column: usize| median(rounds.iter().map(|round| round[system][column]));
        let lost = || rounds.iter().map(|round| 100.0 * (1.0 - round[system][0] / round[0][0]));
        let (least, most) = (lost().fold(f64::MAX, f64::min), lost().fold(f64::MIN, f64::max));
        println!("{name:14} {:10.0} {:8.2} {:7.1}%  {least:.1}% to {most:.1}%", of(0), of(1), median(lost()));
    }
    println!("\nCPU µs a run on its own thread: {:.2} with one thread, {:.2} with two", contention(1), contention(2));
}
