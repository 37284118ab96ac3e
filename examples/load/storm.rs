//! Everything that can cost a failure, at once.
//!
//! The recorder exports failures only. Its runs pass a proxy with a cap on requests, then a tail sampler that is killed
//! for a while, and end in a second Collector's files.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use axum::Router;
use axum::body::Bytes;
use futures_util::FutureExt;
use http::StatusCode;
use tokio::net::TcpListener;
use tokio::process::Command;
use tower_replay::import::Loader;
use tower_replay::{Sampler, shutdown_signal};

use crate::measure::check_peak;
use crate::scenarios::{builder, drain, report, warm_up};
use crate::servers::{Server, config};
use crate::service::Service;

/// Well under nginx's 1 MB, so that the recorder's batches are over it at any budget.
const CAP: usize = 100_000;

/// How many runs of each flow there are.
type Counts = BTreeMap<String, u64>;

pub(crate) async fn run(budget: usize, seconds: u64) -> Result<()> {
    let jaeger = Server::jaeger();
    let next = jaeger.otlp_grpc().to_string();
    let files = Server::collector(&config("jaeger-and-files.yaml"), &[("JAEGER_ENDPOINT", &next)]);
    let next = files.otlp_grpc().to_string();
    let variables = [("JAEGER_ENDPOINT", &*next), ("DECISION_WAIT", "1s"), ("SAMPLE_PERCENT", "0")];
    let mut sampler = Server::collector(&config("tail-sampling.yaml"), &variables);
    let (proxy, refused) = capping_proxy(sampler.otlp_http()).await?;

    let baseline = warm_up(budget).await?;
    let recorder = builder(proxy, budget).sampler(Sampler::off().parent_based()).from_env()?;
    let (service, mut stop) = (Service::new(&recorder), Box::pin(shutdown_signal()));
    let (mut sent, mut ticks) = (Counts::new(), tokio::time::interval(Duration::from_millis(100)));
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let (end, mut tick) = (seconds * 10, 0);
    while stop.as_mut().now_or_never().is_none() {
        ticks.tick().await;
        tick += 1;
        let mut get = async |path: &str, trace| {
            *sent.entry(format!("GET {path}")).or_default() += 1;
            service.get(path, trace).await
        };
        for _ in 0..30 {
            get("/miss", None).await?;
        }
        get("/report", None).await?;
        if tick % 10 == 0 {
            get("/task", None).await?;
            // Each trace has a success, and five seconds later a failure.
            get("/early", Some(tick + 50)).await?;
            get("/late", Some(tick)).await?;
        }
        // A thousand of each in the first second, and then one more of each every second.
        for _ in 0..if tick <= 10 { 100 } else { u64::from(tick % 10 == 0) } {
            [false, true].into_iter().try_for_each(|is_upload| service.stall(is_upload))?;
            *sent.entry("stalled".to_owned()).or_default() += 2;
        }
        if tick == end / 3 {
            sampler.kill();
        } else if tick == end / 2 {
            tokio::task::block_in_place(|| sampler.start());
        } else if tick == end {
            Command::new("sh").args(["-c", "kill -s TERM $PPID"]).status().await?;
        }
    }
    // The streams that never end use up most of a shutdown's time, and a busy machine may need more than the rest.
    // So the last failures that left a task are waited for here.
    tokio::time::sleep(Duration::from_secs(5)).await;
    drain(&recorder).await;
    recorder.shutdown().await?;
    let stats = report(&recorder, sent.values().sum())?;
    check_peak(baseline, budget)?;
    println!("the proxy refused {} requests as too large", refused.load(Relaxed));
    ensure!(refused.load(Relaxed) > 0, "the cap was never reached");

    let mut dying = Command::new(std::env::current_exe()?);
    let died = dying.args(["abort", &proxy.to_string()]).current_dir(files.directory()).status().await?;
    ensure!(died.code().is_none(), "the process that should have aborted ended with {died}");
    let early = sent["GET /early"];
    sent.retain(|flow, _| !["GET /miss", "GET /early", "stalled"].contains(&&**flow));
    sent.extend([("GET /order/{fails}".to_owned(), 3), ("GET /panic".to_owned(), 1)]);
    // Each early success was exported or evicted, and the other process has added its four.
    let expected = stats.exported + stats.dropped.evicted - early + 4;
    for _ in 0..120 {
        let arrived = arrivals(&files)?;
        if arrived.values().sum::<u64>() == expected {
            println!("failed: {sent:?}\narrived: {arrived:?}");
            ensure!(sent.iter().all(|(flow, count)| arrived.get(flow) == Some(count)), "a failure was lost");
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    bail!("{expected} runs were exported, and the files hold {:?}", arrivals(&files)?)
}

/// Queues three failures and panics, as a service that is built with `panic = "abort"` would.
pub(crate) async fn abort(collector: SocketAddr) -> Result<()> {
    let mut builder = builder(collector, 16 << 20).shutdown_timeout(Duration::from_secs(120));
    if cfg!(panic = "unwind") {
        std::panic::set_hook(Box::new(|_| std::process::abort()));
        builder = builder.fatal_panics(true);
    }
    let service = Service::new(&builder.from_env()?);
    for _ in 0..3 {
        service.order(true).await?;
    }
    service.get("/panic", None).await
}

/// The runs in the Collector's files, without the successes that the tail sampler may or may not have let through.
/// A run counts only if it has all of its values, though a task may have outlived it.
fn arrivals(files: &Server) -> Result<Counts> {
    let mut counts = Counts::new();
    Loader::new().path(files.directory().join("runs")).for_each(|run| {
        if let Ok(run) = run
            && run.flow != "GET /early"
            && run.omitted.iter().all(|omission| omission.reason.contains("still going"))
        {
            *counts.entry(run.flow.into_owned()).or_default() += 1;
        }
    })?;
    Ok(counts)
}

/// Answers as nginx does: 413 over the cap, and 502 while the Collector is down. Gives its address and the count of
/// 413s.
async fn capping_proxy(collector: SocketAddr) -> Result<(SocketAddr, Arc<AtomicU64>)> {
    let (listener, refused) = (TcpListener::bind("127.0.0.1:0").await?, Arc::new(AtomicU64::new(0)));
    let (address, count) = (listener.local_addr()?, Arc::clone(&refused));
    let client = reqwest::Client::builder().no_proxy().build()?;
    let forward = async move |body: Bytes| {
        if body.len() > CAP {
            count.fetch_add(1, Relaxed);
            return StatusCode::PAYLOAD_TOO_LARGE;
        }
        let request =
            client.post(format!("http://{collector}/v1/traces")).header("content-type", "application/x-protobuf");
        request.body(body).send().await.map_or(StatusCode::BAD_GATEWAY, |response| response.status())
    };
    tokio::spawn(axum::serve(listener, Router::new().fallback(forward)).into_future());
    Ok((address, refused))
}
