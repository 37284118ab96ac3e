//! Measures durable runs on the PostgreSQL at `TOWER_REPLAY_POSTGRES`, or else on a new SQLite file.
//!
//! ```text
//! .ci/with-postgres cargo bench -p tower-replay-durable --bench durable -- steps
//! ```
//!
//! `dbos_steps.py` does the same work as `steps` with DBOS Transact.

use std::time::{Duration, Instant};

use clap::{Parser, Subcommand};
use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tower::BoxError;
use tower_replay::{Fault, command, parallel, sleep};
use tower_replay_durable::{Durable, Flow, Handle, Query, Status, receive};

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
