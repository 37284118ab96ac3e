use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use axum::Router;
use axum::body::Body;
use futures_util::StreamExt;
use futures_util::future::try_join_all;
use indicatif::ProgressIterator;
use tokio::net::TcpListener;
use tower_replay::import::Loader;
use tower_replay::run::Outcome;
use tower_replay::{Limits, Recorder, RecorderBuilder, Stats};

use crate::measure::{check_peak, resident};
use crate::servers::{Server, config};
use crate::service::Service;

/// How much memory may differ between the first half of a steady load and the second, in MiB.
const FLAT: f64 = 8.0;

pub(crate) async fn steady(budget: usize, runs: u64) -> Result<()> {
    let (collector, received) = discarding_collector().await?;
    let (recorder, service) = start(collector, budget)?;
    let mut samples = Vec::new();
    for number in (0..runs).progress_count(runs) {
        service.order(number % 100 == 0).await?;
        // Requests in process outrun the worker, which is the other scenarios' subject.
        while recorder.stats().queued > 500 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        if (number + 1) * 10 / runs > samples.len() as u64 {
            samples.push(resident()?);
        }
    }
    drain(&recorder).await;
    recorder.shutdown().await?;
    println!("memory after each tenth, in MiB: {samples:.1?}");
    println!("OTLP protobuf: {} bytes a run", received.load(Relaxed) / runs.max(1));
    ensure!(report(&recorder, runs)?.exported == runs, "not every run was exported");
    let (early, late) = samples.split_at(samples.len() / 2);
    let highest = |samples: &[f64]| samples.iter().copied().fold(0.0, f64::max);
    ensure!(highest(late) <= highest(early) + FLAT, "memory kept growing");
    Ok(())
}

pub(crate) async fn stalled(budget: usize, runs: u64) -> Result<()> {
    let silent = TcpListener::bind("127.0.0.1:0").await?;
    let baseline = warm_up(budget).await?;
    let (recorder, service) = start(silent.local_addr()?, budget)?;
    for number in (0..runs).progress_count(runs) {
        service.order(number % 1000 == 0).await?;
    }
    let stats = report(&recorder, runs)?;
    println!("queue: {} bytes a run", stats.memory_bytes / stats.queued.max(1));
    ensure!(stats.dropped.evicted == stats.dropped.total(), "a run was lost that may have been a failure");
    check_peak(baseline, budget)
}

pub(crate) async fn uploads(budget: usize, uploads: u64, megabytes: u64) -> Result<()> {
    let silent = TcpListener::bind("127.0.0.1:0").await?;
    let baseline = warm_up(budget).await?;
    let (recorder, service) = start(silent.local_addr()?, budget)?;
    // The queue is full when the uploads begin.
    let mut orders = 0;
    while recorder.stats().dropped.total() == 0 {
        service.order(false).await?;
        orders += 1;
    }
    let tasks = (0..uploads).map(|_| {
        let service = service.clone();
        tokio::spawn(async move { service.upload(megabytes).await })
    });
    try_join_all(tasks).await?.into_iter().collect::<Result<()>>()?;
    report(&recorder, orders + uploads)?;
    check_peak(baseline, budget)
}

pub(crate) async fn respawn(budget: usize, depth: u32) -> Result<()> {
    const RUNS: u64 = 5;
    let (collector, _) = discarding_collector().await?;
    let baseline = warm_up(budget).await?;
    let (recorder, service) = start(collector, budget)?;
    for _ in 0..RUNS {
        service.get(&format!("/respawn/{depth}"), None).await?;
        drain(&recorder).await;
    }
    recorder.shutdown().await?;
    ensure!(report(&recorder, RUNS)?.exported == RUNS, "not every run was exported");
    check_peak(baseline, budget)
}

pub(crate) async fn outage(budget: usize, rate: u64, seconds: u64) -> Result<()> {
    let jaeger = Server::jaeger();
    let endpoint = jaeger.otlp_grpc().to_string();
    let mut collector = Server::collector(&config("jaeger-and-files.yaml"), &[("JAEGER_ENDPOINT", &endpoint)]);
    let baseline = warm_up(budget).await?;
    let (recorder, service) = start(collector.otlp_http(), budget)?;

    // Five seconds of load come before the outage, and ten after it.
    let (mut ticks, mut sent) = (tokio::time::interval(Duration::from_millis(100)), 0);
    let (killed, restarted, end) = (50, 50 + seconds * 10, 150 + seconds * 10);
    for tick in (0..end).progress_count(end) {
        ticks.tick().await;
        if tick == killed {
            collector.kill();
        }
        if tick == restarted {
            tokio::task::block_in_place(|| collector.start());
        }
        while sent < (tick + 1) * rate / 10 {
            service.order(sent % 100 == 0).await?;
            sent += 1;
        }
    }
    drain(&recorder).await;
    let stats = report(&recorder, sent)?;
    check_peak(baseline, budget)?;

    let (files, mut whole, mut failed) = (collector.directory().join("runs"), 0, 0);
    Loader::new().path(&files).for_each(|run| {
        whole += u64::from(run.is_ok());
        failed += u64::from(run.is_ok_and(|run| run.outcome == Outcome::Failure));
    })?;
    let bytes = files.read_dir()?.map(|entry| Ok(entry?.metadata()?.len())).sum::<Result<u64>>()?;
    println!("in the Collector's files: {whole} runs, {failed} of them failed, {} bytes a run", bytes / whole.max(1));
    ensure!(failed == sent.div_ceil(100), "{} runs failed", sent.div_ceil(100));
    ensure!(whole == stats.exported, "the files and the stats disagree");
    Ok(())
}

pub(crate) fn builder(collector: SocketAddr, budget: usize) -> RecorderBuilder {
    let endpoint = move |name: &str| (name == "OTEL_EXPORTER_OTLP_ENDPOINT").then(|| format!("http://{collector}"));
    Recorder::builder().variables(endpoint).service_name("load").limits(Limits::new().total_bytes(budget))
}

fn start(collector: SocketAddr, budget: usize) -> Result<(Recorder, Service)> {
    let recorder = builder(collector, budget).from_env()?;
    let service = Service::new(&recorder);
    Ok((recorder, service))
}

/// Waits until the queue is out, however busy the machine is.
pub(crate) async fn drain(recorder: &Recorder) {
    while recorder.flush().await.is_err_and(|error| error.is_timeout()) {}
}

/// Exports one run, so that the program's code is paged in, and gives the resident memory after that.
pub(crate) async fn warm_up(budget: usize) -> Result<f64> {
    let (recorder, service) = start(discarding_collector().await?.0, budget)?;
    service.order(true).await?;
    drain(&recorder).await;
    recorder.shutdown().await?;
    resident()
}

/// An OTLP/HTTP endpoint that accepts everything, and the count of the bytes that it has read.
async fn discarding_collector() -> Result<(SocketAddr, Arc<AtomicU64>)> {
    let (listener, received) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(AtomicU64::new(0)));
    let (address, count) = (listener.local_addr()?, Arc::clone(&received));
    let discard = async move |body: Body| {
        let mut chunks = body.into_data_stream();
        while let Some(Ok(chunk)) = chunks.next().await {
            count.fetch_add(chunk.len() as u64, Relaxed);
        }
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(discard)).into_future());
    Ok((address, received))
}

/// Prints the stats, and checks that they account for all of the `runs`.
pub(crate) fn report(recorder: &Recorder, runs: u64) -> Result<Stats> {
    let stats @ Stats { started, exported, queued, unsampled, dropped, .. } = recorder.stats();
    println!(
        "runs: {started} started, {exported} exported, {queued} queued, {unsampled} unsampled; dropped: {dropped}"
    );
    ensure!(
        started == runs && exported + queued + unsampled + dropped.total() == runs,
        "the counts do not add up to {runs}"
    );
    Ok(stats)
}
